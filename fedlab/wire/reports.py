"""What a worker sends back beside a value: its part of the trace, and how it failed."""

import collections
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from fedlab.language.errors import (
    CardinalityError,
    ClientError,
    ClientFailure,
    ComputationError,
    RetryableError,
)
from fedlab.proto.executor_pb2 import Report
from fedlab.records.model import Event, ExecutorRecord, Printed, Run
from fedlab.wire.programs import read_line, write_line

# The fields that a record and its message have in common, apart from the clients.
_EXECUTOR_FIELDS = (
    "id",
    "kind",
    "parent",
    "process",
    "pid",
    "thread",
    "placement",
    "detail",
    "failed",
    "bytes_sent",
    "bytes_received",
)
_EVENT_FIELDS = (
    *("id", "parent", "op", "executor", "placement", "thread"),
    *("start", "end", "label", "type", "bytes", "error"),
)
# Most specific first.
_ERRORS = (
    ClientError,
    ComputationError,
    CardinalityError,
    RetryableError,
    TypeError,
    ValueError,
    IndexError,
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
    return values | {"positions": range(message.positions.start, message.positions.stop)}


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
    return executors, events


def write_printed(lines: Iterable[Printed], report: Report) -> None:
    for line in lines:
        report.printed.add(position=line.position, text=line.text, to_stdout=line.to_stdout)


def read_printed(report: Report) -> list[Printed]:
    return [
        Printed(line.position if line.HasField("position") else None, line.text, line.to_stdout)
        for line in report.printed
    ]


def write_failure(error: Exception, report: Report) -> None:
    failure = report.failure
    known = next((kind for kind in _ERRORS if isinstance(error, kind)), type(error))
    failure.kind, failure.message = known.__name__, str(error)
    if isinstance(error, ComputationError):
        failure.message, failure.step, failure.at_server = error.reason, error.step, error.at_server
        if error.source:
            failure.line.CopyFrom(write_line(error.source))
    for item in error.failures if isinstance(error, ClientError) else ():
        failure.clients[item.position] = item.message
        if item.source:
            failure.client_lines[item.position].CopyFrom(write_line(item.source))


def read_failure(
    failure: Report.Failure, label: Callable[[int], Hashable], worker: str
) -> Exception:
    """The error that the worker met, with its clients under their labels."""
    kind = next((kind for kind in _ERRORS if kind.__name__ == failure.kind), None)
    if kind is ClientError:
        lines = {at: read_line(line) for at, line in failure.client_lines.items()}
        failures = (
            ClientFailure(at, label(at), text, lines.get(at))
            for at, text in failure.clients.items()
        )
        return ClientError(failures, failure.step)
    if kind is ComputationError:
        line = read_line(failure.line) if failure.HasField("line") else None
        error = ComputationError(failure.message, failure.step, source=line)
        error.at_server = failure.at_server
        return error
    if kind is None:
        return RuntimeError(f"{failure.kind} on {worker}: {failure.message}")
    return kind(failure.message)  # type: ignore[arg-type]
