"""Sums and means of a batch in NumPy, where a graph's loop would take longer than the arithmetic.

Each adds client after client, as the graphs do, so the bits do not depend on which of them ran.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.graphs.data import values
from fedlab.kernel.aggregation import Aggregation
from fedlab.language import structure, types
from fedlab.language.types import Type

_BLOCK_NUMBERS = 2**15  # So many stay in the processor's cache.


def for_aggregation(aggregation: Aggregation) -> Callable[[Any, Any, int], Any] | None:
    """A function of the total so far, the clients' values and their number, if there is one."""
    known = {"sum": add, "mean": mean, "weighted mean": weighted_mean}.get(aggregation.kind)
    return known if known and _suit(aggregation.member) else None


def _suit(member: Type) -> bool:
    """NumPy's other dtypes round in ways of their own."""
    return types.has_fixed_shape(member) and all(
        component.dtype.kind in "iu" or component.dtype in (np.float32, np.float64)
        for component in structure.flatten(member)
    )


def add(total: Any, batch: Any, size: int, weights: Any = None) -> Any:
    with np.errstate(all="ignore"):
        return structure.map_structure(functools.partial(_add, size, weights), total, batch)


def mean(total: Any, batch: Any, size: int) -> Any:
    return structure.with_values(total, [add(total[0], batch, size), values.view(total[1]) + size])


def weighted_mean(total: Any, batch: Any, size: int) -> Any:
    weights = np.asarray(values.rows_of(batch[0], size), np.float64)
    sums = add(total[0], batch[1], size, weights), add(total[1], batch[0], size)
    return structure.with_values(total, sums)


def _add(size: int, weights: Any, so_far: Any, component: Any) -> Any:
    total, rows = values.view(so_far), values.rows_of(component, size)
    step = _BLOCK_NUMBERS // max(total.size, 1)
    if step < 4:
        total, term = total.copy(), np.empty_like(total)
        for index, row in enumerate(rows):
            total += (
                row if weights is None else np.multiply(row, weights[index], term, dtype=term.dtype)
            )
        return total
    block = np.empty((min(step, size) + 1, *total.shape), total.dtype)
    for start in range(0, size, step):
        terms = block[: size - start + 1]
        terms[0], terms[1:] = total, rows[start : start + step]
        if weights is not None:
            terms[1:] *= weights[start : start + step].reshape(-1, *[1] * total.ndim)
        if total.size > 1:
            total = np.add.reduce(terms, dtype=total.dtype)
        else:  # Numbers that lie side by side, `reduce` would add in pairs.
            total = np.add.accumulate(terms, dtype=total.dtype)[-1].copy()
    return total
