"""Draws steps as boxes, and the values that pass between them as arrows."""

import collections
from collections.abc import Callable, Sequence

import graphviz

from fedlab.language.errors import count_of, name_clients
from fedlab.records.model import Step
from fedlab.views import labels, theme, words
from fedlab.views.drawing import Drawing, card
from fedlab.views.folding import Gap, fold, folding_note, is_plumbing, key_of
from fedlab.views.labels import Row, Text
from fedlab.views.type_text import short_type

MAX_STEPS = 45
MAX_SIDE_BY_SIDE = 3
COLUMNS = 44

Details = Callable[[Step], list[Row]]


class Flow:
    """The steps that fit. `details` gives further rows for a step's box."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.id: step for step in steps}
        self.closed = self._calls_to_close()
        # Every step is drawn as part of exactly one item: itself, a closed call or a gap.
        stand_ins = {step.id: self._stand_in(step) for step in steps}
        self.items = fold([step for step in steps if stand_ins[step.id] is step], MAX_STEPS)
        holders = {step.id: item for item in self.items for step in _steps_of(item)}
        self.keys = {number: key_of(holders[step.id]) for number, step in stand_ins.items()}
        self.inside: dict[int | None, list[Step | Gap]] = collections.defaultdict(list)
        shown = {item.id for item in self.items if isinstance(item, Step)}
        for item in self.items:
            owners = set.intersection(*(set(self._callers(step)) for step in _steps_of(item)))
            callers = self._callers(_steps_of(item)[0])
            self.inside[next((c for c in callers if c in owners & shown), None)].append(item)

    def _callers(self, step: Step) -> list[int]:
        """Innermost first."""
        callers = []
        while step.parent in self.steps:
            callers.append(step.parent)
            step = self.steps[step.parent]
        return callers

    def _calls_to_close(self) -> set[int]:
        """The calls from that depth on at which opening them would break the budget."""
        depths = {step.id: len(self._callers(step)) for step in self.steps.values()}
        sizes = collections.Counter(depths.values())
        deepest, total = 0, sizes[0]
        while sizes[deepest + 1] and total + sizes[deepest + 1] <= MAX_STEPS:
            deepest += 1
            total += sizes[deepest]
        calls = [step for step in self.steps.values() if step.kind == "call"]
        # A call that is nearly the whole program, or that failed, says too little when closed.
        bodies = collections.Counter(step.parent for step in self.steps.values())
        return {
            step.id
            for step in calls
            if depths[step.id] >= deepest and bodies[step.id] and len(calls) > 1 and not step.error
        }

    def _stand_in(self, step: Step) -> Step:
        closed = [caller for caller in self._callers(step) if caller in self.closed]
        return self.steps[closed[-1]] if closed else step

    def draw(self, drawing: Drawing, details: Details = lambda step: []) -> None:
        drawing.notes += folding_note(self.items)
        if closed := sum(step.id in self.closed for item in self.items for step in _steps_of(item)):
            drawing.notes.append(f"Folded: the steps inside {count_of(closed, 'nested call')}.")
        boxes = self._draw_inside(None, drawing.graph, drawing.lines, details, "")
        edges = {
            (self.keys[source], self.keys[step.id]): self.steps[source]
            for step in self.steps.values()
            for source in step.inputs
            if source in self.keys
        }
        sources = collections.defaultdict(list)
        for (tail, head), source in edges.items():
            if tail != head and tail in boxes and head in boxes:
                sources[head].append(tail)
                drawing.graph.edge(tail, head, color=theme.tone_of(source.result_placement).line)
        _limit_width(drawing.graph, boxes, sources)

    def _draw_inside(
        self,
        call: int | None,
        graph: graphviz.Digraph,
        lines: list[str],
        details: Details,
        indent: str,
    ) -> list[str]:
        boxes = []
        for item in self.inside[call]:
            key = key_of(item)
            if isinstance(item, Gap):
                rows = [Row(Text(item.title, 13, bold=True))]
                rows.append(Row(labels.note(words.clip(item.contents, COLUMNS + 10))))
                style = card(theme.UNPLACED, theme.PAPER) | {"style": "rounded,dashed,filled"}
                graph.node(key, labels.table(rows), id=key, **style)
                lines.append(f"{indent}{item.title}: {item.contents}")
                boxes.append(key)
                continue
            extra = details(item)
            lines += [indent + line for line in self._lines(item, extra)]
            if self.inside.get(item.id):
                with graph.subgraph(name=f"cluster{item.id}") as cluster:
                    cluster.attr(
                        label=labels.table([*_heading(item), *extra]),
                        labeljust="l",
                        id=key,
                        style="rounded,dashed",
                        color=(theme.FAILED if item.error else theme.UNPLACED).line,
                    )
                    boxes += self._draw_inside(item.id, cluster, lines, details, indent + "    ")
            else:
                _draw_step(graph, item, extra)
                boxes.append(key)
        return boxes

    def _lines(self, step: Step, extra: list[Row]) -> list[str]:
        known = [self.steps[source] for source in step.inputs if source in self.steps]
        sources = words.some((words.clip(source.name, 30) for source in known), 4)
        role = f" [{_role(step)}]" if _role(step) else ""
        first = f"{_name(step)}{role}{f' ← {sources}' if sources else ''}"
        lines = [f"{first}: {short_type(step.result_type, 70)}"]
        if step.source and not step.is_boundary and not is_plumbing(step):
            lines.append(f"  at {words.clip(step.source.quote(), 110)}")
        if step.error:
            lines.append(f"  {_failure(step, 110)}")
        return lines + [f"  {row.left.text} {row.right.text if row.right else ''}" for row in extra]


def _steps_of(item: Step | Gap) -> list[Step]:
    return item.steps if isinstance(item, Gap) else [item]


def _name(step: Step) -> str:
    return f"{theme.CROSS} " * bool(step.error) + words.clip(step.name, COLUMNS - 12, tail=4)


def _role(step: Step) -> str:
    roles = {"call": "federated computation", "local": "TensorFlow", "select": "selection"}
    role = roles.get(step.kind) or step.operator or step.kind
    return "" if step.name.startswith(role) else role


def _failure(step: Step, width: int) -> str:
    if step.failed_clients:
        return words.clip(f"failed on {name_clients(step.failed_clients, 3)}", width)
    return words.gist(step.error or "", width)


def _heading(step: Step) -> list[Row]:
    ink = theme.FAILED.ink if step.error else theme.INK
    rows = [Row(Text(_name(step), 13, ink, bold=True), labels.note(_role(step)), tooltip=step.name)]
    if step.source and not step.is_boundary:
        place = words.clip(str(step.source), 26, tail=8)
        text = words.clip(f"{place}: {step.source.text}".removesuffix(": "), COLUMNS + 14)
        rows.append(Row(labels.note(text), tooltip=step.source.quote()))
    return rows


def _draw_step(graph: graphviz.Digraph, step: Step, extra: list[Row]) -> None:
    tone = theme.tone_of(step.result_placement)
    types = " → ".join(filter(None, [step.operand_type, step.result_type]))
    if is_plumbing(step):
        rows = [Row(labels.note(_name(step)), tooltip=types, padding=0)]
        style = card(tone, tone.wash) | {"penwidth": "0.7", "margin": "0.09,0.04"}
    else:
        rows = _heading(step)
        rows.append(Row(labels.code(short_type(step.result_type, COLUMNS)), tooltip=types))
        if step.error:
            failure = labels.note(_failure(step, COLUMNS + 8), theme.FAILED.ink)
            rows.append(Row(failure, fill=theme.FAILED.wash, tooltip=step.error))
        style = card(tone, failed=bool(step.error))
        if step.is_boundary:
            style |= {"style": "filled", "fillcolor": tone.wash}
    graph.node(key_of(step), labels.table([*rows, *extra]), id=key_of(step), **style)


def _limit_width(graph: graphviz.Digraph, boxes: list[str], sources: dict[str, list[str]]) -> None:
    """Where too many steps could run side by side, unseen edges push the later ones down."""
    levels: dict[str, int] = {}
    rows: dict[int, list[str]] = collections.defaultdict(list)
    for box in boxes:
        level = earliest = max((levels.get(tail, 0) + 1 for tail in sources[box]), default=0)
        while len(rows[level]) >= MAX_SIDE_BY_SIDE:
            level += 1
        if level > earliest:
            graph.edge(rows[level - 1][len(rows[level])], box, style="invis")
        levels[box] = level
        rows[level].append(box)
