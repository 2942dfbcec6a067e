"""What a worker sends back beside a value: its part of the trace, and what was printed."""

import collections
import sys
from collections.abc import Iterable
from typing import Any

from fedlab.proto.executor_pb2 import Report
from fedlab.records.model import OPS, Event, ExecutorRecord, Printed, Run
from fedlab.wire.limits import MAX_CLIENTS

# A record and its message have the same fields. Only these two need converting.
_EXECUTOR_FIELDS, _EVENT_FIELDS = (
    tuple(name for name in kind.DESCRIPTOR.fields_by_name if name not in ("positions", "counts"))
    for kind in (Report.Executor, Report.Event)
)


def _write(record: Event | ExecutorRecord, names: tuple[str, ...]) -> dict[str, Any]:
    positions = Report.Clients(start=record.positions.start, stop=record.positions.stop)
    return {name: getattr(record, name) for name in names} | {"positions": positions}


def _shared(value: Any) -> Any:
    """Thousands of events have the same few texts, which should take their room once."""
    return sys.intern(value) if isinstance(value, str) else value


def _read(message: Any, names: tuple[str, ...]) -> dict[str, Any]:
    fields = message.DESCRIPTOR.fields_by_name
    values = {
        name: _shared(getattr(message, name))
        if not fields[name].has_presence or message.HasField(name)
        else None
        for name in names
    }
    start, stop = message.positions.start, message.positions.stop
    if not 0 <= start <= stop <= start + MAX_CLIENTS:
        raise ValueError(f"Invalid range of clients: from {start} to {stop}.")
    return values | {"positions": range(start, stop)}


def write_records(run: Run, report: Report) -> None:
    for executor in run.executors.values():
        report.executor.add(counts=executor.counts, **_write(executor, _EXECUTOR_FIELDS))
    for event in run.events:
        report.event.add(**_write(event, _EVENT_FIELDS))


def read_records(report: Report) -> tuple[list[ExecutorRecord], list[Event]]:
    executors = [
        ExecutorRecord(counts=collections.Counter(dict(m.counts)), **_read(m, _EXECUTOR_FIELDS))  # type: ignore[arg-type]
        for m in report.executor
    ]
    events = [
        Event(step=None, clients=(), source=None, **_read(m, _EVENT_FIELDS)) for m in report.event
    ]
    known = {executor.id for executor in executors}
    for event in events:
        if event.op not in OPS or event.executor not in known or not event.start <= event.end:
            raise ValueError(f"This event is malformed: {event}")
    return executors, events


def write_printed(lines: Iterable[Printed], report: Report) -> None:
    for line in lines:
        report.printed.add(position=line.position, text=line.text, to_stdout=line.to_stdout)


def read_printed(report: Report) -> list[Printed]:
    return [
        Printed(line.position if line.HasField("position") else None, line.text, line.to_stdout)
        for line in report.printed
    ]
