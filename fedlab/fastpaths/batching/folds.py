"""Sums and means of a cohort in NumPy, where a graph's loop would take longer than the arithmetic.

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

_FEW_NUMBERS = 256  # In rows of up to so many, Python's time would exceed the arithmetic's.


def for_aggregation(aggregation: Aggregation) -> Callable[[Any, Any, int], Any] | None:
    """A function of the total so far, the clients' values and their number, if there is one."""
    known = {"sum": add, "mean": mean, "weighted mean": weighted_mean}.get(aggregation.kind)
    return known if known and _suit(aggregation.member) else None


def _suit(member: Type) -> bool:
    """NumPy's other dtypes round in ways of their own."""
    return types.has_fixed_shape(member) and all(
        leaf.dtype.kind in "iu" or leaf.dtype in (np.float32, np.float64)
        for leaf in structure.flatten(member)
    )


def add(total: Any, cohort: Any, size: int, weights: Any = None) -> Any:
    with np.errstate(all="ignore"):
        return structure.map_structure(functools.partial(_add, size, weights), total, cohort)


def mean(total: Any, cohort: Any, size: int) -> Any:
    return structure.with_values(total, [add(total[0], cohort, size), values.view(total[1]) + size])


def weighted_mean(total: Any, cohort: Any, size: int) -> Any:
    weights = np.asarray(values.rows_of(cohort[0], size), np.float64)
    sums = add(total[0], cohort[1], size, weights), add(total[1], cohort[0], size)
    return structure.with_values(total, sums)


def _add(size: int, weights: Any, leaf_total: Any, leaf: Any) -> Any:
    total, rows = values.view(leaf_total), values.rows_of(leaf, size)
    if total.size <= _FEW_NUMBERS:
        terms = np.empty((size + 1, *total.shape), total.dtype)
        terms[0], terms[1:] = total, rows
        if weights is not None:
            terms[1:] *= weights.reshape(-1, *[1] * total.ndim)
        return np.add.accumulate(terms, out=terms, dtype=total.dtype)[-1].copy()  # `sum` pairs up.
    total = total.copy()
    for index, row in enumerate(rows):
        total += row if weights is None else np.multiply(row, weights[index], dtype=total.dtype)
    return total
