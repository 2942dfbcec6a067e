"""Keeps what goes to the browser small."""

import json
from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

Json = dict[str, Any]
_Item = TypeVar("_Item", bound=Hashable)


class Numbering(dict[_Item, int]):
    """Gives each distinct item the next number, so that one which repeats is sent once."""

    def __missing__(self, item: _Item) -> int:
        number = self[item] = len(self)
        return number


def spans_of(numbers: Iterable[int]) -> list[list[int]]:
    """Ascending numbers, as `[start, stop]` pairs."""
    return merged(range(number, number + 1) for number in numbers)


def merged(ranges: Iterable[range]) -> list[list[int]]:
    spans: list[list[int]] = []
    for start, stop in sorted((each.start, each.stop) for each in ranges if each):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(stop, spans[-1][1])
        else:
            spans.append([start, stop])
    return spans


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
