"""The executor operations beneath each step, as an outline in which like siblings are one."""

import dataclasses
from collections.abc import Iterator

from fedlab.records.model import Event, Run
from fedlab.views import words


@dataclasses.dataclass(eq=False)
class Operation:
    """Events that differ only in their clients, or that repeat, under one parent."""

    kind: str
    first: Event
    level: int
    count: int = 0
    clients: set[int] = dataclasses.field(default_factory=set)
    failures: int = 0
    error: str | None = None
    children: dict[object, "Operation"] = dataclasses.field(default_factory=dict)

    @property
    def title(self) -> str:
        label = f"({words.clip(self.first.label, 22)})" if self.first.label else ""
        kind = words.clip(self.kind.removesuffix("Executor") or self.kind, 24)
        return f"{kind}.{self.first.op}{label}"

    @property
    def extent(self) -> str:
        """How many events this is, and for how many clients where they were served in batches."""
        batched = self.first.placement == "clients" and len(self.first.positions) > 1
        clients = f" for {len(self.clients):,} clients" if batched else ""
        ending = words.ending(self.error)
        failures = f", {self.failures:,} {ending}" if 0 < self.failures < self.count else ""
        return (words.times(self.count) + clients + failures).strip()

    def walk(self) -> Iterator["Operation"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


class Outline:
    """The operations of a call, down to `depth` levels beneath each step."""

    def __init__(self, run: Run, depth: int | None) -> None:
        self._roots: dict[int | None, dict[object, Operation]] = {}
        self._depth = depth
        self._of_event: dict[int, Operation] = {}
        # By id, since a child can seem to start before its parent if two clocks disagree.
        for event in sorted(run.events, key=lambda event: event.id) if depth != 0 else ():
            self._add(event, run)

    def _add(self, event: Event, run: Run) -> None:
        parent = None if event.parent is None else self._of_event.get(event.parent)
        if parent and parent.first.step != event.step:
            parent = None
        siblings = parent.children if parent else self._roots.setdefault(event.step, {})
        kind = run.executors[event.executor].kind
        likeness = kind, event.op, event.label, event.placement
        if likeness not in siblings:
            siblings[likeness] = Operation(kind, event, parent.level + 1 if parent else 1)
        operation = self._of_event[event.id] = siblings[likeness]
        operation.count += 1
        operation.failures += bool(event.error)
        operation.error = operation.error or event.error
        if event.placement == "clients":
            operation.clients.update(event.positions)

    def beneath(self, step: int | None) -> list[Operation]:
        """Parents before their children."""
        every = (part for root in self._roots.get(step, {}).values() for part in root.walk())
        return [part for part in every if self._depth is None or part.level <= self._depth]
