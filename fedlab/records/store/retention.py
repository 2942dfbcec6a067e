"""Decides what stays in memory, what moves to disk, and what is dropped.

Past the memory cap, the oldest calls' tensors, datasets and events move to disk. Past the disk cap,
or with no disk, they are dropped, and their summaries stay. When those fill the memory, they move
to disk too, where they outlast all tensors. At last the oldest calls go altogether.
The first call that failed and the first with a NaN stay listed, with their evidence.
"""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Callable

import numpy as np

from fedlab.records import footprint, nonfinite, traffic
from fedlab.records.budget import Budget, Dropped
from fedlab.records.captured import evidence
from fedlab.records.captured.series import Series
from fedlab.records.model import INTERRUPTED, Run
from fedlab.records.store import losses, spill
from fedlab.records.store.accounts import Accounts, Entry
from fedlab.records.store.disk import Disk
from fedlab.records.store.losses import Cause, Losses
from fedlab.records.tracefile.refusals import TraceFileError

_LARGE_BYTES = 2**20
_LATEST_LARGE = 2  # A round and its evaluation.

Queue = collections.OrderedDict[Entry, None]


class Store:
    """Its log locks it."""

    def __init__(self, budget: Budget, path: str | os.PathLike[str] | None) -> None:
        self.budget, self.dropped, self.losses = budget, Dropped(), Losses()
        self.disk = Disk(budget.disk, path, self.losses)
        self._held = Accounts()
        self._entries = Queue()
        # A call's values leave memory in three steps, and it waits for one of them at a time.
        self._with_tensors, self._with_datasets, self._with_functions = Queue(), Queue(), Queue()
        self._with_events, self._large = Queue(), Queue()
        self._with_series, self._with_moved_series = Queue(), Queue()
        self._moved_bytes = 0
        self._on_disk: set[Entry] = set()
        self._unrecorded: collections.deque[Entry] = collections.deque()
        self._unexamined = Queue()
        self._first_failure: Entry | None = None
        self._first_flaw: Entry | None = None
        self._first_nan: Entry | None = None

    @property
    def runs(self) -> list[Run]:
        return [entry.whole for entry in self._entries]

    @property
    def held_bytes(self) -> int:
        return self._held.values + self._held.events + self._held.summaries

    def append(self, run: Run) -> Entry:
        entry = Entry(run, run)
        self._with_series[entry] = None
        for queue in (self._entries, self._with_tensors, self._with_events, self._unexamined):
            queue[entry] = None
        if run.error not in (None, INTERRUPTED) and self._first_failure is None:
            self._first_failure = entry
        self._held.put(entry, run)
        return entry

    def add(self, run: Run) -> Run:
        entry = self.append(run)
        if evidence.has_dropped_values(run):
            self.losses.note("too large", run, losses.MEMORY)
        if len(run.events) >= self.budget.events_of_one_call and run.dropped_events:
            self.losses.note("too many", run, losses.MEMORY)
        if self.disk.recording:
            self._unrecorded.append(entry)
            self._record()
        may_be_large = self.disk.takes_more and sum(entry.values.values()) > _LARGE_BYTES
        if may_be_large and footprint.of_tensors(run) > _LARGE_BYTES:
            self._large[entry] = None
        self._trim()
        return entry.whole

    def set_budget(self, budget: Budget) -> None:
        self.budget, self.disk.cap = budget, budget.disk
        self.losses.forget()
        self._trim()

    def close(self) -> None:
        self._record()
        self.disk.close()
        for entry in self._with_tensors:  # So that a short trace does not keep its file open.
            entry.recorded = []

    def _record(self) -> None:
        """A call whose writing was interrupted is written with the next one, or at the end."""
        while self._unrecorded:
            entry = self._unrecorded[0]
            entry.recorded = self.disk.record(entry.run, self.budget.evidence)
            self._unrecorded.popleft()

    def _trim(self) -> None:
        held, budget = self._held, self.budget
        held.count_abandoned_data()
        # Writing takes less time than filling new memory does, so large calls do not wait.
        while len(self._large) > _LATEST_LARGE and held.values > budget.values_before_disk:
            oldest, _ = self._large.popitem(last=False)
            self._move_tensors(oldest)
        while held.events > budget.events and self._with_events:
            self._free_events()
        if self._on_disk or self._with_moved_series:
            self._make_room(self.disk.cap, losses.DISK)
        while self.disk.used > self.disk.cap and self._with_moved_series:  # The cap was lowered.
            self._drop_run(next(iter(self._with_moved_series)), losses.DISK)
        while held.values > budget.values_beside(held.summaries) and self._free_values():
            pass
        while held.summaries > budget.summaries_beside(held.values):
            if self._move_series():
                continue
            latest = next(reversed(self._entries))
            oldest = next(e for e in self._entries if e is latest or not self._is_evidence(e))
            if oldest is latest:
                break
            self._drop_run(oldest, losses.MEMORY)

    def _is_evidence(self, entry: Entry) -> bool:
        """Calls are examined oldest first, and only when they are about to lose something."""
        while entry in self._unexamined and not self._first_nan:
            other, _ = self._unexamined.popitem(last=False)
            with contextlib.suppress(TraceFileError):
                if nonfinite.first_flaw([other.run]):
                    self._first_flaw = self._first_flaw or other
                    self._first_nan = other if nonfinite.first_flaw([other.run], True) else None
        return entry in (self._first_failure, self._first_flaw, self._first_nan)

    def _free_values(self) -> bool:
        """False if there is nothing left to free. What would be lost for good comes last."""
        tensors, can_wait = self._with_tensors, self._with_datasets or self._with_functions
        if len(tensors) > 1 or (tensors and (self.disk.takes_more or not can_wait)):
            oldest = next(iter(tensors))
            if cause := self._move_tensors(oldest):
                self._drop_values(oldest, cause)
        elif self._with_datasets:
            self._move_datasets(next(iter(self._with_datasets)))
        elif self._with_functions:
            self._drop_functions(self._with_functions.popitem(last=False)[0])
        else:
            return False
        return True

    def _move(self, size: int, write: Callable[[], None]) -> Cause | None:
        """Makes room on disk, and writes. If that cannot be done, it says why."""
        disk = self.disk
        if not disk.takes_more:
            return disk.failure or losses.NO_DISK
        try:
            limit, cause = disk.room_for_spill()
            if disk.recorded + size > limit or not self._make_room(limit - size, cause):
                return cause
            write()
        except OSError as error:
            disk.failure = f"because a temporary file failed ({error.strerror})", losses.FULL[1]
        return disk.failure

    def _move_tensors(self, entry: Entry) -> Cause | None:
        def write() -> None:
            self._put_values(entry, self.disk.spill.tensors(entry.run, self.disk.can_share))
            self._leave(entry, self._with_tensors, self._large)
            self._with_datasets[entry] = None

        if entry.recorded:  # They are in the user's file already.
            write()
            return None
        return self._move(footprint.of_tensors(entry.run), write)

    def _move_datasets(self, entry: Entry) -> None:
        def release(with_copies: bool = True) -> None:
            run, is_whole = self.disk.spill.datasets(entry.run, with_copies)
            if not is_whole:
                self.losses.note("datasets", run, losses.MEMORY)
            self._put_values(entry, run)

        del self._with_datasets[entry]
        self._with_functions[entry] = None
        if self._move(self.disk.spill.uncopied_bytes(entry.run), release):
            release(with_copies=False)

    def _move_series(self) -> bool:
        """Of the oldest call that has them. They may take half of the disk cap."""
        has_room = self.disk.takes_more and self._moved_bytes < self.disk.cap // 2
        if len(self._with_series) < 2 or not has_room:  # The latest call stays as it is.
            return False
        entry = next(iter(self._with_series))

        def write() -> None:
            if entry.run.summary:
                entry.run.summary.settle()
            rest, entry.moved = self.disk.spill.series(entry.run)
            self._put_values(entry, rest)
            self.disk.use([entry.moved.archive])
            self._moved_bytes += entry.moved.size
            self._with_moved_series[entry] = None

        if not self._is_evidence(entry):
            if entry in self._with_tensors and (cause := self._move_tensors(entry)):
                self._drop_values(entry, cause)
            if self._move(entry.summaries, write):
                return False
        del self._with_series[entry]
        return True

    def _put_values(self, entry: Entry, run: Run) -> None:
        if run.summary:
            run.summary.settle()
        self._held.put(entry, run)
        self.disk.release(entry.value_files)
        files = spill.archives_of(run).union(entry.moved.tensor_files if entry.moved else ())
        entry.value_files, entry.recorded = self.disk.use(files), []
        self._note_files(entry)

    def _note_files(self, entry: Entry) -> None:
        has_files = entry.value_files or entry.event_files
        (self._on_disk.add if has_files else self._on_disk.discard)(entry)

    def _make_room(self, limit: int, cause: Cause) -> bool:
        """Drops what the oldest calls have in temporary files."""
        if self.disk.used > limit:
            for entry in [entry for entry in self._entries if entry in self._on_disk]:
                if entry.value_files:
                    self._drop_values(entry, cause)
                if entry.event_files:
                    self._drop_events(entry, cause)
                if self.disk.used <= limit:
                    break
        return self.disk.used <= limit

    def _drop_values(self, entry: Entry, cause: Cause) -> None:
        had_values = entry.values or entry.value_files
        run, entry.moved = None, entry.moved and entry.moved.without_tensors()
        if self._is_evidence(entry):
            with contextlib.suppress(TraceFileError):  # Another program has changed the file.
                run = evidence.with_evidence(spill.in_memory(entry.run), self.budget.evidence)
        self._put_values(entry, run or evidence.without_values(entry.run))
        self._leave(
            entry, self._with_tensors, self._large, self._with_datasets, self._with_functions
        )
        if had_values:
            self.losses.note("values", entry.run, cause)

    def _drop_functions(self, entry: Entry) -> None:
        """With the last records of its datasets. Its tensors are on disk, and stay."""
        is_small = sum(entry.values.values()) <= self.budget.evidence
        if entry.values and not (is_small and self._is_evidence(entry)):
            self._put_values(entry, evidence.without_values(entry.run, _without_datasets))
            self.losses.note("functions", entry.run, losses.MEMORY)

    def _free_events(self) -> None:
        def write() -> None:
            run, archive = self.disk.spill.events(oldest.run)
            self._held.put(oldest, run)
            oldest.event_files = self.disk.use([archive])
            self._note_files(oldest)
            del self._with_events[oldest]

        oldest = next(iter(self._with_events))
        if not oldest.events:
            del self._with_events[oldest]
        elif cause := self._move(oldest.events // 4, write):
            self._drop_events_in_memory(cause)

    def _drop_events_in_memory(self, cause: Cause) -> None:
        latest = next(reversed(self._with_events))
        # The oldest call that is no evidence is among the first four, since at most three are.
        others = [entry for entry in itertools.islice(self._with_events, 4) if entry is not latest]
        if others:
            self._drop_events(min(others, key=self._is_evidence), cause)
        else:  # The latest call alone is too much, so it keeps its start.
            over = -(-(self._held.events - self.budget.events) // footprint.EVENT_BYTES)
            self._held.put(
                latest, dataclasses.replace(latest.run, events=latest.run.events[:-over])
            )
            self.losses.note("too many", latest.run, cause)

    def _drop_events(self, entry: Entry, cause: Cause) -> None:
        if entry.run.events:
            self.losses.note("events", entry.run, cause)
        self._held.put(entry, dataclasses.replace(entry.run, events=[]))
        self.disk.release(entry.event_files)
        entry.event_files = set()
        self._note_files(entry)
        self._leave(entry, self._with_events)

    def _drop_run(self, entry: Entry, cause: Cause) -> None:
        self.losses.note("call", entry.run, cause)
        self.dropped.runs += 1
        self.dropped.counts.update(entry.run.counts)
        for direction, sizes in traffic.payloads(entry.whole).items():
            self.dropped.payloads[direction] += int(np.nansum(sizes))
        self._held.put(entry, None)
        self.disk.release(entry.value_files)
        self.disk.release(entry.event_files)
        if entry.moved:
            self.disk.release({entry.moved.archive})
            self._moved_bytes -= entry.moved.size
        self._on_disk.discard(entry)
        self._leave(entry, self._with_series, self._with_moved_series)
        self._leave(entry, self._entries, self._with_events, self._unexamined, self._large)
        self._leave(entry, self._with_tensors, self._with_datasets, self._with_functions)

    @staticmethod
    def _leave(entry: Entry, *queues: Queue) -> None:
        for queue in queues:
            queue.pop(entry, None)


def _without_datasets(series: Series) -> Series:
    return series.reduced() if series.has_datasets else series
