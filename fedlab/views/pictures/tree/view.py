"""The executor tree: who ran, in which process and thread, for which clients, and how much."""

import collections
from collections.abc import Sequence

from fedlab.language.errors import count_of
from fedlab.language.placements import NO_CLIENTS
from fedlab.records.model import ExecutorRecord, Run
from fedlab.views import theme, words
from fedlab.views.analysis.stacks import (
    Chain,
    Stack,
    chunks_note,
    counts_of,
    is_aggregator,
    is_chunk,
    last_stack,
    levels_of,
    process_of,
    small_hierarchy,
    stacks_of,
)
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, card, new_graph, process_frame
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.graphics.picture import Picture
from fedlab.views.pictures.tree.hierarchy import draw_branching

PAGE_WIDTH = 4  # In boxes.
MAX_MEMBERS = 16
MAX_MEMBERS_IN_ALL = 32
COLUMNS = 32
INTERPRETED = (
    "This context has no executors: it interprets the program directly. "
    "placements() and calls() show its steps."
)


def tree(run: Run) -> Picture:
    """The executors that ran during a call, grouped by process."""
    return Picture(draw_tree(run))


def draw_tree(run: Run, unfolded: range = NO_CLIENTS) -> Drawing:
    """The first stacks that hold `unfolded` clients have rows of their own in a folded box."""
    run, notes = last_stack(run)
    chunks = chunks_note(run)
    roots = [] if chunks else small_hierarchy(run)
    drawing = draw_branching(run, roots) if roots else _Tree(run, unfolded).drawing
    drawing.notes[:0] = notes + chunks
    if run.executors:
        drawing.subtitle += f" · {count_of(len(run.executors), 'executor')}"
        drawing.subtitle += f" · {count_of(run.counts.total(), 'operation')}"
    return drawing


class _Tree:
    def __init__(self, run: Run, unfolded: range) -> None:
        self.run, self.unfolded = run, unfolded
        roots = stacks_of(run)
        stacks = [stack for root in roots for stack in root.walk()]
        breadths = [len(level) for level in levels_of(roots)]
        wide = max(breadths, default=0) > max(PAGE_WIDTH, len(breadths))
        graph = new_graph(
            rankdir="LR" if wide else "TB", nodesep="0.14", ranksep="0.9" if wide else "0.4"
        )
        graph.edge_attr.update(arrowhead="none", penwidth="1.5")
        graph.attr(splines="line")
        self.ports = {"tailport": "e" if wide else "s", "headport": "w" if wide else "n"}
        explanation = "Numbers count operations, and “on” names threads."
        self.drawing = Drawing.of_run("Executors of", run, explanation, graph)
        self.names = {id(stack): f"stack{index}" for index, stack in enumerate(stacks)}
        self.keys: dict[str, list[str]] = collections.defaultdict(list)
        self.drawing.keys_of = lambda event: self.keys.get(event.executor, ())
        folded = [stack for stack in stacks if len(stack.chains) > 1]
        self.most_members = max(3, min(MAX_MEMBERS, MAX_MEMBERS_IN_ALL // max(len(folded), 1)))

        if not stacks:
            self.drawing.tones, self.drawing.explanation = (), ""
            self.drawing.say(INTERPRETED if run.steps else "No executor ran.")
            return
        if folded:
            chains = sum(len(stack.chains) for stack in folded)
            self.drawing.notes.append(
                f"Folded: {chains:,} stacks of similar executors share a box with their siblings, "
                "which sums their operations."
            )
        self._draw(stacks, wide)
        for root in roots:
            self._write(root, "", "", None)

    def _draw(self, stacks: list[Stack], wide: bool) -> None:
        graph = self.drawing.graph
        processes: dict[str, list[Stack]] = {}
        for stack in stacks:
            processes.setdefault(process_of(stack), []).append(stack)
        # From left to right, Graphviz piles up the boxes of a lone frame from the bottom.
        backwards = wide and len(processes) == 1
        for index, (process, members) in enumerate(processes.items()):
            with graph.subgraph(name=f"cluster{index}") as cluster:
                cluster.attr(**process_frame(process, index))
                for stack in reversed(members) if backwards else members:
                    failed = any(record.failed for chain in stack.chains for record in chain)
                    style = card(theme.tone_of(stack.top.placement), failed=failed)
                    cluster.node(self.names[id(stack)], labels.table(self._rows(stack), 1), **style)
        for stack in stacks:
            for child in stack.children:
                remote = child.top.process != stack.top.process
                style = {"style": "dashed", "penwidth": "1.8"} if remote else {}
                graph.edge(self.names[id(stack)], self.names[id(child)], **style, **self.ports)

    def _rows(self, stack: Stack) -> list[Row]:
        name, tone = self.names[id(stack)], theme.tone_of(stack.top.placement)
        rows = [Row(Text(self._role(stack), 13, tone.ink, bold=True))]
        for depth, layer in enumerate(stack.layers):
            tooltip = "\n".join(
                [layer[0].kind, _details(layer), words.operations(counts_of(layer))]
            )
            kind = words.clip(layer[0].kind, COLUMNS)
            rows.append(self._row(f"{name}-{depth}", layer, kind, 12, theme.PAPER, tooltip))
            if (detail := _detail(layer)) and not _names_thread(detail, stack):
                rows.append(
                    Row(labels.note(f"  ({words.clip(detail, COLUMNS)})"), fill=theme.PAPER)
                )
        if stack.hidden:
            text = f"… {count_of(len(stack.hidden), 'more executor')} below"
            rows.append(self._row(f"{name}-below", stack.hidden, text, 11, tone.wash, text))
        if len(stack.chains) == 1:
            threads = _threads(stack.chains[0])
            rows.append(Row(labels.note(words.clip(threads, COLUMNS + 6)), tooltip=threads))
            return rows
        for index, chains in enumerate(self._members(stack)):
            records = [record for chain in chains for record in chain]
            text = self._member(chains, stack)
            rows.append(self._row(f"{name}-m{index}", records, text, 11, tone.wash, text))
        return rows

    def _row(
        self,
        key: str,
        records: Sequence[ExecutorRecord],
        text: str,
        size: int,
        fill: str,
        tooltip: str,
    ) -> Row:
        for record in records:
            self.keys[record.id].append(key)
        ink = theme.INK
        if any(record.failed for record in records):
            text, ink, fill = f"{theme.CROSS} {text}", theme.FAILED.ink, theme.FAILED.fill
        count = Text(f"{counts_of(records).total():,}", size, theme.MUTED)
        return Row(Text(text, size, ink), count, fill, key, tooltip, padding=2 if size > 11 else 1)

    def _role(self, stack: Stack) -> str:
        top, count = stack.top, len(stack.chains)
        if top.placement == "server":
            return ("aggregator" if is_aggregator(top, self.run) else "SERVER") + words.times(count)
        if not top.positions:
            return ("unplaced" if top.parent else "top level") + words.times(count)
        clients = sum(len(chain[0].positions) for chain in stack.chains)
        if count > 1 and top.placement == "clients":
            cohorts = f" in {count:,} cohorts" if clients > count else ""
            return f"{clients:,} CLIENTS{cohorts}"
        in_chunks = all(is_chunk(chain[0], self.run) for chain in stack.chains)
        if count > 1:
            return f"{count:,} {'chunks' if in_chunks else 'groups'}, for {clients:,} clients"
        held = words.held(self.run.clients, top.positions, COLUMNS - 10)
        if top.placement == "clients":
            return f"CLIENT{'S' * (clients > 1)} {held}"
        if top.parent:
            return "chunk " * in_chunks + f"for client{'s' * (clients > 1)} {held}"
        return f"top level, for {count_of(clients, 'client')}"

    def _members(self, stack: Stack) -> list[list[Chain]]:
        """A row's worth of chains each: the first, the last and the failed, and those between."""
        chains = stack.chains
        if len(chains) <= self.most_members:
            return [[chain] for chain in chains]
        failed = [index for index, chain in enumerate(chains) if any(e.failed for e in chain)]
        asked = [index for index, chain in enumerate(chains) if self._is_unfolded(chain[0])]
        alone = {0, len(chains) - 1, *failed[:3], *asked[: self.most_members]}
        rows: list[list[Chain]] = []
        for index, chain in enumerate(chains):
            if index in alone or index - 1 in alone:
                rows.append([])
            rows[-1].append(chain)
        return rows

    def _is_unfolded(self, executor: ExecutorRecord) -> bool:
        held, asked = executor.positions, self.unfolded
        return max(held.start, asked.start) < min(held.stop, asked.stop)

    def _member(self, chains: list[Chain], stack: Stack) -> str:
        if len(chains) > 1:
            return f"… {len(chains):,} more"
        top = chains[0][0]
        owner = top if top.positions else self.run.executors.get(top.parent or "", top)
        held = words.held(self.run.clients, owner.positions, 22)
        if top.placement != "clients":
            held = f"for {held}"
        elif held.isdecimal():
            held = f"client {held}"
        if top.process != stack.top.process or top.process != stack.chains[-1][0].process:
            return f"{held} · in {words.clip(top.process, 20, tail=3)}"
        return f"{held} · on {words.clip(chains[0][-1].thread, 24, tail=3)}"

    def _write(self, stack: Stack, branch: str, indent: str, outer: str | None) -> None:
        lines, process = self.drawing.lines, process_of(stack)
        lines.append(f"{branch}{self._role(stack)}" + (f"  [{process}]" * (process != outer)))
        inside = indent + ("│ " if stack.children else "  ")
        for layer in stack.layers:
            mark = f"{theme.CROSS} " * any(record.failed for record in layer)
            counts = words.operations(counts_of(layer))
            lines.append(f"{inside}{mark}{layer[0].kind} ({_details(layer)}): {counts}")
        if len(stack.chains) > 1:
            for chains in self._members(stack):
                mark = f"{theme.CROSS} " * any(e.failed for chain in chains for e in chain)
                lines.append(f"{inside}- {mark}{self._member(chains, stack)}")
        if stack.hidden:
            lines.append(f"{inside}… {count_of(len(stack.hidden), 'more executor')} below")
        for child in stack.children:
            fork, rail = ("└─ ", "   ") if child is stack.children[-1] else ("├─ ", "│  ")
            self._write(child, indent + fork, indent + rail, process)


def _threads(chain: Chain) -> str:
    return "on " + " → ".join(dict.fromkeys(record.thread for record in chain))


def _detail(layer: Sequence[ExecutorRecord]) -> str:
    """What the executors say of themselves, if they all say the same."""
    return layer[0].detail if len({record.detail for record in layer}) == 1 else ""


def _names_thread(detail: str, stack: Stack) -> bool:
    return any(detail.endswith(record.thread) for record in stack.chains[0])


def _details(layer: Sequence[ExecutorRecord]) -> str:
    threads = "on " + words.some((record.thread for record in layer), 2)
    return "; ".join(filter(None, [words.clip(_detail(layer), 60), threads]))
