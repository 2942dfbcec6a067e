"""The outer numbers and strings that a function reads. Its graph has them as they were."""

import dis
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import numpy as np

from fedlab.language import source

_PLAIN = (int, float, complex, str, bytes, np.generic)


class Settings:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = inspect.unwrap(function), name
        self._seen = self._read()

    def warn_if_changed(self) -> None:
        """Once for each change, since the function runs for every client."""
        now = self._read()
        for name, before in self._seen.items():
            if now.get(name, before) != before:
                source.warn(
                    f"{self._name} was defined with {name} = {before}, but as plain Python it now "
                    f"reads {now[name]}, so its result may differ. Define it again to use that."
                )
        self._seen = now

    def _read(self) -> dict[str, str]:
        function: Any = self._function
        if not inspect.isfunction(function):
            return {}
        outer = {name: function.__globals__.get(name) for name in _names(function.__code__)}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            try:
                outer[name] = cell.cell_contents
            except ValueError:  # It has not been assigned yet.
                continue
        return {
            name: repr(value)[:80] for name, value in outer.items() if isinstance(value, _PLAIN)
        }


def _names(code: CodeType) -> Iterator[str]:
    """Those that it, and the functions inside it, look up as globals."""
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
