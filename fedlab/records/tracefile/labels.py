"""Clients' labels as JSON. A label can be anything hashable, and a file names no class."""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fedlab.records.captured.packing import Json

_MAX_DEPTH = 16
_NUMPY_SCALARS: dict[str, Any] = {
    **{f"{sign}int{bits}": int for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": float for bits in (16, 32, 64)},
    "bool": bool,
    "str_": str,
    "bytes_": bytes,
}


class LabelWriter:
    """A label of any other class becomes its text, with a number if another has that text."""

    def __init__(self, rosters: Iterable[Sequence[Hashable]]) -> None:
        self._rosters = list(rosters)
        self._latest: list[Sequence[Hashable]] = []
        self._texts: dict[Hashable, str] = {}
        self._uses: dict[str, int] = {}

    def meet(self, rosters: Iterable[Sequence[Hashable]]) -> None:
        """The labels of the next call, for a file whose later calls are not known yet."""
        self._latest = list(rosters)

    def write(self, label: Any, depth: int = 0) -> Json:
        if label is None or type(label) in (str, int, bool):
            return label
        if isinstance(label, np.generic):
            name = label.dtype.type.__name__ if label.dtype.kind in "US" else label.dtype.name
            if name in _NUMPY_SCALARS:
                return {"numpy": name, "value": self.write(label.item())}
        elif isinstance(label, str):  # Such as an enum's member, which equals its value.
            return str.__str__(label)
        elif isinstance(label, int):
            return int(label)
        elif isinstance(label, float):
            return {"float": repr(float(label))}
        elif isinstance(label, bytes):
            return {"bytes": label.hex()}
        elif isinstance(label, tuple) and depth < _MAX_DEPTH:
            return [self.write(part, depth + 1) for part in label]
        return self._text_of(label)

    def _text_of(self, label: Hashable) -> str:
        if label not in self._texts:
            text = base = str(label)
            while self._latest:
                self._taken.update(_strings_in(self._latest.pop()))
            while text in self._taken:
                self._uses[base] = self._uses.get(base, 1) + 1
                text = f"{base} ({self._uses[base]})"
            self._taken.add(text)
            self._texts[label] = text
        return self._texts[label]

    @functools.cached_property
    def _taken(self) -> set[str]:
        return {text for roster in self._rosters for text in _strings_in(roster)}


def _strings_in(labels: Iterable[Hashable]) -> Iterator[str]:
    for label in labels:
        if isinstance(label, tuple):
            yield from _strings_in(label)
        elif isinstance(label, str):
            yield label


def read_label(found: Json, depth: int = 0) -> Hashable:
    if found is None or type(found) in (str, int, bool):
        return found
    match found:
        case list() if depth < _MAX_DEPTH:
            return tuple(read_label(part, depth + 1) for part in found)
        case {"float": "nan"}:
            return math.nan  # Always this object, since only by identity is a NaN found again.
        case {"float": str(text)}:
            return float(text)
        case {"bytes": str(digits)}:
            return bytes.fromhex(digits)
        case {"numpy": str(name), "value": inner} if name in _NUMPY_SCALARS:
            value = read_label(inner, _MAX_DEPTH)
            if type(value) is _NUMPY_SCALARS[name]:
                return value if value is math.nan else getattr(np, name)(value)
    raise ValueError("a client's label has an unknown format")
