"""Groups a call's executors into the few boxes that a picture has room for."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Literal

from fedlab.language.errors import count_of
from fedlab.language.programs.steps import Op
from fedlab.records.model import DRIVER, ExecutorRecord, Run
from fedlab.views import words

Chain = list[ExecutorRecord]
"""Executors of one process and placement, each the only child of the one before."""

Folding = Literal["none", "leaves", "groups", "processes"]

MAX_UNFOLDED = 5
MAX_ABREAST = 7
MAX_STACKS = 40
MAX_BRANCHES = 20


@dataclasses.dataclass(eq=False)
class Stack:
    """One box: a chain, or several that are made of the same classes."""

    chains: list[Chain]
    children: list["Stack"] = dataclasses.field(default_factory=list)
    hidden: list[ExecutorRecord] = dataclasses.field(default_factory=list)
    """The executors below it for which there was no room."""

    @property
    def top(self) -> ExecutorRecord:
        return self.chains[0][0]

    @property
    def layers(self) -> list[tuple[ExecutorRecord, ...]]:
        return list(zip(*self.chains, strict=True))

    @property
    def failed(self) -> bool:
        return any(executor.failed for chain in self.chains for executor in chain)

    def walk(self) -> Iterator["Stack"]:
        yield self
        for child in self.children:
            yield from child.walk()


def stacks_of(run: Run) -> list[Stack]:
    """The roots, folded no more than it takes to fit the width of a page."""
    below = _below(run)
    folding: Folding
    for folding in ("none", "leaves", "groups", "processes"):
        roots = _stacks(below[None], below, folding)
        breadth = max(map(len, levels_of(roots)), default=0)
        if breadth <= (MAX_UNFOLDED if folding == "none" else MAX_ABREAST):
            break
    _prune(roots)
    return roots


def small_hierarchy(run: Run) -> list[Stack]:
    """The roots, unfolded, if the clients are in groups and few enough to draw every branch."""
    below = _below(run)
    roots = _stacks(below[None], below, "none")
    stacks = [stack for root in roots for stack in root.walk()]
    branches = sum(stack.top.placement == "clients" for stack in stacks)
    grouped = any(_nearby(child) for stack in stacks for child in _nearby(stack))
    small = 1 < branches <= MAX_BRANCHES and len(stacks) <= 4 * MAX_BRANCHES
    return roots if grouped and small else []


def _nearby(stack: Stack) -> list[Stack]:
    return [child for child in stack.children if child.top.process == stack.top.process]


def _below(run: Run) -> dict[str | None, list[ExecutorRecord]]:
    below: dict[str | None, list[ExecutorRecord]] = collections.defaultdict(list)
    for executor in run.executors.values():
        below[executor.parent if executor.parent in run.executors else None].append(executor)
    return below


def levels_of(roots: list[Stack]) -> Iterator[list[Stack]]:
    level = roots
    while level:
        yield level
        level = [child for stack in level for child in stack.children]


def _stacks(
    tops: list[ExecutorRecord], below: dict[str | None, list[ExecutorRecord]], folding: Folding
) -> list[Stack]:
    alike: dict[object, list[Chain]] = {}
    for top in sorted(tops, key=_order):
        chain = _chain(top, below)
        alike.setdefault(_likeness(chain, below[chain[-1].id], folding), []).append(chain)
    return [
        Stack(chains, _stacks([top for c in chains for top in below[c[-1].id]], below, folding))
        for chains in alike.values()
    ]


def _order(executor: ExecutorRecord) -> tuple[bool, int, bool, str]:
    """The server, then unplaced values, then clients by position, whichever ran first."""
    held = executor.positions
    return bool(held), held.start, executor.placement != "server", executor.process


def _chain(top: ExecutorRecord, below: dict[str | None, list[ExecutorRecord]]) -> Chain:
    chain = [top]
    while len(children := below[chain[-1].id]) == 1 and _home(children[0]) == _home(top):
        chain += children
    return chain


def _home(executor: ExecutorRecord) -> object:
    return executor.process, executor.placement, executor.positions


def _likeness(chain: Chain, children: list[ExecutorRecord], folding: Folding) -> object:
    top = chain[0]
    leaves_process = any(child.process != top.process for child in children)
    if (
        folding == "none"
        or (folding == "leaves" and children)
        or (folding == "groups" and leaves_process)
    ):
        return top.id
    kinds = tuple(executor.kind for executor in chain)
    return kinds, top.placement, bool(top.positions), top.process == DRIVER


def _prune(roots: list[Stack]) -> None:
    """Keeps the levels nearest the root."""
    room = MAX_STACKS - len(roots)
    for level in levels_of(roots):
        for stack in level:
            kept = min(max(room, 0), MAX_ABREAST, len(stack.children))
            room -= kept
            cut = [part for child in stack.children[kept:] for part in child.walk()]
            stack.hidden = [record for part in cut for chain in part.chains for record in chain]
            del stack.children[kept:]


def is_aggregator(executor: ExecutorRecord, run: Run) -> bool:
    """Whether a server-placed executor serves a group or a worker, and not the whole call."""
    is_in_group = False
    while parent := run.executors.get(executor.parent or ""):
        if parent.process != DRIVER:
            return True
        if is_chunk(parent, run):
            return False
        is_in_group |= 0 < len(parent.positions) < len(run.clients)
        executor = parent
    return is_in_group


def is_chunk(executor: ExecutorRecord, run: Run) -> bool:
    """Whether it tops a stack for some of a resolver's clients. A group is below a federator."""
    parent = run.executors.get(executor.parent or "")
    return (
        parent is not None
        and parent.kind == "ReferenceResolvingExecutor"
        and executor.placement is None
        and 0 < len(executor.positions) < len(parent.positions)
    )


def chunks_note(run: Run) -> list[str]:
    count = sum(is_chunk(executor, run) for executor in run.executors.values())
    note = (
        f"The clients ran in {count_of(count, 'chunk')}, each on a stack of its own, because their "
        "values were too large to hold at once."
    )
    return [note] if count else []


def last_stack(run: Run) -> tuple[Run, list[str]]:
    """The call with the executors of only the last attempt that had any, and a note on the rest."""
    attempts = run.attempts
    roots = [record.id for record in run.executors.values() if record.parent is None]
    if len(attempts) < 2 or not roots:
        return run, []
    began = max((e.start for e in run.events if e.executor == roots[-1]), default=run.end)
    number = max(1, sum(span.start <= began for span in attempts))
    kept = {roots[-1], *(e.executor for e in run.events if e.start >= attempts[number - 1].start)}
    for record in run.executors.values():
        if record.parent in kept:
            kept.add(record.id)
    if number == len(attempts):
        reason = words.gist(attempts[-2].error or "an error", 120)
        note = f"This is attempt {number:,}. The one before ended in {reason}"
    else:
        reason = words.gist(attempts[number - 1].error or "an error", 120)
        note = (
            f"This is attempt {number:,} of {len(attempts):,}, the last in which executors ran. "
            f"It ended in {reason}"
        )
    executors = {key: record for key, record in run.executors.items() if key in kept}
    return dataclasses.replace(run, executors=executors), [note]


def counts_of(records: Iterable[ExecutorRecord]) -> collections.Counter[Op]:
    total: collections.Counter[Op] = collections.Counter()
    for record in records:
        total.update(record.counts)
    return total


def process_of(stack: Stack) -> str:
    names = list(dict.fromkeys(words.clip(chain[0].process, 30) for chain in stack.chains))
    if len(names) == 1:
        return f"{names[0]} · pid {stack.top.pid}"
    return f"{len(names):,} processes: {names[0]} … {names[-1]}"
