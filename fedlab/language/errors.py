"""The errors that fedlab names, and the hiding of library frames from tracebacks."""

import contextlib
import dataclasses
import dis
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import TracebackType
from typing import Any

from fedlab.language import source
from fedlab.language.source import SourceLine

FULL_TRACEBACKS = "FEDLAB_FULL_TRACEBACKS"


class CardinalityError(ValueError):
    """The arguments of a call disagree on who the clients are, or on how many there are.

    Example:
        >>> import fedlab as fl
        >>> floats = fl.type_at_clients(float)
        >>> mean = fl.federated_computation(lambda x, w: fl.federated_mean(x, w), floats, floats)
        >>> try:
        ...     mean([1.0, 2.0, 3.0], [1.0, 1.0])
        ... except fl.CardinalityError as error:
        ...     print(error)
        The argument 'x' has 3 clients, but the argument 'w' has 2. ...
    """


class WorkerError(RuntimeError):
    """A worker process did not start, or no worker could be reached in time."""


class RetryableError(RuntimeError):
    """A worker was lost or restarted. The context catches this, and runs the call again."""


class ComputationError(RuntimeError):
    """A computation failed while it ran. If it failed on clients, this is a `ClientError`.

    Args:
        reason: What went wrong.
        step: The name of the step that failed.
        where: The line of the federated computation that called the step.
        source: The line of TensorFlow code that failed.

    Example:
        >>> import fedlab as fl
        >>> divide = fl.tf_computation(lambda a, b: a // b, int, int)
        >>> try:
        ...     divide(1, 0)
        ... except fl.ComputationError as error:
        ...     print(error.reason)
        Integer division by zero...
    """

    def __init__(
        self,
        reason: str,
        step: str = "",
        where: SourceLine | None = None,
        source: SourceLine | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.step = step
        self.where = where
        self.source = source
        self.at_server = False

    def __str__(self) -> str:
        called = f"\nIt was called at {self.where.quote()}" if self.where else ""
        return f"{self.step or 'A step'} failed{self._explain()}{called}"

    def _explain(self) -> str:
        return f"{' at the server' if self.at_server else ''}: {self.reason}{_at(self.source)}"


def _at(line: SourceLine | None, indent: str = "") -> str:
    return f"\n{indent}It failed at {line.quote()}" if line else ""


@dataclasses.dataclass(frozen=True)
class ClientFailure:
    """Why one client failed, and at which line. `position` is its place in the call."""

    position: int
    client: Hashable
    message: str
    source: SourceLine | None = None


class ClientError(ComputationError):
    """A computation failed on one or more clients.

    Args:
        failures: One record for each client that failed, with its label in `.client`, the
            `.message`, and the line that failed in `.source`.
        step: The name of the step that failed.

    Attributes:
        clients: The labels of all the clients that failed, in order.

    Example:
        >>> import fedlab as fl
        >>> share = fl.tf_computation(lambda n: 12 // n, int)
        >>> @fl.federated_computation(fl.type_at_clients(int))
        ... def shares(counts):
        ...     return fl.federated_map(share, counts)
        >>> try:
        ...     shares({"ann": 3, "bo": 0})
        ... except fl.ClientError as error:
        ...     print(error.clients)
        ['bo']
    """

    def __init__(self, failures: Iterable[ClientFailure], step: str = "") -> None:
        self.failures = tuple(sorted(failures, key=lambda failure: failure.position))
        self.clients = [failure.client for failure in self.failures]
        super().__init__(self.failures[0].message, step, source=self.failures[0].source)
        self.args = (self.failures, step)

    def _explain(self) -> str:
        groups: dict[tuple[str, SourceLine | None], list[Hashable]] = {}
        for failure in self.failures:
            groups.setdefault((failure.message, failure.source), []).append(failure.client)
        if len(groups) == 1:
            return f" on {name_clients(self.clients)}: {self.reason}{_at(self.source)}"
        one_line = len({line for _, line in groups}) == 1
        text = f" on {name_clients(self.clients)}."
        for (message, line), clients in list(groups.items())[:3]:
            text += (
                f"\n  {name_clients(clients)}: {message}{_at(None if one_line else line, ' ' * 4)}"
            )
        if len(groups) > 3:
            text += f"\n  ... and {count_of(len(groups) - 3, 'more message')} in `.failures`"
        return text + _at(self.source if one_line else None)


class NonFiniteError(ArithmeticError):
    """A step produced a NaN or an infinity, in a trace that was asked to stop there.

    Args:
        finding: Says in which step, and on which client.

    Example:
        >>> import fedlab as fl
        >>> invert = fl.tf_computation(lambda x: 1 / x, float)
        >>> @fl.federated_computation(fl.type_at_clients(float))
        ... def inverses(values):
        ...     return fl.federated_map(invert, values)
        >>> try:
        ...     with fl.trace(stop_at_nonfinite=True):
        ...         inverses({"ann": 2.0, "bo": 0.0})
        ... except fl.NonFiniteError as error:
        ...     print(error.finding.client)
        bo
    """

    def __init__(self, finding: object) -> None:
        super().__init__(finding)
        self.finding: Any = finding


class MissingValueError(LookupError):
    """A trace does not hold the value that was asked for. The message says why."""


def name_clients(labels: Sequence[Hashable], most: int = 8) -> str:
    """`client 'bo'`, or `clients 1, 4, 7`, cut short after `most`."""
    shown = ", ".join(map(repr, labels[:most]))
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return f"client{'' if len(labels) == 1 else 's'} {shown}{rest}"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class short_tracebacks(contextlib.ContextDecorator):
    """Drops library frames from an error that passes, at the boundary to the user's code."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        wanted = error is not None and os.environ.get(FULL_TRACEBACKS, "0") in ("", "0")
        if wanted and not source.is_below("autograph"):  # AutoGraph has yet to read the frames.
            for link in _chain(error):
                if not _is_our_bug(link):
                    link.__traceback__ = _user_frames(link.__traceback__) or (
                        _raising_frame(traceback) if link is error else None
                    )


def _raising_frame(traceback: TracebackType) -> TracebackType | None:
    """Kept if fedlab is the caller, so that an outer boundary sees that the error was meant."""
    caller = traceback.tb_frame.f_back
    if not (caller and caller.f_code.co_filename.startswith(source.PACKAGE)):
        return None
    while traceback.tb_next:
        traceback = traceback.tb_next
    return traceback


def _is_our_bug(error: BaseException) -> bool:
    """An error from fedlab's code that no `raise` made keeps its frames, for the bug report."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not isinstance(error, Exception):
        return False
    code = last.tb_frame.f_code
    deliberate = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return code.co_filename.startswith(source.PACKAGE) and not deliberate


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _user_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback:
        if not source.is_library(traceback.tb_frame.f_code.co_filename):
            kept.append(traceback)
        traceback = traceback.tb_next
    rebuilt = None
    for entry in reversed(kept):
        rebuilt = TracebackType(rebuilt, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return rebuilt
