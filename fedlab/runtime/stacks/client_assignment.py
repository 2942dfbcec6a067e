"""Which worker gets which clients, given those that are ready."""

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from fedlab.frontend.roster import Roster
from fedlab.language.errors import RetryableError, count_of, name_clients
from fedlab.remote.stubs import RemoteExecutorStub as Stub
from fedlab.runtime.stacks.layout import split_evenly

Shares = tuple[tuple[Stub, int], ...]
"""For each run of consecutive clients, whom the driver sends it to, and how long it is."""


@dataclasses.dataclass(frozen=True)
class Topology:
    workers: Sequence[Stub]
    above: Mapping[Stub, Stub] = dataclasses.field(default_factory=dict)
    """The aggregator of each worker that has one. Those of one aggregator are consecutive."""
    same_data: bool = False
    """Whether a URI is known to mean the same on every worker."""

    @property
    def everyone(self) -> list[Stub]:
        return [*dict.fromkeys(self.above.values()), *self.workers]

    def spread(self, clients: int, ready: Collection[Stub]) -> Shares:
        """Evenly. If an aggregator is lost, the driver talks to its workers directly."""
        used = self._available(ready)[:clients]
        via = [self.above[w] if self.above.get(w) in ready else w for w in used]
        return _joined(zip(via, split_evenly(clients, len(used)), strict=True))

    def default_ties(self, roster: Roster) -> dict[Hashable, int]:
        """Where each client runs when no worker is lost and every client takes part."""
        labels = roster.among or roster.invited or roster.labels
        sizes = split_evenly(len(labels), min(len(labels), len(self.workers)))
        homes = (index for index, size in enumerate(sizes) for _ in range(size))
        return dict(zip(labels, homes, strict=True))

    def tied(
        self, labels: Sequence[Hashable], ties: Mapping[Hashable, int], ready: Collection[Stub]
    ) -> Shares:
        """Straight to the workers: an aggregator would move a lost worker's clients."""
        for label, index in ties.items():
            if index >= len(self.workers):
                raise ValueError(
                    f"The descriptor ties {name_clients([label])} to worker {index}, but this "
                    f"context has {count_of(len(self.workers), 'worker')}, counted from 0."
                )
        homes = {label: self.workers[ties[label]] for label in labels if label in ties}
        if lost := {label: home for label, home in homes.items() if home not in ready}:
            raise RetryableError(
                f"Cannot reach {_troubles(dict.fromkeys(lost.values()))}, and no other worker "
                f"is known to hold the data of {name_clients(list(lost))}."
            )
        available, free = self._available(ready), [label for label in labels if label not in homes]
        homes |= {label: available[i * len(available) // len(free)] for i, label in enumerate(free)}
        return _joined((homes[label], 1) for label in labels)

    def _available(self, ready: Collection[Stub]) -> list[Stub]:
        available = [worker for worker in self.workers if worker in ready]
        if not available:
            raise RetryableError(f"No worker can be reached: tried {_troubles(self.workers)}.")
        return available


def _joined(shares: Iterable[tuple[Stub, int]]) -> Shares:
    runs = itertools.groupby(shares, lambda share: share[0])
    return tuple((stub, sum(size for _, size in run)) for stub, run in runs)


def names(stubs: Iterable[Stub]) -> str:
    return ", ".join(stub.name for stub in stubs)


def _troubles(stubs: Iterable[Stub]) -> str:
    """Their names, with whatever a stub has found out about the cause."""
    return ", ".join(stub.name + getattr(stub, "connection_hint", "") for stub in stubs)
