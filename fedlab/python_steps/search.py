"""Finds the line at which a Python step makes a NaN or an Inf, by watching a second run of it."""

import contextlib
import dataclasses
import dis
import functools
import random
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from fedlab.language import source
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine
from fedlab.language.type_system import containers, dtypes
from fedlab.python_steps import running
from fedlab.records.captured.measures import INFINITE, NAN

_DEEPEST = 4  # Containers inside containers.


@dataclasses.dataclass(frozen=True)
class Sighting:
    """After `line`, a variable that it names had a `flaw`, or the function returned one."""

    flaw: int
    line: SourceLine
    operation: str
    """What NumPy said had made it. Empty if the line only read it, or if NumPy did not make it."""


class _Found(BaseException):
    """Ends the run. The user's `except Exception` lets it pass."""


def watch(run: Callable[[], object], only_nan: bool) -> tuple[list[Sighting], bool]:
    """The first Inf and the first NaN, and the first that NumPy made; and whether the run drew."""
    watcher, tracer = _Watcher(only_nan), sys.gettrace()
    with running.unnoticed(), np.errstate(all="log", under="ignore", call=watcher):
        before = _random_state()
        sys.settrace(watcher.entered)
        try:
            with contextlib.suppress(_Found, ComputationError):
                run()
        finally:
            sys.settrace(tracer)
        return watcher.sightings, _random_state() != before


def _random_state() -> object:
    _, keys, *rest = np.random.get_state()
    return random.getstate(), keys.tobytes(), rest  # type: ignore[attr-defined]


class _Watcher:
    def __init__(self, only_nan: bool) -> None:
        self.sightings: list[Sighting] = []
        self._least = NAN if only_nan else INFINITE
        self._reported: tuple[str, SourceLine] | None = None  # In the statement that is running.

    def write(self, message: str) -> None:
        """NumPy's log, such as "Warning: divide by zero encountered in log"."""
        own = (f for f in source.running_frames() if running.is_users(f.f_code.co_filename))
        if self._reported is None and (frame := next(own, None)):
            where = source.line_at(frame.f_code.co_filename, frame.f_lineno)
            self._reported = message.partition(" in ")[2].strip(), where

    def entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not running.is_users(frame.f_code.co_filename):
            return None
        last = None

        def moved(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if last is not None and event in ("line", "return"):
                self._look(frame, last, argument)
            last = frame.f_lineno
            return moved

        return moved

    def _look(self, frame: FrameType, line: int, returned: object) -> None:
        names, last_lines = _read(frame.f_code)
        variables = frame.f_locals
        flaw = flaw_in([returned, *map(variables.get, names.get(line, ()))])
        if flaw >= self._least and self._reported:
            self.sightings.append(Sighting(flaw, self._reported[1], self._reported[0]))
            raise _Found
        if flaw >= self._least and all(flaw > seen.flaw for seen in self.sightings):
            where = source.line_at(frame.f_code.co_filename, line)
            self.sightings.append(Sighting(flaw, where, ""))
        if line in last_lines:  # Nothing came of it, as in `np.where(x > 0, np.log(x), 0)`.
            self._reported = None


@functools.lru_cache(64)
def _read(code: CodeType) -> tuple[dict[int | None, set[str]], set[int | None]]:
    """The variables that each line names, and the lines with which a statement ends."""
    names: dict[int | None, set[str]] = {}
    last_lines = set()
    for op in dis.get_instructions(code):
        line = op.positions.lineno if op.positions else None
        if "FAST" in op.opname or "DEREF" in op.opname:
            used = op.argval if isinstance(op.argval, tuple) else [op.argval]
            names.setdefault(line, set()).update(used)
        if op.opname.startswith(("STORE", "RETURN", "POP")):
            last_lines.add(line)
    return names, last_lines


def flaw_in(value: Any, depth: int = _DEEPEST) -> int:
    """The worst among its numbers, or 0."""
    if type(value).__module__.startswith("torch") and hasattr(value, "isnan"):
        return NAN if value.isnan().any() else INFINITE * bool(value.isinf().any())
    if isinstance(value, float | complex | np.ndarray | np.generic):
        array = np.asarray(value)
        if not dtypes.is_inexact(array.dtype) or np.isfinite(array).all():
            return 0
        return NAN if np.isnan(array).any() else INFINITE
    if isinstance(value, dict):
        items = list(value.values())
    else:
        items = []
        with contextlib.suppress(TypeError, AttributeError):  # A dataclass may be half made.
            items = [item for _, item in containers.elements_of(value) or ()]
    return max((flaw_in(item, depth - 1) for item in items), default=0) if depth else 0
