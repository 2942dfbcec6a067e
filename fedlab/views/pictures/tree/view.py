"""The executor tree: who ran, in which process and thread, for which clients, and how much."""

import itertools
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
    small_hierarchy,
    stacks_of,
)
from fedlab.views.graphics import labels
from fedlab.views.graphics.drawing import Drawing, new_graph
from fedlab.views.graphics.labels import Row, Text
from fedlab.views.pictures.tree.hierarchy import Hierarchy
from fedlab.views.pictures.tree.layout import draw_stacks, outline

PAGE_WIDTH = 4  # In boxes.
MAX_MEMBERS = 16
MAX_MEMBERS_IN_ALL = 32
COLUMNS = 32
INTERPRETED = (
    "This context has no executors: it interprets the program directly. "
    "placements() and calls() show its steps."
)
REPORTED = (
    "This call has no executors: it did not run on fedlab. placements() and calls() show its steps."
)


def draw_tree(run: Run, unfolded: range = NO_CLIENTS) -> Drawing:
    """The first stacks that hold `unfolded` clients have rows of their own in a folded box."""
    run, notes = last_stack(run)
    chunks = chunks_note(run)
    roots = [] if chunks else small_hierarchy(run)
    drawing = (Hierarchy(run, roots) if roots else _Tree(run, unfolded)).drawing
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
        graph = new_graph(nodesep="0.14", ranksep="0.9" if wide else "0.4")
        explanation = "Numbers count operations, and “on” names threads."
        self.drawing = Drawing.of_run("Executors of", run, explanation, graph)
        self.numbers = itertools.count()
        folded = [stack for stack in stacks if len(stack.chains) > 1]
        self.most_members = max(3, min(MAX_MEMBERS, MAX_MEMBERS_IN_ALL // max(len(folded), 1)))

        if not stacks:
            self.drawing.tones, self.drawing.explanation = (), ""
            reason = REPORTED if run.is_reported else INTERPRETED
            self.drawing.say(reason if run.steps else "No executor ran.")
            return
        if folded:
            chains = sum(len(stack.chains) for stack in folded)
            self.drawing.notes.append(
                f"Folded: {chains:,} stacks of similar executors share a box with their siblings, "
                "which sums their operations."
            )
        if any(map(self._sharing, stacks)):
            self.drawing.notes.append(
                "Clients in one box share a leaf. With clients_per_thread=1 each has its own."
            )
        boxes = {stack: (labels.table(self._rows(stack), 1), stack.failed) for stack in stacks}
        draw_stacks(graph, boxes, wide)
        self.drawing.lines += [line for root in roots for line in outline(root, self._lines)]

    def _rows(self, stack: Stack) -> list[Row]:
        tone = theme.tone_of(stack.top.placement)
        rows = [Row(Text(self._role(stack), 13, tone.ink, bold=True))]
        for layer in stack.layers:
            tooltip = "\n".join(
                [layer[0].kind, _details(layer), words.operations(counts_of(layer))]
            )
            kind = words.clip(layer[0].kind, COLUMNS)
            rows.append(self._row(layer, kind, 12, theme.PAPER, tooltip))
            if (detail := _detail(layer)) and not _names_thread(detail, stack):
                rows.append(
                    Row(labels.note(f"  ({words.clip(detail, COLUMNS)})"), fill=theme.PAPER)
                )
        if stack.hidden:
            text = f"… {count_of(len(stack.hidden), 'more executor')} below"
            rows.append(self._row(stack.hidden, text, 11, tone.wash, text))
        if len(stack.chains) == 1:
            rows += [
                Row(Text(name, 11), fill=tone.wash, padding=1) for name in self._sharing(stack)
            ]
            threads = _threads(stack.chains[0])
            rows.append(Row(labels.note(words.clip(threads, COLUMNS + 6)), tooltip=threads))
            return rows
        for chains in self._members(stack):
            records = [record for chain in chains for record in chain]
            text = self._member(chains, stack)
            rows.append(self._row(records, text, 11, tone.wash, text))
        return rows

    def _sharing(self, stack: Stack) -> list[str]:
        """In a small call, the name of each client of a leaf that has several."""
        run, held = self.run, stack.top.positions
        is_shared = stack.top.placement == "clients" and len(held) > 1 and len(stack.chains) == 1
        if not is_shared or len(run.clients) > MAX_MEMBERS:
            return []
        failed = {failure.position for step in run.steps for failure in step.failures}
        names = {at: words.held(run.clients, range(at, at + 1), COLUMNS) for at in held}
        return [
            f"{theme.CROSS} " * (at in failed) + "client " * name.isdecimal() + name
            for at, name in names.items()
        ]

    def _row(
        self, records: Sequence[ExecutorRecord], text: str, size: int, fill: str, tooltip: str
    ) -> Row:
        key = f"row{next(self.numbers)}"
        for record in records:
            self.drawing.keys.setdefault(record.id, []).append(key)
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
        if self._sharing(stack):
            return f"{clients} CLIENTS"
        if count > 1 and top.placement == "clients":
            return f"{clients:,} CLIENTS" + f" in {count:,} ranges" * (clients > count)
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

    def _lines(self, stack: Stack) -> list[str]:
        lines = [self._role(stack)]
        for layer in stack.layers:
            mark = f"{theme.CROSS} " * any(record.failed for record in layer)
            counts = words.operations(counts_of(layer))
            lines.append(f"{mark}{layer[0].kind} ({_details(layer)}): {counts}")
        for chains in self._members(stack) if stack.chains[1:] else ():
            mark = f"{theme.CROSS} " * any(e.failed for chain in chains for e in chain)
            lines.append(f"- {mark}{self._member(chains, stack)}")
        lines += [f"- {name}" for name in self._sharing(stack)]
        if stack.hidden:
            lines.append(f"… {count_of(len(stack.hidden), 'more executor')} below")
        return lines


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
