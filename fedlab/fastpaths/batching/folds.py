"""Sums and means of a whole batch, where a call for each client would be slower than the work.

Each adds client after client, as those calls do, so the bits do not depend on which of them ran.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.graphs.data import values
from fedlab.graphs.operators import overflow
from fedlab.graphs.operators.in_numpy import Arithmetic
from fedlab.kernel import local_function
from fedlab.language import ir, structure, types
from fedlab.language.types import Type

_BLOCK_NUMBERS = 2**15  # So many stay in the processor's cache.


def for_function(function: ir.Node) -> Callable[[Any, Any, int], Any] | None:
    """A function of the total so far, the clients' values and their number, if there is one."""
    return _for_arithmetic(function) if isinstance(function, Arithmetic) else None


@functools.lru_cache(256)
def _for_arithmetic(function: Arithmetic) -> Callable[[Any, Any, int], Any]:
    parameter: Any = function.type_signature.parameter
    known: dict[str, Callable[[Any, Any, int], Any]] = {
        "add": add,
        "add estimates": functools.partial(_add_with_estimates, parameter[1]),
        "accumulate": mean,
        "accumulate weighted": weighted_mean,
    }
    if function.operation in known and _suit(parameter):
        return known[function.operation]
    return functools.partial(_one_by_one, function)


def _one_by_one(function: Arithmetic, total: Any, batch: Any, size: int) -> Any:
    for member in values.from_batch(batch, size):
        total = local_function.call(function, structure.unnamed(total, member))
    return total


def _add_with_estimates(member: Type, total: Any, batch: Any, size: int) -> Any:
    integers = structure.with_values(total[1], overflow.integers(batch, member))
    return structure.with_values(total, [add(total[0], batch, size), add(total[1], integers, size)])


def _suit(member: Type) -> bool:
    """NumPy's other dtypes round in ways of their own."""
    return types.has_fixed_shape(member) and all(
        component.dtype.kind in "iu" or component.dtype in (np.float32, np.float64)
        for component in structure.flatten(member)
    )


def add(total: Any, batch: Any, size: int) -> Any:
    with np.errstate(all="ignore"):
        return structure.map_structure(functools.partial(_add, size, None), total, batch)


def mean(total: Any, batch: Any, size: int) -> Any:
    return structure.with_values(total, [add(total[0], batch, size), values.view(total[1]) + size])


def weighted_mean(total: Any, batch: Any, size: int) -> Any:
    weights = np.asarray(values.rows_of(batch[0], size), np.float64)
    with np.errstate(all="ignore"):
        weigh = _add_exact_products if (weights.astype(np.float32) == weights).all() else _add
        sums = structure.map_structure(functools.partial(weigh, size, weights), total[0], batch[1])
        return structure.with_values(total, [sums, _add(size, None, total[1], batch[0])])


def _add_exact_products(size: int, weights: Any, so_far: Any, component: Any) -> Any:
    """As `_add`, in one pass. Two float32 have an exact product, so a fused add changes no bit."""
    total, rows = values.view(so_far), values.rows_of(component, size)
    is_stack = type(rows) is np.ndarray and rows.dtype == np.float32 and rows.flags.c_contiguous
    if is_stack and total.dtype == np.float64 and total.size > 1 and not total.any():
        return np.einsum("c,c...->...", weights, rows)
    return _add(size, weights, so_far, component)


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
