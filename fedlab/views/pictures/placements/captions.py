"""What the placements picture writes beside a step."""

import dataclasses
from collections.abc import Iterable, Mapping

from fedlab.language.errors import name_clients
from fedlab.records.model import Step
from fedlab.views import theme, words
from fedlab.views.analysis.folding import is_plumbing
from fedlab.views.analysis.special_steps import is_select, stand_in_around, weighted_types
from fedlab.views.type_text import short_type


@dataclasses.dataclass(frozen=True)
class Caption:
    title: str
    type: str
    becomes: str | None = None
    """For a value that crosses: its type on the other side."""

    def types(self, width: int) -> str:
        both = f"{self.type} → {self.becomes}"
        if self.becomes and words.columns(both) <= width:
            return both
        return short_type(self.becomes or self.type, width)


def captions_of(step: Step, steps: Mapping[int, Step]) -> list[Caption]:
    """One for a step, and a second for the weights that go with a mean."""
    if is_select(step):
        captions = [_select(step, steps)]
    elif step.kind in ("broadcast", "aggregate"):
        captions = _crossing(step, steps)
    else:
        captions = [Caption(_title(step, steps), step.result_type)]
    if step.error:
        who = f" on {name_clients(step.failed_clients, 3)}" if step.failed_clients else ""
        title = f"{theme.CROSS} {step.name} {words.ended(step.error)}{who}"
        captions[0] = dataclasses.replace(captions[0], title=title)
    return captions


def pill_name(step: Step) -> str:
    """What is written in the column of the server, or of each client."""
    if is_select(step):
        return "own parts" if step.is_boundary else "pick parts"
    name = step.function or (step.name if step.is_boundary else step.operator) or step.name
    return name.removeprefix("federated_") if name == step.operator else name


def _title(step: Step, steps: Mapping[int, Step]) -> str:
    if step.kind == "argument":
        return f"argument {step.name}"
    if stand_in := stand_in_around(step, steps):
        return f"{step.function}, for {stand_in.function}"
    if step.operator and step.function:
        return f"{step.operator}({step.function})"
    return step.operator or step.function or step.name


def _crossing(step: Step, steps: Mapping[int, Step]) -> list[Caption]:
    title, inputs = _title(step, steps), step.inputs
    if stand_in := stand_in_around(step, steps):
        title, inputs = f"simulated {stand_in.function}", stand_in.inputs

    def named(joint: str, sources: Iterable[int]) -> str:
        names = _senders(sources, step.operand_placement, steps)
        return f" {joint} {words.some(names, 2)}" if names else ""

    if weighted := weighted_types(step):
        values, weights = weighted
        return [
            Caption(title + named("of", inputs[:1]), values, step.result_type),
            Caption("and its weights" + named("from", inputs[-1:]), weights),
        ]
    if step.operand_type is None:
        return [Caption(title, step.result_type)]
    return [Caption(title + named("of", inputs), step.operand_type, step.result_type)]


def _select(leg: Step, steps: Mapping[int, Step]) -> Caption:
    if stand_in := stand_in_around(leg, steps):  # Its name leaves room for only a word more.
        up, down = (f"simulated {stand_in.function}: {what}" for what in ("keys", "parts"))
    else:
        up = f"{leg.operator}: each client sends its keys"
        down = f"{leg.operator}: different parts to each"
    if leg.kind == "aggregate":
        return Caption(up, leg.result_type)
    if leg.kind == "map":
        whole = _senders(steps[leg.id].inputs[-1:], "server", steps)
        title = f"looks up each key in {words.some(whole, 2) or 'its value'}"
        return Caption(title, leg.result_type)
    if leg.kind == "argument":
        return Caption("the parts that it asked for", leg.result_type)
    return Caption(down, leg.result_type)


def _senders(inputs: Iterable[int], placement: str | None, steps: Mapping[int, Step]) -> list[str]:
    """The steps that made some values, seen through zips, with any fields that were selected."""
    names, seen = [], set()
    pending = [(number, "") for number in reversed(list(inputs))]
    while pending:
        number, fields = entry = pending.pop()
        source = steps.get(number)
        if source is None or entry in seen:
            continue
        seen.add(entry)
        if is_plumbing(source):
            fields = _field(source) + fields if source.kind == "select" else ""
            pending += [(maker, fields) for maker in reversed(source.inputs)]
        elif source.result_placement == placement:
            maker = stand_in_around(source, steps) or source
            names.append((maker.function or maker.name) + fields)
    return names


def _field(selection: Step) -> str:
    function = selection.function or ""
    field = function.removeprefix("select_")
    if field == function:  # The user's own function, whose name does not say what it selects.
        return ""
    return f"[{field}]" if field.isdecimal() else f".{field}"
