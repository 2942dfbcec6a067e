"""A small hierarchy of executors, in boxes compact enough for every branch to be drawn."""

import collections

from fedlab.language.errors import count_of
from fedlab.records.model import Run
from fedlab.views import theme, words
from fedlab.views.analysis.stacks import Stack, counts_of, is_aggregator
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, new_graph
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.pictures.tree.layout import draw_stacks, outline

# In points. Clients that would not fit abreast are listed downwards instead.
PAGE_WIDTH, PER_CHARACTER, PER_BOX = 880, 6.7, 18
NAME_COLUMNS = 24


class Hierarchy:
    def __init__(self, run: Run, roots: list[Stack]) -> None:
        self.run = run
        stacks = [stack for root in roots for stack in root.walk()]
        leaves = [self._title(stack) for stack in stacks if stack.top.placement == "clients"]
        width = sum(max(words.columns(title), 6) * PER_CHARACTER + PER_BOX for title in leaves)
        self.sideways = width > PAGE_WIDTH
        graph = new_graph(nodesep="0.07", ranksep="0.55" if self.sideways else "0.45")
        explanation = "Numbers count operations. An aggregator sums for its own group."
        self.drawing = drawing = Drawing.of_run("Executors of", run, explanation, graph)
        drawing.notes += self._makeup(stacks)
        drawing.lines += [line for root in roots for line in outline(root, self._lines)]
        # What a group keeps for itself goes in its box, so that every line is a branch to clients.
        inner = {child for stack in stacks for child in _kept_by(stack)}
        boxes = {stack: self._box(stack) for stack in stacks if stack not in inner}
        draw_stacks(graph, boxes, self.sideways, margin="0.07,0.05")

    def _role(self, stack: Stack) -> str:
        top = stack.top
        if top.placement == "server":
            return "aggregator" if is_aggregator(top, self.run) else "SERVER"
        if top.placement == "clients":
            return "client"
        if not top.parent:
            return "top level"
        if any(child.top.process != top.process for child in stack.children):
            return "to a worker"
        return "group" if top.positions else "unplaced"

    def _title(self, stack: Stack) -> str:
        role, held = self._role(stack), stack.top.positions
        if role == "group":
            return f"group of {len(held):,}"
        if role == "top level":
            return f"top level, for {count_of(len(held), 'client')}"
        if role != "client":
            return role
        names = words.held(self.run.clients, held, NAME_COLUMNS)
        return f"client {names}" if names.isdecimal() else names

    def _makeup(self, stacks: list[Stack]) -> list[str]:
        """Says once what the boxes have no room for."""
        roles: dict[str, list[str]] = collections.defaultdict(list)
        for stack in stacks:
            kinds = " → ".join(words.clip(executor.kind, 32) for executor in stack.chains[0])
            roles[kinds].append(self._role(stack))
        return [f"{words.some(names, 4)}: {kinds}" for kinds, names in roles.items()]

    def _box(self, stack: Stack) -> tuple[str, bool]:
        parts = [stack, *_kept_by(stack)]
        rows = [row for part in parts for row in self._rows(part, part is stack)]
        return labels.table(rows), any(part.failed for part in parts)

    def _rows(self, stack: Stack, heads_box: bool) -> list[Row]:
        chain, failed = stack.chains[0], stack.failed
        tone = theme.FAILED if failed else theme.tone_of(stack.top.placement)
        title = Text(f"{theme.CROSS} " * failed + self._title(stack), 12, tone.ink, bold=heads_box)
        count = labels.note(f"{counts_of(chain).total():,}")
        tooltip = "\n".join(f"{e.kind}, on {e.thread}: {words.operations(e.counts)}" for e in chain)
        key = f"row{len(self.drawing.keys)}"
        self.drawing.keys |= {executor.id: [key] for executor in chain}
        if stack.top.placement == "clients" and not self.sideways:
            name = Row(title, None, tone.fill, key, tooltip, "CENTER")
            return [name, Row(count, align="CENTER", padding=0)]
        return [Row(title, count, tone.fill, key, tooltip, padding=2)]

    def _lines(self, stack: Stack) -> list[str]:
        total = count_of(counts_of(stack.chains[0]).total(), "operation")
        return [f"{theme.CROSS} " * stack.failed + f"{self._title(stack)}: {total}"]


def _kept_by(stack: Stack) -> list[Stack]:
    return [
        child
        for child in stack.children
        if not (child.top.positions or child.children) and child.top.process == stack.top.process
    ]
