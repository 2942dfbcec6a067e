"""Fills in the `Run` of one call, from whichever threads work on it."""

import asyncio
import bisect
import collections
import dataclasses
import itertools
import math
import operator
import os
import sys
import threading
import time
from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

from fedlab.kernel.call_state import Site
from fedlab.language.errors import ClientError, ComputationError, count_of
from fedlab.language.programs.naming import Namer
from fedlab.language.programs.steps import Op, StepSummary, base_name
from fedlab.language.source import SourceLine
from fedlab.language.types import Type
from fedlab.records.budget import Budget
from fedlab.records.captured.series import Series
from fedlab.records.model import DRIVER, INTERRUPTED, Event, ExecutorRecord, Run, Step
from fedlab.tracing import sizes

_EPOCH = time.time() - time.perf_counter()
_ids = itertools.count(1)  # Shared by all calls, so that ids are unique in any trace.


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.name = threading.current_thread().name


_this_thread = _ThisThread()


def now() -> float:
    """Seconds since the epoch, on a clock that never goes back."""
    return _EPOCH + time.perf_counter()


def describe_error(error: BaseException) -> str:
    if isinstance(error, asyncio.CancelledError | KeyboardInterrupt):
        return INTERRUPTED
    return f"{type(error).__name__}: {error}"


class Traceable(Protocol):
    trace_id: str

    def describe(self) -> str: ...


class Recorder:
    """It keeps values only if it is given a budget."""

    def __init__(
        self, run: Run, budget: Budget | None = None, stops_at_nonfinite: bool | str = False
    ) -> None:
        self.run = run
        self.captures = budget is not None
        self.budget = budget or Budget()
        self.stops_at_nonfinite = stops_at_nonfinite
        self._max_events = self.budget.events_of_one_call
        self.begin_attempt()
        self._measured: tuple[object, object, tuple[str, int]] = None, None, ("", 0)
        self._labels: dict[range, tuple[Hashable, ...]] = {}
        self._lock, self._pid = threading.Lock(), os.getpid()

    def hold(self, series: Iterable[Series]) -> None:
        """Takes their bytes off the room. Steps share series, and series share datasets."""
        for one in series:
            if one.is_numbers or id(one) in self._counted:
                continue
            if one.stack_bytes:
                self._counted.add(id(one))
                self.room -= one.stack_bytes
            elif holdings := one.holdings():
                self._counted.add(id(one))
                self.room -= sum(map(holdings.__getitem__, holdings.keys() - self._held))
                self._held.update(holdings)

    def begin_attempt(self) -> None:
        """The steps of a call that is tried again keep their names, and have the room again."""
        self._namer, self.run.step_values = Namer(), {}
        self._held: set[int] = set()
        self._counted: set[int] = set()
        self.room = self.budget.values_of_one_call
        self.room_for_evidence = self.budget.evidence
        self.is_short_of_room = False
        self.first_flawed_step = {False: math.inf, True: math.inf}  # By `only_nan`.

    def begin_event(
        self, op: Op, executor: Traceable, site: Site, parent: Event | None, step: Step | None
    ) -> Event:
        """This is most of what tracing costs, so it makes few calls."""
        thread, serves, run = _this_thread.name, site.serves, self.run
        with self._lock:
            record = run.executors.get(executor.trace_id) or self._meet(executor, site, parent)
            record.counts[op] = record.counts.get(op, 0) + 1
            if op == "create_call":  # A leaf's other operations do not leave the caller's thread.
                record.thread = thread
            start = _EPOCH + time.perf_counter()
            event = Event(
                next(_ids),
                parent.id if parent else None,
                op,
                record.id,
                step.id if step else None,
                site.placement,
                (self._labels.get(serves) or self._labels_of(serves, site)) if serves else (),
                serves,
                thread,
                start,
                start,
                step.source if step else run.source,
            )
            if len(run.events) < self._max_events:
                run.events.append(event)
        return event

    def measure(self, value: object, type_spec: Type) -> tuple[str, int]:
        """Its type as text, and its bytes. It passes unchanged through several executors."""
        last, last_type, found = self._measured
        if last is not value or last_type is not type_spec:
            found = str(type_spec), sizes.payload(value)
            self._measured = value, type_spec, found
        return found

    def _meet(self, executor: Traceable, site: Site, parent: Event | None) -> ExecutorRecord:
        record = self.run.executors[executor.trace_id] = ExecutorRecord(
            executor.trace_id,
            type(executor).__name__,
            parent.executor if parent else None,
            DRIVER,
            self._pid,
            _this_thread.name,
            site.placement,
            site.holds,
            executor.describe(),
            dict.__new__(collections.Counter),  # Its `__init__` takes longer than all the rest.
        )
        return record

    def _keep(self, events: Sequence[Event]) -> None:
        # A parent starts before its children, so no event that is kept has lost its parent.
        self.run.events.extend(events[: max(0, self._max_events - len(self.run.events))])

    def _labels_of(self, positions: range, site: Site) -> tuple[Hashable, ...]:
        if positions not in self._labels:
            labels = site.labels
            self._labels[positions] = tuple(
                positions if labels is None else labels[positions.start : positions.stop]
            )
        return self._labels[positions]

    def count_bytes(self, event: Event, sent: int, received: int) -> None:
        with self._lock:
            record = self.run.executors[event.executor]
            record.bytes_sent += sent
            record.bytes_received += received

    def fail_event(self, event: Event, error: BaseException) -> None:
        event.error = describe_error(error)
        if isinstance(error, ClientError):  # The step names the clients: a worker has no labels.
            event.error = f"ClientError on {count_of(len(error.clients), 'client')}: {error.reason}"
        self.run.executors[event.executor].failed = True

    def begin_step(
        self, summary: StepSummary, source: SourceLine | None, parent: int | None
    ) -> Step:
        name = base_name(summary)
        start = now()
        with self._lock:
            if summary.kind not in ("argument", "result"):
                is_lambda = name == "lambda"
                name = self._namer.numbered("lambda_") if is_lambda else self._namer.unique(name)
            step = Step.begun(next(_ids), name, summary, source, parent, start)
            self.run.steps.append(step)
        return step

    def fail_step(self, step: Step, error: BaseException) -> None:
        step.error = describe_error(error)
        if isinstance(error, ComputationError):
            step.error_source = error.source
        if isinstance(error, ClientError):
            step.failures = error.failures

    def adopt(
        self,
        executors: Iterable[ExecutorRecord],
        events: Sequence[Event],
        *,
        cause: Event,
        site: Site,
        process: str,
        during: tuple[float, float],
        offset: float,
    ) -> None:
        """Joins what another process recorded for `cause`, `during` its request.

        Adding `offset` to a time on that process's clock gives the time on this one's.
        """

        def local_id(executor: str | None) -> str:
            return cause.executor if executor is None else f"{cause.executor}/{executor}"

        def local_time(theirs: float) -> float:
            return min(max(theirs + offset, sent), received)

        sent, received = during
        with self._lock:
            for record in executors:
                known = self.run.executors.get(local_id(record.id))
                if known:
                    known.counts.update(record.counts)
                    if record.counts["create_call"]:
                        known.thread = record.thread
                    known.failed |= record.failed
                    known.bytes_sent += record.bytes_sent
                    known.bytes_received += record.bytes_received
                    continue
                self.run.executors[local_id(record.id)] = dataclasses.replace(
                    record,
                    id=local_id(record.id),
                    parent=local_id(record.parent),
                    process=process if record.process == DRIVER else f"{process}/{record.process}",
                )
            new_ids: dict[int | None, int] = {None: cause.id}
            for event in events:
                new_ids[event.id] = next(_ids)
                event.id, event.parent = new_ids[event.id], new_ids.get(event.parent, cause.id)
                event.executor = sys.intern(local_id(event.executor))
                event.step, event.source = cause.step, cause.source
                event.clients = self._labels_of(event.positions, site)
                event.start, event.end = local_time(event.start), local_time(event.end)
            self._keep(events)
            self._extend(cause, received)

    def _extend(self, event: Event | None, end: float) -> None:
        """A pipelined operation returns before its reply is in, but lasts until then."""
        kept = self.run.events  # In the order of their ids.
        while event and event.start < event.end < end:  # One that is still open has no length.
            event.end = end
            at = bisect.bisect_left(kept, event.parent or 0, key=lambda other: other.id)
            event = kept[at] if at < len(kept) and kept[at].id == event.parent else None

    def finish(self) -> Run:
        """After an error, a copy that work left over from an interrupt can add nothing to."""
        with self._lock:
            if self.run.spans and not self.run.error:
                self.run.end = now()
                self.run.events.sort(key=operator.attrgetter("start"))
                return self.run
            return dataclasses.replace(
                self.run,
                end=now(),
                steps=list(self.run.steps),
                step_values=dict(self.run.step_values),
                events=sorted(self.run.events, key=lambda event: event.start),
                executors={
                    key: dataclasses.replace(record, counts=record.counts.copy())
                    for key, record in self.run.executors.items()
                },
            )
