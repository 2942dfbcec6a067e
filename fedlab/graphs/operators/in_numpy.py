"""The arithmetic of aggregations in NumPy, which is how fedlab's own leaves do it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.graphs.data import datasets, values
from fedlab.graphs.operators import overflow
from fedlab.graphs.operators.aggregations import Aggregations, Operation
from fedlab.kernel import local_function
from fedlab.language import ir, structure, types
from fedlab.language.errors import ComputationError
from fedlab.language.programs import constants
from fedlab.language.types import FunctionType, TensorType

_SHORT_NUMBERS = 200_000
_each = structure.map_structure


class Arithmetic(ir.LocalFunction):
    """One function of an aggregation. Its operation and its type say all that it does."""

    def __init__(self, operation: Operation, signature: FunctionType) -> None:
        super().__init__(signature, operation.split()[0], None)
        self.operation = operation

    def _content(self) -> object:
        return self.operation

    @functools.cached_property
    def is_short(self) -> bool:
        result = self.type_signature.result
        sizes = (math.prod(component.shape) for component in structure.flatten(result))
        return types.has_fixed_shape(result) and sum(sizes) <= _SHORT_NUMBERS


class NumpyComputationFactory(Aggregations):
    def _make(self, operation: Operation, signature: FunctionType) -> Arithmetic:
        return Arithmetic(operation, signature)


NUMPY_FACTORY = NumpyComputationFactory()


@local_function.is_short.register
def _is_short(function: Arithmetic) -> bool:
    return function.is_short


@local_function.call.register
def _call(function: Arithmetic, argument: Any) -> Any:
    with np.errstate(all="ignore"):
        return OPERATIONS[function.operation](_each(_view, argument), function.type_signature)


def _view(component: Any) -> Any:
    """A subtotal may hold a sequence."""
    is_kept = type(component) is np.ndarray or datasets.is_sequence(component)
    return component if is_kept else values.view(component)


def _add(total: Any, value: Any) -> Any:
    if total.shape == value.shape:
        return np.asarray(total + value.astype(total.dtype, copy=False))
    if total.shape == constants.NO_TOTAL_YET:  # The first client's value gives the shape.
        return value.astype(total.dtype)
    raise ComputationError(
        f"the clients' values differ in shape: {list(total.shape)} and {list(value.shape)}."
    )


def _pairwise(op: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda pair, _: _each(lambda first, second: np.asarray(op(first, second)), *pair)


def _add_estimates(pair: Any, signature: Any) -> Any:
    (sums, estimates), value = pair
    added = map(_add, estimates, overflow.integers(value, signature.parameter[1]))
    return structure.unnamed(_each(_add, sums, value), structure.unnamed(*added))


def _accumulate(pair: Any, _: Any) -> Any:
    (sums, count), value = pair
    return structure.unnamed(_each(_add, sums, value), np.asarray(count + 1))


def _accumulate_weighted(pair: Any, _: Any) -> Any:
    (sums, weights), (weight, value) = pair
    share = weight.astype(np.float64)

    def add(total: Any, component: Any) -> Any:
        term = component.astype(total.dtype)
        term *= share
        return _add(total, term)

    return structure.unnamed(_each(add, sums, value), _add(weights, share))


def _divide(total: Any, signature: Any) -> Any:
    def mean(running: Any, component: TensorType) -> Any:
        wide = np.asarray(running / total[1])
        # As in TensorFlow, 16 bits are reached by way of 32.
        narrow = wide.astype(np.float32) if component.dtype.itemsize == 2 else wide
        return narrow.astype(component.dtype, copy=False)

    return _each(mean, total[0], signature.result)


OPERATIONS: dict[Operation, Callable[[Any, Any], Any]] = {
    "add": _pairwise(_add),
    "add estimates": _add_estimates,
    "minimum": _pairwise(np.minimum),
    "maximum": _pairwise(np.maximum),
    "subtotal": lambda value, _: value,
    "accumulate": _accumulate,
    "accumulate weighted": _accumulate_weighted,
    "divide": _divide,
}
