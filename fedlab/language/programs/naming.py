"""Names that are readable and never given out twice."""

import collections
from collections.abc import Iterable


class Namer:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last: collections.Counter[str] = collections.Counter()

    def unique(self, name: str) -> str:
        """`name` itself the first time, then `name_2`, `name_3`, ..."""
        if name in self._taken:
            self._last[f"{name}_"] = max(self._last[f"{name}_"], 1)
            return self.numbered(f"{name}_")
        self._taken.add(name)
        return name

    def numbered(self, stem: str) -> str:
        """`stem` followed by 1, then by 2, ..."""
        while True:
            self._last[stem] += 1
            name = f"{stem}{self._last[stem]}"
            if name not in self._taken:
                self._taken.add(name)
                return name
