"""The limits of a log, and the totals of what it dropped to stay within them."""

import collections
import dataclasses
import numbers
from typing import Any

from fedlab.language.programs.steps import Op
from fedlab.records import footprint

MAX_BYTES = 256 * 2**20
MAX_DISK_BYTES = 16 * 2**30
MIN_BYTES = 2**20


@dataclasses.dataclass(frozen=True)
class Budget:
    """How memory is shared out, so that no kind of record can crowd out another."""

    total: int = MAX_BYTES
    disk: int = 0

    @property
    def values(self) -> int:
        return self.total * 6 // 10

    @property
    def events(self) -> int:
        return self.total // 5

    @property
    def values_before_disk(self) -> int:
        """With more than this, a large call moves to disk as soon as later ones have come."""
        return self.total // 8

    def values_beside(self, summaries: int) -> int:
        """Values can move to disk, so they make way for summaries, which cannot."""
        return min(self.values, self._both - min(summaries, self._most_summaries))

    def summaries_beside(self, values: int) -> int:
        return min(self._most_summaries, max(self._both - values, self.total // 5))

    @property
    def _both(self) -> int:
        return self.total - self.events

    @property
    def _most_summaries(self) -> int:
        return self.values if self.disk else self.total // 5

    @property
    def evidence(self) -> int:
        """Of `values`, for each of the first failure, the first NaN and an Inf before it."""
        return self.total // 8

    @property
    def values_of_one_call(self) -> int:
        return self.total if self.disk else self.values - self.evidence

    @property
    def events_of_one_call(self) -> int:
        return self.events // footprint.EVENT_BYTES


@dataclasses.dataclass
class Dropped:
    """The totals of the calls that a log no longer lists."""

    runs: int = 0
    counts: collections.Counter[Op] = dataclasses.field(default_factory=collections.Counter)
    payloads: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


def checked_bytes(name: str, size: Any, may_be_zero: bool = False) -> int:
    if isinstance(size, bool) or not isinstance(size, numbers.Real):
        raise TypeError(f"`{name}` must be a number such as 2**30, got {size!r}.")
    if not (MIN_BYTES <= float(size) <= 2**62 or (may_be_zero and size == 0)):
        zero = "0, or " * may_be_zero
        raise ValueError(f"`{name}` must be {zero}from 2**20 (1 MiB) to 2**62, got {size!r}.")
    return int(size)  # type: ignore[call-overload]
