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
_SHORTENED = "_fedlab_shortened"


class CardinalityError(ValueError):
    """The arguments of a call disagree on who the clients are, or on how many there are."""


class WorkerError(RuntimeError):
    """A worker process did not start, or no worker could be reached in time."""


class RetryableError(RuntimeError):
    """A worker was lost or restarted. The context answers it by running the call again."""


class ComputationError(RuntimeError):
    """TensorFlow code failed while it ran. `where` is the line that asked for the `step`."""

    def __init__(self, reason: str, step: str = "", where: SourceLine | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.step = step
        self.where = where
        self.at_server = False

    def __str__(self) -> str:
        called = f"\nIt was called at {self.where.quote()}" if self.where else ""
        return f"{self.step or 'A step'} failed{self._explain()}{called}"

    def _explain(self) -> str:
        return f"{' at the server' if self.at_server else ''}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class ClientFailure:
    """Why one client failed. `position` is its place among the clients of the call."""

    position: int
    client: Hashable
    message: str


class ClientError(ComputationError):
    """Code failed on one or more clients. `.clients` lists all their labels, in order."""

    def __init__(self, failures: Iterable[ClientFailure], step: str = "") -> None:
        self.failures = tuple(sorted(failures, key=lambda failure: failure.position))
        self.clients = [failure.client for failure in self.failures]
        super().__init__(self.failures[0].message, step)
        self.args = (self.failures, step)

    def _explain(self) -> str:
        by_message: dict[str, list[Hashable]] = {}
        for failure in self.failures:
            by_message.setdefault(failure.message, []).append(failure.client)
        if len(by_message) == 1:
            return f" on {name_clients(self.clients)}: {self.reason}"
        lines = [f" on {name_clients(self.clients)}."]
        for message, clients in list(by_message.items())[:3]:
            lines.append(f"  {name_clients(clients)}: {message}")
        if len(by_message) > 3:
            lines.append(
                f"  ... and {count_of(len(by_message) - 3, 'more message')} in `.failures`"
            )
        return "\n".join(lines)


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
                    link.__traceback__ = _user_frames(link.__traceback__)
                    vars(link)[_SHORTENED] = True


def _is_our_bug(error: BaseException) -> bool:
    """An error from fedlab's code that no `raise` made keeps its frames, for the bug report."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not isinstance(error, Exception) or _SHORTENED in vars(error):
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
