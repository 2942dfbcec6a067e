"""An error in a worker, as the same error in its driver."""

import re
from collections.abc import Callable, Hashable

from fedlab.language.errors import (
    CardinalityError,
    ClientError,
    ClientFailure,
    ComputationError,
    RetryableError,
    WorkerError,
)
from fedlab.proto.executor_pb2 import Report
from fedlab.wire.graphs import read_line, write_line

# Most specific first.
_ERRORS = (
    ClientError,
    ComputationError,
    CardinalityError,
    RetryableError,
    WorkerError,
    TypeError,
    ValueError,
    IndexError,
)
# How `_rebuilt` begins a message. An aggregator takes it apart again, so that its driver can write
# "On aggregator 0/worker 1: ..." in place of "On aggregator 0: On worker 1: ...".
_FROM_WORKER = re.compile(r"(?:On|(\w+) on) ((?:worker|aggregator) \d+.*?): (.*)", re.S)
_NAMED_CLIENTS = re.compile(r"(?:(?<=^It was for client )|(?<=^It was for clients ))\d+(?:, \d+)*")


def write_failure(error: BaseException, failure: Report.Failure) -> None:
    known = next((kind for kind in _ERRORS if isinstance(error, kind)), type(error))
    failure.kind, failure.message = known.__name__, _text(error)
    if relayed := _FROM_WORKER.fullmatch(failure.message):
        kind, failure.worker, failure.message = relayed.groups()
        failure.kind = kind or failure.kind
    failure.note.extend(map(_text, getattr(error, "__notes__", ())))
    if isinstance(error, ComputationError):
        failure.message, failure.step, failure.at_server = error.reason, error.step, error.at_server
        if error.source:
            failure.line.CopyFrom(write_line(error.source))
    for item in error.failures if isinstance(error, ClientError) else ():
        failure.clients[item.position] = item.message
        if item.source:
            failure.client_lines[item.position].CopyFrom(write_line(item.source))


def _text(anything: object) -> str:
    """Protobuf refuses the surrogates that a file's name may hold."""
    return str(anything).encode(errors="backslashreplace").decode()


def read_failure(
    failure: Report.Failure, label: Callable[[int], Hashable], worker: str
) -> Exception:
    """The error that the worker met, with its clients under their labels."""
    where = f"{worker}/{failure.worker}" if failure.worker else worker
    error = _rebuilt(failure, label, where)

    def labelled(positions: re.Match[str]) -> str:
        return ", ".join(repr(label(int(at))) for at in positions[0].split(", "))

    for note in failure.note:
        error.add_note(_NAMED_CLIENTS.sub(labelled, note))
    return error


def _rebuilt(failure: Report.Failure, label: Callable[[int], Hashable], where: str) -> Exception:
    """A failure of the user's code reads as it does in every context. Others name the worker."""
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
        return RuntimeError(f"{failure.kind} on {where}: {failure.message}")
    return kind(f"On {where}: {failure.message}")  # type: ignore[arg-type]
