"""Hands what a running step writes to `sys.stdout` and `sys.stderr` to whoever labels it."""

import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from fedlab.language import source

Listener = Callable[[str, bool], None]  # The text, and whether it was meant for standard output.

_DEBUGGER = f"{os.sep}bdb.py"


class _Step(threading.local):
    hear: Listener | None = None
    unended: dict[bool, str]


_step = _Step()


class _Stream:
    """Stands in for a standard stream. Other threads, and a debugger, write straight through it."""

    def __init__(self, target: Any, is_stdout: bool) -> None:
        self.target, self._is_stdout = target, is_stdout

    def write(self, text: str) -> int:
        if _step.hear is None or source.is_below(_DEBUGGER):
            return self.target.write(text) if self.target else len(text)
        lines, end, rest = (_step.unended.pop(self._is_stdout, "") + text).rpartition("\n")
        _step.unended[self._is_stdout] = rest
        if end:
            _tell(lines + end, self._is_stdout)
        return len(text)

    def writelines(self, lines: Any) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


def _tell(text: str, to_stdout: bool) -> None:
    hear, _step.hear = _step.hear, None  # It may show the text, on these same streams.
    try:
        assert hear
        hear(text, to_stdout)
    finally:
        _step.hear = hear


class _Streams:
    """The stand-ins are in place while any thread runs a step."""

    def __init__(self) -> None:
        self._users, self._lock = 0, threading.Lock()
        self._latest: dict[str, _Stream] = {}
        # `print` holds no reference to its stream, and crashes if another thread frees that.
        self._retired: collections.deque[_Stream] = collections.deque(maxlen=8)

    def enter(self) -> None:
        with self._lock:
            self._users += 1
            for name in ("stdout", "stderr"):
                current, ours = getattr(sys, name), self._latest.get(name)
                if ours is None or not (current is ours or current is ours.target):
                    self._retired.extend([ours] if ours else [])
                    ours = self._latest[name] = _Stream(current, name == "stdout")
                setattr(sys, name, ours)

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            for name, ours in self._latest.items():
                if not self._users and getattr(sys, name) is ours:
                    setattr(sys, name, ours.target)


_streams = _Streams()


@contextlib.contextmanager
def heard_by(hear: Listener | None) -> Iterator[None]:
    """`hear` gets what this thread prints in the block, unless an outer block's does."""
    if hear is None or _step.hear is not None:
        yield
        return
    _step.hear, _step.unended = hear, {}
    _streams.enter()
    try:
        yield
    finally:
        _step.hear = None
        _streams.leave()
        for to_stdout, rest in _step.unended.items():
            if rest:
                hear(rest, to_stdout)
