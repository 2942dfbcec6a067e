"""A list of calls, bounded in bytes, that numbers their rounds and keeps exact totals."""

import collections
import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from fedlab.language.programs.steps import Op
from fedlab.records import lookup
from fedlab.records.budget import MAX_BYTES, MAX_DISK_BYTES, Budget, Dropped, checked_bytes
from fedlab.records.model import Run
from fedlab.records.rounds import RoundCounter
from fedlab.records.store.retention import Store


class RunLog:
    """It moves old calls to disk, and past its caps it drops them: see `store.retention`.

    With a `path`, each call is in that file when `add` returns, and `close` finishes the file.
    """

    def __init__(
        self,
        max_bytes: int = MAX_BYTES,
        stop_at_nonfinite: bool | str = False,
        *,
        path: str | os.PathLike[str] | None = None,
        max_disk_bytes: int | None = None,
    ) -> None:
        if stop_at_nonfinite not in (False, True, "nan"):
            raise ValueError(
                f"`stop_at_nonfinite` must be True, False or 'nan', got {stop_at_nonfinite!r}."
            )
        total = checked_bytes("max_bytes", max_bytes)
        if max_disk_bytes is None:  # A program that lowers the limit asks for a small trace.
            max_disk_bytes = MAX_DISK_BYTES if total >= MAX_BYTES or path is not None else 0
        disk = checked_bytes("max_disk_bytes", max_disk_bytes, may_be_zero=path is None)
        self.stop_at_nonfinite = stop_at_nonfinite
        self._store = Store(Budget(total, disk), path)
        self._rounds: dict[int, RoundCounter] = collections.defaultdict(RoundCounter)
        self._open: Run | None = None
        self._watchers: list[Callable[[Run], object]] = []
        self._lock = threading.RLock()
        self._store.losses.announce()

    @classmethod
    def of(cls, runs: Iterable[Run], dropped: Dropped | None = None) -> "RunLog":
        """Finished calls as they are, under their own rounds, and with no cap."""
        log = cls(2**62, max_disk_bytes=0)
        log._store.dropped = dropped or Dropped()
        for run in runs:
            log._store.append(run)
        return log

    @property
    def budget(self) -> Budget:
        return self._store.budget

    @property
    def dropped(self) -> Dropped:
        return self._store.dropped

    def next_round(self, run: Run) -> int:
        """The round that `add` would give this call."""
        return self._rounds[run.computation].next_round(run)

    def add(self, run: Run) -> Run:
        """Adds a finished call, and returns it with the round that it has in this log."""
        with self._lock:
            added = self._store.add(self._rounds[run.computation].count(run))
            watchers = list(self._watchers)
        for watcher in watchers:
            with contextlib.suppress(Exception):  # A fault in a view must not break the call.
                watcher(added)
        self._store.losses.announce()
        return added

    def close(self) -> None:
        """Finishes its file, if it has one. It still answers, and later calls are not written."""
        with self._lock:
            self._store.close()
        self._store.losses.announce()

    def watch(self, watcher: Callable[[Run], object]) -> Callable[[], None]:
        """Calls `watcher`, on the thread of the call, after each. What is returned ends that."""
        self._watchers.append(watcher)

        def stop() -> None:
            with self._lock, contextlib.suppress(ValueError):
                self._watchers.remove(watcher)

        return stop

    def show(self, run: Run | None) -> None:
        """Lists a run as it is and last, even while it grows. It counts towards no cap."""
        self._open = run

    def set_cap(self, max_bytes: int) -> None:
        self._change_budget(total=checked_bytes("max_bytes", max_bytes))

    def set_disk_cap(self, max_bytes: int) -> None:
        self._change_budget(disk=checked_bytes("max_disk_bytes", max_bytes, may_be_zero=True))

    def _change_budget(self, **limits: int) -> None:
        with self._lock:
            self._store.set_budget(dataclasses.replace(self.budget, **limits))
        self._store.losses.announce()

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return self._store.runs + ([self._open] if self._open else [])

    @property
    def held_bytes(self) -> int:
        return self._store.held_bytes

    @property
    def disk_bytes(self) -> int:
        with self._lock:
            return self._store.disk.used

    @property
    def counts(self) -> collections.Counter[Op]:
        """How often each operation ran, in dropped calls too."""
        with self._lock:
            return sum((run.counts for run in self.runs), self.dropped.counts.copy())

    @property
    def dropped_events(self) -> int:
        with self._lock:
            return self.dropped.counts.total() + sum(run.dropped_events for run in self.runs)

    def select(self, round: int | None = None, computation: Any = None) -> list[Run]:
        """The calls that have this round and are of this computation: at least one."""
        return lookup.select_runs(self.runs, round, computation, self.dropped.runs)

    def find(self, round: int | None = None, computation: Any = None) -> Run:
        """The latest of them."""
        return lookup.by_preference(self.select(round, computation), round)[-1]
