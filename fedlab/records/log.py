"""A list of calls, bounded in bytes, that numbers their rounds and keeps exact totals."""

import collections
import contextlib
import dataclasses
import itertools
import numbers
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fedlab.language.programs.steps import Op
from fedlab.records import evidence, footprint, lookup, nonfinite, traffic
from fedlab.records.model import INTERRUPTED, Run
from fedlab.records.rounds import RoundCounter

MAX_BYTES = 256 * 2**20
MIN_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class Budget:
    """How a cap is shared out, so that no kind of record can crowd out another."""

    total: int = MAX_BYTES

    @property
    def values(self) -> int:
        return self.total * 6 // 10

    @property
    def events(self) -> int:
        return self.total // 5

    @property
    def summaries(self) -> int:
        return self.total // 5

    @property
    def evidence(self) -> int:
        """Of `values`, for each of the first failure, the first NaN and an Inf before it."""
        return self.total // 8

    @property
    def events_of_one_call(self) -> int:
        return self.events // footprint.EVENT_BYTES


@dataclasses.dataclass
class Dropped:
    """The totals of the calls that a log no longer lists."""

    runs: int = 0
    counts: collections.Counter[Op] = dataclasses.field(default_factory=collections.Counter)
    payloads: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


@dataclasses.dataclass(eq=False, slots=True)
class _Entry:
    run: Run
    values: dict[int, int]
    events: int
    summaries: int
    is_examined: bool = False


class RunLog:
    """Past its cap the oldest calls lose their values, their events, and at last their summaries.

    The first call that failed and the first with a NaN stay listed, with their evidence.
    """

    def __init__(self, max_bytes: int = MAX_BYTES, stop_at_nonfinite: bool | str = False) -> None:
        if stop_at_nonfinite not in (False, True, "nan"):
            raise ValueError(
                f"`stop_at_nonfinite` must be True, False or 'nan', got {stop_at_nonfinite!r}."
            )
        self.budget = Budget(_checked(max_bytes))
        self.stop_at_nonfinite = stop_at_nonfinite
        self.dropped = Dropped()
        self._entries: collections.OrderedDict[_Entry, None] = collections.OrderedDict()
        self._with_values: collections.deque[_Entry] = collections.deque()
        self._with_events: collections.deque[_Entry] = collections.deque()
        self._rounds: dict[int, RoundCounter] = collections.defaultdict(RoundCounter)
        self._first_failure: _Entry | None = None
        self._first_flaw: _Entry | None = None
        self._first_nan: _Entry | None = None
        self._holders: collections.Counter[int] = collections.Counter()
        self._values = self._events = self._summaries = 0
        self._open: Run | None = None
        self._watchers: list[Callable[[Run], object]] = []
        self._lock = threading.RLock()

    @classmethod
    def of(cls, runs: Iterable[Run], dropped: Dropped | None = None) -> "RunLog":
        """Finished calls as they are, under their own rounds, and with no cap."""
        log = cls(2**62)
        log.dropped = dropped or Dropped()
        for run in runs:
            log._append(run)
        return log

    def next_round(self, run: Run) -> int:
        """The round that `add` would give this call."""
        return self._rounds[run.computation].next_round(run)

    def add(self, run: Run) -> Run:
        """Adds a finished call, and returns it with the round that it has in this log."""
        with self._lock:
            entry = self._append(self._rounds[run.computation].count(run))
            self._trim()
            watchers = list(self._watchers)
        for watcher in watchers:
            with contextlib.suppress(Exception):  # A fault in a view must not break the call.
                watcher(entry.run)
        return entry.run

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
        with self._lock:
            self.budget = Budget(_checked(max_bytes))
            self._trim()

    def _append(self, run: Run) -> _Entry:
        entry = _Entry(run, {}, 0, 0)
        self._entries[entry] = None
        self._with_values.append(entry)
        self._with_events.append(entry)
        if run.error not in (None, INTERRUPTED) and self._first_failure is None:
            self._first_failure = entry
        self._put(entry, run)
        return entry

    def _put(self, entry: _Entry, run: Run) -> None:
        """Changes what is held of a call, and the accounts with it."""
        values, holders = footprint.of_values(run.step_values), self._holders
        for key, size in entry.values.items():
            holders[key] -= 1
            if not holders[key]:
                del holders[key]
                self._values -= size
        for key, size in values.items():
            self._values += 0 if key in holders else size
            holders[key] += 1
        events, summaries = footprint.of_events(run), footprint.of_summaries(run)
        self._events += events - entry.events
        self._summaries += summaries - entry.summaries
        entry.run, entry.values, entry.events, entry.summaries = run, values, events, summaries

    def _is_evidence(self, entry: _Entry) -> bool:
        """Calls are examined oldest first, and only when they are about to lose something."""
        for other in self._with_values:
            if entry.is_examined or self._first_nan:
                break
            if not other.is_examined and nonfinite.first_flaw([other.run]):
                self._first_flaw = self._first_flaw or other
                self._first_nan = other if nonfinite.first_flaw([other.run], True) else None
            other.is_examined = True
        return entry in (self._first_failure, self._first_flaw, self._first_nan)

    def _trim(self) -> None:
        while self._values > self.budget.values and self._with_values:
            self._drop_values()
        while self._events > self.budget.events and self._with_events:
            self._drop_events()
        while self._summaries > self.budget.summaries:
            latest = next(reversed(self._entries))
            oldest = next(e for e in self._entries if e is latest or not self._is_evidence(e))
            if oldest is latest:
                break
            self._drop_run(oldest)

    def _drop_values(self) -> None:
        oldest = self._with_values[0]
        if self._is_evidence(oldest):
            self._put(oldest, evidence.with_evidence(oldest.run, self.budget.evidence))
        else:
            self._put(oldest, evidence.without_values(oldest.run))
        self._with_values.popleft()

    def _drop_events(self) -> None:
        others = [
            entry for entry in _front(self._with_events) if entry is not self._with_events[-1]
        ]
        if not others:  # The latest call alone is too much, so it keeps its start.
            latest = self._with_events.pop()
            over = -(-(self._events - self.budget.events) // footprint.EVENT_BYTES)
            self._put(latest, dataclasses.replace(latest.run, events=latest.run.events[:-over]))
            if latest.run.events:
                self._with_events.append(latest)
            return
        oldest = min(others, key=self._is_evidence)
        self._with_events.remove(oldest)
        self._put(oldest, dataclasses.replace(oldest.run, events=[]))

    def _drop_run(self, entry: _Entry) -> None:
        self.dropped.runs += 1
        self.dropped.counts.update(entry.run.counts)
        for direction, sizes in traffic.payloads(entry.run).items():
            self.dropped.payloads[direction] += int(np.nansum(sizes))
        self._put(entry, Run(""))
        self._summaries -= entry.summaries
        del self._entries[entry]
        for queue in (self._with_values, self._with_events):
            if entry in _front(queue):
                queue.remove(entry)

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return [entry.run for entry in self._entries] + ([self._open] if self._open else [])

    @property
    def held_bytes(self) -> int:
        return self._values + self._events + self._summaries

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
        return self.select(round, computation)[-1]


def _front(queue: collections.deque[_Entry]) -> list[_Entry]:
    """The oldest call that is no evidence is among these, since at most three are."""
    return list(itertools.islice(queue, 4))


def _checked(max_bytes: Any) -> int:
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, numbers.Real):
        raise TypeError(f"`max_bytes` must be a number such as 2**30, got {max_bytes!r}.")
    if not MIN_BYTES <= float(max_bytes) <= 2**62:
        raise ValueError(f"`max_bytes` must be from 2**20 (1 MiB) to 2**62, got {max_bytes!r}.")
    return int(max_bytes)  # type: ignore[call-overload]
