"""A small hierarchy of executors, in boxes compact enough for every branch to be drawn."""

import collections

from fedlab.language.errors import count_of
from fedlab.records.model import Run
from fedlab.views import theme, words
from fedlab.views.analysis.stacks import Stack, counts_of, is_aggregator, process_of
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, card, new_graph, process_frame
from fedlab.views.graphics.labels import Row, Text

# In points. Clients that would not fit abreast are listed downwards instead.
PAGE_WIDTH, PER_CHARACTER, PER_BOX = 880, 6.7, 18
NAME_COLUMNS = 24


def draw_branching(run: Run, roots: list[Stack]) -> Drawing:
    return _Branching(run, roots).drawing


class _Branching:
    def __init__(self, run: Run, roots: list[Stack]) -> None:
        self.run = run
        stacks = [stack for root in roots for stack in root.walk()]
        self.names = {id(stack): f"stack{index}" for index, stack in enumerate(stacks)}
        leaves = [self._title(stack) for stack in stacks if stack.top.placement == "clients"]
        width = sum(max(words.columns(title), 6) * PER_CHARACTER + PER_BOX for title in leaves)
        self.sideways = width > PAGE_WIDTH
        graph = new_graph(
            rankdir="LR" if self.sideways else "TB",
            nodesep="0.07",
            ranksep="0.55" if self.sideways else "0.45",
            splines="line",
        )
        graph.edge_attr.update(arrowhead="none", penwidth="1.5")
        explanation = "Numbers count operations. An aggregator sums for its own group."
        self.drawing = drawing = Drawing.of_run("Executors of", run, explanation, graph)
        keys = {e.id: f"{self.names[id(s)]}-0" for s in stacks for e in s.chains[0]}
        drawing.keys_of = lambda event: [keys[event.executor]] if event.executor in keys else []
        drawing.notes += self._makeup(stacks)
        self._draw(stacks)
        for root in roots:
            self._write(root, "", "", None)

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

    def _draw(self, stacks: list[Stack]) -> None:
        graph = self.drawing.graph
        # What a group keeps for itself goes in its box, so that every line is a branch to clients.
        inner = {id(child) for stack in stacks for child in _kept_by(stack)}
        processes: dict[str, list[Stack]] = collections.defaultdict(list)
        for stack in stacks:
            if id(stack) not in inner:
                processes[process_of(stack)].append(stack)
        # From left to right, Graphviz piles up the boxes of a lone frame from the bottom.
        order = -1 if self.sideways and len(processes) == 1 else 1
        tail, head = "ew" if self.sideways else "sn"
        for index, (process, members) in enumerate(processes.items()):
            with graph.subgraph(name=f"cluster{index}") as frame:
                frame.attr(**process_frame(process, index))
                for stack in members[::order]:
                    parts = [stack, *_kept_by(stack)]
                    style = card(
                        theme.tone_of(stack.top.placement), failed=any(map(_failed, parts))
                    )
                    rows = [row for part in parts for row in self._rows(part, part is stack)]
                    style["margin"] = "0.07,0.05"
                    frame.node(self.names[id(stack)], labels.table(rows), **style)
        for stack in stacks:
            for child in stack.children:
                if id(child) not in inner:
                    line = "solid" if child.top.process == stack.top.process else "dashed"
                    ends = self.names[id(stack)], self.names[id(child)]
                    graph.edge(*ends, style=line, tailport=tail, headport=head)

    def _rows(self, stack: Stack, heads_box: bool) -> list[Row]:
        chain, failed = stack.chains[0], _failed(stack)
        tone = theme.FAILED if failed else theme.tone_of(stack.top.placement)
        title = Text(f"{theme.CROSS} " * failed + self._title(stack), 12, tone.ink, bold=heads_box)
        count = labels.note(f"{counts_of(chain).total():,}")
        tooltip = "\n".join(f"{e.kind}, on {e.thread}: {words.operations(e.counts)}" for e in chain)
        key = f"{self.names[id(stack)]}-0"
        if stack.top.placement == "clients" and not self.sideways:
            name = Row(title, None, tone.fill, key, tooltip, "CENTER")
            return [name, Row(count, align="CENTER", padding=0)]
        return [Row(title, count, tone.fill, key, tooltip, padding=2)]

    def _write(self, stack: Stack, branch: str, indent: str, outer: str | None) -> None:
        process, total = process_of(stack), counts_of(stack.chains[0]).total()
        title = f"{theme.CROSS} " * _failed(stack) + self._title(stack)
        where = f"  [{process}]" * (process != outer)
        self.drawing.lines.append(f"{branch}{title}: {count_of(total, 'operation')}{where}")
        for child in stack.children:
            fork, rail = ("└─ ", "   ") if child is stack.children[-1] else ("├─ ", "│  ")
            self._write(child, indent + fork, indent + rail, process)


def _kept_by(stack: Stack) -> list[Stack]:
    return [
        child
        for child in stack.children
        if not (child.top.positions or child.children) and child.top.process == stack.top.process
    ]


def _failed(stack: Stack) -> bool:
    return any(executor.failed for executor in stack.chains[0])
