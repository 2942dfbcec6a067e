"""What one executor of a worker did, as runs in the worker's own log."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator

from fedlab.records.log import RunLog
from fedlab.records.model import DRIVER, Run, Span

_PROCESS = "worker"


class WorkerLog:
    """A worker sees operations and no calls, so a run is all that led up to a `compute`."""

    def __init__(self, log: RunLog, number: int) -> None:
        self._log, self._number = log, number
        self._run: Run | None = None
        self._serving = 0
        self._is_ending = self._is_closed = False
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Goes around a request. Those that are cut off together end one run between them."""
        with self._lock:
            self._serving += 1
        try:
            yield
        except BaseException:
            self._is_ending = True
            raise
        finally:
            with self._lock:
                self._serving -= 1
            self._end_if_due()

    def close(self) -> None:
        """The last run ends when the requests that were stopped have added their part."""
        self._is_closed = True
        self._end_if_due()

    def _end_if_due(self) -> None:
        with self._lock:
            is_due = not self._serving and (self._is_ending or self._is_closed)
        if is_due:
            self.end_run()

    def add(self, part: Run, clients: range, error: str | None) -> None:
        """`part` is the record of one request."""
        with self._lock:
            if self._run is None:
                name = f"session {self._number}"
                self._run = Run(name, computation=self._number, context=_PROCESS, start=part.start)
            run = self._run
            run.clients, run.clients_from = range(clients.stop), "the driver"
            run.start, run.end = min(run.start, part.start), max(run.end, part.end)
            run.error = run.error or error
            run.events += part.events
            for record in part.executors.values():
                if known := run.executors.get(record.id):
                    record.counts.update(known.counts)
                    record.failed |= known.failed
                    record.bytes_sent += known.bytes_sent
                    record.bytes_received += known.bytes_received
                process = _PROCESS if record.process == DRIVER else record.process
                parent = known.parent if known else record.parent
                run.executors[record.id] = dataclasses.replace(
                    record, process=process, parent=parent
                )
            is_full = len(run.events) >= self._log.budget.events_of_one_call
        if is_full:
            self.end_run()

    def end_run(self) -> None:
        with self._lock:
            run, self._run, self._is_ending = self._run, None, False
        if run and run.executors:
            run.events.sort(key=lambda event: event.start)
            run.spans.append(Span("invoke", run.start, run.end, run.error))
            self._log.add(run)
