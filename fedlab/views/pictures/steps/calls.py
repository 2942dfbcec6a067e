"""The call graph: the user's steps, and beneath each the executor operations that it took."""

import numbers

from fedlab.language.errors import count_of
from fedlab.records.model import Run, Step
from fedlab.views import theme, words
from fedlab.views.analysis.folding import last_attempt
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, card, new_graph
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.pictures.steps.flow import Flow
from fedlab.views.pictures.steps.operations import Operation, Outline

MAX_OPERATIONS = 600
PROGRAM = "program"


def draw_calls(run: Run, depth: int | None = 0, brief: bool = False) -> Drawing:
    """With `depth` levels of operations, or all. `brief` is the names alone, for a narrow pane."""
    if depth is not None:
        advice = "Use 0 for the steps only, 1 or more for executor operations, or None for all."
        if isinstance(depth, bool) or not isinstance(depth, numbers.Integral):
            raise TypeError(f"`depth` must be an integer or None, got {depth!r}. {advice}")
        if depth < 0:
            raise ValueError(f"`depth` must be at least 0, got {depth}. {advice}")
    return _Calls(run, depth, brief).drawing


class _Calls:
    def __init__(self, run: Run, depth: int | None, brief: bool) -> None:
        across, down = ("0.1", "0.42") if brief else ("0.2", "0.26")
        graph = new_graph(nodesep=across, ranksep=down, newrank="true")
        explanation = "A step has the colour of its result. Arrows are values."
        self.drawing = drawing = Drawing.of_run("Calls of", run, explanation, graph)
        steps, drawing.notes = last_attempt(run)
        self.flow = Flow(steps, brief)
        self.outline = Outline(run, depth)
        self.listed: list[Operation] = []
        self.left_out = 0
        shown = [None, *(item.id for item in self.flow.items if isinstance(item, Step))]
        self.share = _fair_share([len(self.outline.beneath(step)) for step in shown])
        drawing.keys = {step: [key] for step, key in self.flow.keys.items()}

        if rows := self._rows(None):
            self._program(run, rows)
        boxes = self.flow.draw(drawing, lambda step: self._rows(step.id))
        if rows and boxes:
            graph.edge(PROGRAM, boxes[0], style="invis")
        if not drawing.lines:
            hint = " Pass depth=1 to see its operations." if run.events else ""
            drawing.say(f"This call recorded no steps.{hint}")
        if depth != 0:
            drawing.subtitle += f" · depth {'unlimited' if depth is None else depth}"
            if run.steps and not run.executors:
                what = "call" if run.is_reported else "context"
                drawing.notes.append(f"This {what} has no executors, so there are no operations.")
            if any(operation.count > 1 for operation in self.listed):
                drawing.notes.append(
                    "Folded: similar operations share one line, and × counts them."
                )
            if self.left_out:
                drawing.notes.append(f"Folded: {count_of(self.left_out, 'operation')} not listed.")
            if run.dropped_events:
                dropped = count_of(run.dropped_events, "operation")
                drawing.notes.append(f"The trace dropped {dropped} of this call to save memory.")

    def _program(self, run: Run, rows: list[Row]) -> None:
        """The operations that serve no one step."""
        title = Row(Text(words.clip(run.name, 32), 13, bold=True), labels.note("the whole call"))
        self.drawing.graph.node(PROGRAM, labels.table([title, *rows]), **card(theme.UNPLACED))
        self.drawing.lines.append(f"{title.left.text} [the whole call]")
        self.drawing.lines += [f"  {row}" for row in rows]

    def _rows(self, step: int | None) -> list[Row]:
        operations = self.outline.beneath(step)
        # Whatever is kept has its parent kept: a failure spreads upwards, and levels go in order.
        ranked = sorted(operations, key=lambda operation: (not operation.error, operation.level))
        kept = set(ranked[: self.share])
        rows = [self._row(operation) for operation in operations if operation in kept]
        if left_out := sum(operation.count for operation in ranked[self.share :]):
            self.left_out += left_out
            more = labels.note(f"… {count_of(left_out, 'more operation')}")
            rows.append(Row(more, fill=theme.PAPER))
        return rows

    def _row(self, operation: Operation) -> Row:
        self.listed.append(operation)
        tone = theme.FAILED if operation.error else theme.tone_of(operation.first.placement)
        branch = "   " * min(operation.level - 2, 12) + "└ " if operation.level > 1 else ""
        mark = f"{theme.CROSS} " if operation.error else ""
        tooltip = [operation.kind, operation.first.type, operation.error]
        return Row(
            labels.note(branch + mark + operation.title, tone.ink),
            labels.note(operation.extent),
            fill=theme.PAPER if tone is theme.UNPLACED else tone.wash,
            tooltip="\n".join(filter(None, tooltip)),
        )


def _fair_share(wanted: list[int]) -> int:
    """The most rows that any one step may have, for all of them to stay within the budget."""
    room = MAX_OPERATIONS
    for index, size in enumerate(sorted(wanted)):
        if size * (len(wanted) - index) > room:
            return room // (len(wanted) - index)
        room -= size
    return MAX_OPERATIONS
