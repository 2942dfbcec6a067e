"""Keeps what goes to the browser small."""

import json
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from fedlab.views.analysis.activity import merged

Json = dict[str, Any]
_Item = TypeVar("_Item", bound=Hashable)


class Numbering(dict[_Item, int]):
    """Gives each distinct item the next number, so that one which repeats is sent once."""

    def __missing__(self, item: _Item) -> int:
        number = self[item] = len(self)
        return number


def spans_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """As `(start, stop)` pairs."""
    return merged((number, number + 1) for number in numbers)


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
