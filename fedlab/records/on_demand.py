"""Lists and dicts that are read from a file when they are used, and a cache for what was read."""

import collections
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

T = TypeVar("T")
K = TypeVar("K")


class Cache:
    """Keeps what was used last, within a number of bytes, and always the very last."""

    def __init__(self, max_bytes: float) -> None:
        self._room = max_bytes
        self._kept: collections.OrderedDict[Hashable, tuple[Any, int]] = collections.OrderedDict()
        self._lock = threading.RLock()

    def clear(self) -> None:
        with self._lock:
            self._room += sum(size for _, size in self._kept.values())
            self._kept.clear()

    def get(self, key: Hashable, read: Callable[[], tuple[T, int]]) -> T:
        """`read` gives the value and its bytes."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = read()
                self._room -= self._kept[key][1]
                while self._room < 0 and len(self._kept) > 1:
                    self._room += self._kept.popitem(last=False)[1][1]
            self._kept.move_to_end(key)
            return self._kept[key][0]


class OnDemand:
    """`outline` answers the question that is asked of every call, so that none is read for it."""

    def __init__(self, read: Callable[[], Any], length: int, outline: Any = None) -> None:
        self._read, self._length, self.outline = read, length, outline

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        return self._read()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read())

    def __eq__(self, other: object) -> bool:
        return bool(self._read() == other)

    def __repr__(self) -> str:
        return repr(self._read())


class _List(OnDemand, Sequence[Any]):
    def __add__(self, other: Sequence[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Any]) -> list[Any]:
        return [*other, *self]


class _Dict(OnDemand, Mapping[Any, Any]):
    pass


def as_list(read: Callable[[], list[T]], length: int) -> list[T]:
    """It stands for a list that nobody changes."""
    return cast(list[T], _List(read, length))


def as_dict(read: Callable[[], dict[K, T]], length: int, outline: Any = None) -> dict[K, T]:
    return cast(dict[K, T], _Dict(read, length, outline))


def outline_of(items: object) -> Any:
    """None if they are in memory, or if their file has no outline."""
    return items.outline if isinstance(items, OnDemand) else None
