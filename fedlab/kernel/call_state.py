"""What every executor may know about the call that it is working on.

The state is a context variable, so it follows the work into tasks and onto other threads.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from fedlab.kernel.observer import Observer
from fedlab.language.placements import NO_CLIENTS


class Site(NamedTuple):
    """For whom an executor is working. Its parent sets this, so the executor need not know.

    Positions count from the first client of the whole call, in every process.
    """

    placement: str | None = None
    holds: range = NO_CLIENTS
    """The clients of the executor."""
    serves: range = NO_CLIENTS
    """Those of them that the operation is for."""
    labels: Sequence[Hashable] | None = None
    batched: bool = False
    """Whether one call stands for a call on each client that is served."""
    is_root: bool = True

    def label(self, position: int) -> Hashable:
        return position if self.labels is None else self.labels[position]

    def absolute(self, relative: range) -> range:
        """Positions that count from this site's first client, as positions in the call."""
        first = self.holds.start
        return range(first + relative.start, first + relative.stop) if relative else NO_CLIENTS


class CallState(NamedTuple):
    site: Site = Site()
    scope: Any = None
    """The observer's place in the call, such as the step and the operation in progress."""
    observer: Observer = Observer()
    interrupts: tuple[Any, ...] = ()
    """Each `Interrupt` that stops this part of the call."""
    caller: Any = None
    """The `CallerThreadQueue` of the thread that waits for the call."""
    prints: Any = None
    """Where the clients' prints and warnings go."""
    deferred: list[Any] | None = None
    """The requests to workers whose replies nobody has waited for yet."""
    on_print: Callable[[str, bool], None] | None = None
    """Gets what the running function prints, and whether that was for standard output."""
    round: Any = None
    """The computation that a training loop is about to call, and its round."""
    delays: list[tuple[str, float]] | None = None
    """The wait for late clients that is still to come: its name, and its seconds."""
    engines: tuple[object, ...] = ()
    """The engines that are waiting for this call."""
    switched_off: frozenset[str] | None = None
    """The names of the speed-ups that it must not use."""


_current: contextvars.ContextVar[CallState] = contextvars.ContextVar("fedlab call")
_outside_any_call = CallState()


def current() -> CallState:
    return _current.get(_outside_any_call)


def current_site() -> Site:
    return _current.get(_outside_any_call).site


def update(**fields: Any) -> None:
    """Changes the state until the task ends, or the enclosing `changed` block does."""
    _current.set(_with(fields))


class _Entered:
    """A `with` block in which this is the state. It is a class because that is faster."""

    __slots__ = ("_state", "_token")

    def __init__(self, state: CallState) -> None:
        self._state = state

    def __enter__(self) -> None:
        self._token = _current.set(self._state)

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)


def changed(**fields: Any) -> _Entered:
    """A `with` block in which the state has other values."""
    return _Entered(_with(fields))


_POSITIONS = {name: at for at, name in enumerate(CallState._fields)}


def _with(fields: dict[str, Any]) -> CallState:
    """As `_replace`, in a third of the time."""
    values = [*_current.get(_outside_any_call)]
    for name, value in fields.items():
        values[_POSITIONS[name]] = value
    return tuple.__new__(CallState, values)


def enter(state: CallState, site: Site, scope: Any) -> contextvars.Token[CallState]:
    """As `changed`, until `leave`. Each operation does this, and it takes a fifth of the time."""
    return _current.set(tuple.__new__(CallState, (site, scope) + state[2:]))  # noqa: RUF005


leave = _current.reset


def set_default_observer(observer: Observer) -> None:
    """It observes all calls that name no other, and executors that are driven by hand."""
    global _outside_any_call
    _outside_any_call = CallState(observer=observer)
