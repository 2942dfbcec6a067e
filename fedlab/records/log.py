"""A bounded list of calls that numbers their rounds and keeps exact totals."""

import collections
import dataclasses
import threading

from fedlab.language.errors import count_of
from fedlab.records.model import Op, Run

MAX_EVENTS = 200_000
MAX_SUMMARIES = 200_000


def _event_weight(run: Run) -> int:
    # Events list their clients, and eight labels take about the room of one record.
    return len(run.events) + len(run.clients) // 8 if run.events else 0


def _summary_weight(run: Run) -> int:
    labels = 0 if isinstance(run.clients, range) else len(run.clients) // 8
    return 1 + len(run.steps) + len(run.executors) + labels


class RunLog:
    """Past `max_events` the oldest calls lose their events, and past `max_summaries` the rest.

    A summary is the record of a call, a step or an executor. The latest call, and the first that
    failed, keep everything.
    """

    def __init__(self, max_events: int = MAX_EVENTS, max_summaries: int = MAX_SUMMARIES) -> None:
        self.max_events = max_events
        self.max_summaries = max_summaries
        self.dropped_runs = 0
        self._runs: list[Run] = []
        self._rounds: collections.Counter[int] = collections.Counter()
        self._counts: collections.Counter[Op] = collections.Counter()
        self._first_failure: Run | None = None
        self._held_events = 0
        self._held_summaries = 0
        self._trimmed = 0  # The runs before this index have no events left to drop.
        self._open: Run | None = None
        self._lock = threading.Lock()

    def add(self, run: Run) -> Run:
        """Adds a finished call, and returns it with the round that it has in this log."""
        with self._lock:
            self._rounds[run.computation] += 1
            # Several logs may hold one call, so none of them changes it.
            run = dataclasses.replace(run, round=self._rounds[run.computation])
            if run.error and self._first_failure is None:
                self._first_failure = run
            self._runs.append(run)
            self._counts.update(run.counts)
            self._held_events += _event_weight(run)
            self._held_summaries += _summary_weight(run)
            self._trim()
            return run

    def show(self, run: Run | None) -> None:
        """Lists a run as it is and last, even while it grows. It counts towards no cap."""
        self._open = run

    def _trim(self) -> None:
        while self._held_events > self.max_events and self._trimmed < len(self._runs) - 1:
            oldest = self._runs[self._trimmed]
            if oldest is not self._first_failure:
                self._held_events -= _event_weight(oldest)
                self._runs[self._trimmed] = dataclasses.replace(oldest, events=[])
            self._trimmed += 1
        while self._held_summaries > self.max_summaries:
            index = 1 if self._runs[0] is self._first_failure else 0
            if index >= len(self._runs) - 1:
                break
            oldest = self._runs.pop(index)
            self._held_events -= _event_weight(oldest)
            self._held_summaries -= _summary_weight(oldest)
            self._trimmed -= self._trimmed > index
            self.dropped_runs += 1

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return [*self._runs, self._open] if self._open else list(self._runs)

    @property
    def counts(self) -> collections.Counter[Op]:
        """How often each operation ran, in dropped calls too."""
        with self._lock:
            return self._counts + self._open.counts if self._open else self._counts.copy()

    @property
    def dropped_events(self) -> int:
        return self.counts.total() - sum(len(run.events) for run in self.runs)

    def find(self, round: int | None = None, computation: str | None = None) -> Run:
        """The latest call that has this round and is of the computation with this name."""
        runs = self.runs
        if not runs:
            raise ValueError("This trace is empty: no computation was called while it recorded.")
        if computation is not None:
            names = ", ".join(dict.fromkeys(run.name for run in runs))
            runs = [run for run in runs if run.name == computation]
            if not runs:
                raise ValueError(f"This trace has no call of {computation!r}, only of {names}.")
        for run in reversed(runs):
            if round is None or run.round == round:
                return run
        rounds = [run.round for run in runs]
        dropped = f" It dropped its oldest {count_of(self.dropped_runs, 'call')}."
        raise ValueError(
            f"This trace has no round {round!r}: it has rounds {min(rounds)} to {max(rounds)}."
            + (dropped if self.dropped_runs else "")
        )
