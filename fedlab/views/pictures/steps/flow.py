"""Draws steps as boxes, and the values that pass between them as arrows."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import graphviz

from fedlab.language.errors import count_of
from fedlab.records.model import Step
from fedlab.views import theme, words
from fedlab.views.analysis.folding import Gap, fold, folding_note, key_of
from fedlab.views.analysis.special_steps import stand_in_around
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, card
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.pictures.steps.step_boxes import (
    BRIEF_COLUMNS,
    COLUMNS,
    brief_heading,
    draw_step,
    heading,
    step_lines,
)

MAX_STEPS = 45
MAX_SIDE_BY_SIDE = 3

Details = Callable[[Step], list[Row]]
"""Gives further rows for a step's box."""


class Flow:
    """The steps that fit in a picture, some of them standing for others."""

    def __init__(self, steps: Sequence[Step], brief: bool = False) -> None:
        self.brief = brief
        self.steps = {step.id: step for step in steps}
        files = {step.source.file for step in steps if step.source and not step.is_boundary}
        self.home = files.pop() if len(files) == 1 else None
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

    def draw(self, drawing: Drawing, details: Details = lambda step: []) -> list[str]:
        """Returns the names of the boxes, first step first."""
        if self.home and not self.brief:
            drawing.notes.append(f"Line numbers are of {words.clip(Path(self.home).name, 60)}.")
        drawing.notes += [] if self.brief else folding_note(self.items)
        closed = sum(step.id in self.closed for item in self.items for step in _steps_of(item))
        if closed and not self.brief:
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
        return boxes

    def _draw_inside(
        self,
        call: int | None,
        graph: graphviz.Digraph,
        lines: list[str],
        details: Details,
        indent: str,
    ) -> list[str]:
        boxes: list[str] = []
        for item in self.inside[call]:
            key = key_of(item)
            if isinstance(item, Gap):
                rows = [Row(Text(item.title, 13, bold=True))]
                width = BRIEF_COLUMNS if self.brief else COLUMNS + 10
                rows.append(Row(labels.note(words.clip(item.contents, width))))
                style = card(theme.UNPLACED, theme.PAPER) | {"style": "rounded,dashed,filled"}
                graph.node(key, labels.table(rows), id=key, **style)
                lines.append(f"{indent}{item.title}: {item.contents}")
                boxes.append(key)
                continue
            if stand_in_around(item, self.steps):  # Its frame has the line that the user wrote.
                item = dataclasses.replace(item, source=None)
            extra = details(item)
            sources = [self.steps[source] for source in item.inputs if source in self.steps]
            lines += [indent + line for line in step_lines(item, sources, extra)]
            if not self.inside.get(item.id):
                draw_step(graph, item, extra, self.home, self.brief)
                boxes.append(key)
                continue
            with graph.subgraph(name=f"cluster{item.id}") as frame:
                tone = theme.FAILED if item.error else theme.UNPLACED
                frame.attr(style="rounded,dashed", color=tone.line)
                # Arrows would run through a cluster's own label, but they go around a node.
                title = brief_heading(item) if self.brief else heading(item, self.home)
                label = labels.table([*title, *extra])
                frame.node(key, label, id=key, penwidth="0", margin="0.04,0.02")
                inner = self._draw_inside(item.id, frame, lines, details, indent + "    ")
                frame.edge(key, inner[0], style="invis", weight="50")
            # A frame starts below what it takes in, or it would be set beside it.
            makers = [self.keys[source.id] for source in sources]
            for above in dict.fromkeys([*makers, *boxes[-1:]]):
                if above in boxes:
                    graph.edge(above, key, style="invis", weight="10")
            boxes += inner
        return boxes


def _steps_of(item: Step | Gap) -> list[Step]:
    return item.steps if isinstance(item, Gap) else [item]


def _limit_width(graph: graphviz.Digraph, boxes: list[str], sources: dict[str, list[str]]) -> None:
    """Where too many steps could run side by side, unseen edges hold all of them in a grid."""
    if all(len(row) <= MAX_SIDE_BY_SIDE for row in _rows(boxes, sources, len(boxes))):
        return
    # The arrows that pass between the columns take up the room of one more.
    for upper, lower in itertools.pairwise(_rows(boxes, sources, MAX_SIDE_BY_SIDE - 1)):
        for column, box in enumerate(lower):
            above, weight = (upper[column], "100") if column < len(upper) else (upper[-1], "0")
            graph.edge(above, box, style="invis", weight=weight)


def _rows(boxes: list[str], sources: dict[str, list[str]], width: int) -> list[list[str]]:
    """Each box in the first row that lies below its sources and has room."""
    levels: dict[str, int] = {}
    rows: dict[int, list[str]] = collections.defaultdict(list)
    for box in boxes:
        level = max((levels.get(tail, -1) + 1 for tail in sources[box]), default=0)
        while len(rows[level]) >= width:
            level += 1
        levels[box] = level
        rows[level].append(box)
    return list(rows.values())
