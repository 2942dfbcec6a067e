"""The few numbers that a trace keeps of each client's tensor when it drops the tensor."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

INFINITE, NAN = 1, 2
FLAW_NAMES = {INFINITE: "Inf", NAN: "NaN"}


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Summary:
    """Each array has an entry for each row."""

    sizes: Array
    """Bytes of payload, or -1 where that is unknown."""
    norms: Array | None = None
    """Euclidean norms, or -1 for a row that is not numbers. None if no row is."""
    flaws: Array | None = None
    """`NAN`, else `INFINITE`, else 0. None if all are 0."""
    ranges: Array | None = None
    """Three columns: the least and the greatest finite number, and how many are not finite.

    NaN where a row has no such number. None if no row is numbers, and in a file of version 1.
    """

    def of_rows(self, part: slice) -> "Summary":
        norms, flaws, ranges = (
            None if column is None else column[part]
            for column in (self.norms, self.flaws, self.ranges)
        )
        return Summary(self.sizes[part], norms, flaws, ranges)


def payload_of(array: Any) -> int:
    return sum(map(len, array.flat)) if array.dtype == object else int(array.nbytes)


def summarize(stack: Array) -> Summary:
    count = len(stack)
    if stack.dtype == object:
        return Summary(np.array([payload_of(stack[at, ...]) for at in range(count)], np.int64))
    flat = stack.reshape(count, stack.size // max(count, 1))
    flaws = None
    with np.errstate(all="ignore"):
        norms = row_norms(flat)
        if not np.isfinite(norms).all():
            flaws = (NAN * np.isnan(norms) + INFINITE * np.isinf(norms)).astype(np.int8)
        ranges = _ranges(flat, flaws)
    return Summary(_repeated(flat.shape[1] * stack.itemsize, count), norms, flaws, ranges)


@functools.lru_cache(1024)
def _repeated(size: int, count: int) -> Array:
    return np.broadcast_to(np.int64(size), count)


def _ranges(flat: Array, flaws: Array | None) -> Array:
    ranges = np.zeros((len(flat), 3))
    has_order = flat.dtype.kind != "c"
    if has_order and flat.size:
        ranges[:, 0], ranges[:, 1] = flat.min(1), flat.max(1)
    else:
        ranges[:, :2] = np.nan
    for at in () if flaws is None else np.flatnonzero(flaws):
        finite = flat[at][np.isfinite(flat[at])]
        ends = (finite.min(), finite.max()) if has_order and finite.size else (np.nan, np.nan)
        ranges[at] = *ends, flat.shape[1] - finite.size
    return ranges


def row_norms(flat: Array) -> Array:
    """NaN for a row with a NaN, else Inf for a row with an Inf, and otherwise finite.

    Squares may overflow on the way, so the caller silences NumPy's warnings.
    """
    if flat.shape[1] == 1:
        return np.abs(widened(flat[:, 0])).clip(max=np.inf)
    if flat.dtype not in (np.float32, np.float64):
        return np.array([careful_norm(row) for row in flat], np.float64)
    norms = np.sqrt(np.vecdot(flat, flat), dtype=np.float64)
    # Squares overflow and underflow long before the numbers do.
    for at in (~((norms > 1e-12) & (norms < np.inf))).nonzero()[0]:
        norms[at] = careful_norm(flat[at]) if flat[at].any() else 0.0
    return norms


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def careful_norm(row: Array) -> float:
    with np.errstate(all="ignore"):
        sizes = np.abs(widened(row))
        largest = float(sizes.max(initial=0.0))
        if not 0 < largest < np.inf:
            return largest
        return min(largest * float(np.linalg.norm(sizes / largest)), float(np.finfo(float).max))


def join_summaries(parts: Sequence[Summary]) -> Summary:
    def joined(arrays: list[Array | None], filler: Any, *width: int) -> Array | None:
        if all(array is None for array in arrays):
            return None
        pairs = zip(arrays, parts, strict=True)
        return np.concatenate(
            [np.full((len(p.sizes), *width), filler) if a is None else a for a, p in pairs]
        )

    sizes = np.concatenate([np.zeros(0, np.int64), *(part.sizes for part in parts)])
    return Summary(
        np.broadcast_to(sizes[0], len(sizes)) if len(sizes) and np.ptp(sizes) == 0 else sizes,
        joined([part.norms for part in parts], -1.0),
        joined([part.flaws for part in parts], np.int8(0)),
        joined([part.ranges for part in parts], np.nan, 3),
    )
