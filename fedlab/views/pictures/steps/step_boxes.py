"""One step of a flow, as a box and as lines of text."""

import graphviz

from fedlab.language.errors import name_clients
from fedlab.records.model import Step
from fedlab.views import theme, words
from fedlab.views.analysis.folding import is_plumbing, key_of
from fedlab.views.analysis.special_steps import is_select, is_stand_in, weighted_types
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import card
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.type_text import short_type

COLUMNS = 44
BRIEF_COLUMNS = 28


def _name(step: Step) -> str:
    return f"{theme.CROSS} " * bool(step.error) + words.clip(step.name, COLUMNS - 12, tail=4)


def _role(step: Step) -> str:
    if is_stand_in(step):
        return "simulated"
    if is_select(step):
        return "keys up, parts down"
    if weighted_types(step):
        return "weighted"
    roles = {"call": "federated computation", "local": "TensorFlow", "select": "selection"}
    role = (step.kind != "select" and step.operator) or roles.get(step.kind) or step.kind
    return "" if step.name.startswith(role) else role


def _failure(step: Step, width: int) -> str:
    if step.failed_clients:
        return words.clip(f"failed on {name_clients(step.failed_clients, 3)}", width)
    return words.gist(step.error or "", width)


def heading(step: Step, home: str | None) -> list[Row]:
    """The name and the source line. The file `home` goes without saying."""
    ink = theme.FAILED.ink if step.error else theme.INK
    rows = [Row(Text(_name(step), 13, ink, bold=True), labels.note(_role(step)), tooltip=step.name)]
    if step.source and not step.is_boundary:
        place = f"line {step.source.line}" if step.source.file == home else str(step.source)
        place = words.clip(place, 26, tail=8)
        text = words.clip(f"{place}: {step.source.text}".removesuffix(": "), COLUMNS + 14)
        rows.append(Row(labels.note(text), tooltip=step.source.quote()))
    return rows


def draw_step(
    graph: graphviz.Digraph, step: Step, extra: list[Row], home: str | None, brief: bool
) -> None:
    tone = theme.tone_of(step.result_placement)
    types = " → ".join(filter(None, [step.operand_type, step.result_type]))
    if is_plumbing(step):
        rows = [Row(labels.note(_name(step)), tooltip=types, padding=0)]
        style = card(tone, tone.wash) | {"penwidth": "0.7", "margin": "0.09,0.04"}
    else:
        rows = brief_heading(step) if brief else [*heading(step, home), *_outcome(step, types)]
        style = card(tone, failed=bool(step.error))
        if step.is_boundary:
            style |= {"style": "filled", "fillcolor": tone.wash}
    graph.node(key_of(step), labels.table([*rows, *extra]), id=key_of(step), **style)


def _outcome(step: Step, types: str) -> list[Row]:
    rows = [Row(labels.code(short_type(step.result_type, COLUMNS)), tooltip=types)]
    if step.error:
        failure = labels.note(_failure(step, COLUMNS + 8), theme.FAILED.ink)
        rows.append(Row(failure, fill=theme.FAILED.wash, tooltip=step.error))
    return rows


def brief_heading(step: Step) -> list[Row]:
    """The name alone, for a picture that stands beside one with the types."""
    ink = theme.FAILED.ink if step.error else theme.INK
    tooltip = [step.name, step.result_type, step.source.quote() if step.source else "", step.error]
    name = Text(words.clip(_name(step), BRIEF_COLUMNS, tail=4), 13, ink, bold=not step.is_boundary)
    return [Row(name, tooltip="\n".join(filter(None, tooltip)))]


def step_lines(step: Step, sources: list[Step], extra: list[Row]) -> list[str]:
    first = _name(step) + (f" [{_role(step)}]" if _role(step) else "")
    if sources:
        first += f" ← {words.some((words.clip(source.name, 30) for source in sources), 4)}"
    lines = [f"{first}: {short_type(step.result_type, 70)}"]
    if step.source and not step.is_boundary and not is_plumbing(step):
        lines.append(f"  at {words.clip(step.source.quote(), 110)}")
    if step.error:
        lines.append(f"  {_failure(step, 110)}")
    return lines + [f"  {row}" for row in extra]
