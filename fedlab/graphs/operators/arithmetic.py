"""The arithmetic of aggregations as graphs, for a leaf that compiles or is not fedlab's own."""

import functools
from collections.abc import Callable
from typing import Any

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data import specs
from fedlab.graphs.defining import staging
from fedlab.graphs.operators import overflow
from fedlab.graphs.operators.aggregations import Aggregations, Operation
from fedlab.graphs.operators.in_numpy import NUMPY_FACTORY
from fedlab.language import ir, structure
from fedlab.language.programs import constants
from fedlab.language.types import FunctionType, TensorType


def _add_tensor(total: Any, value: Any) -> Any:
    if total.shape.rank is not None:
        return total + value
    # The shape is not known until the first client's value gives it, and `+` would broadcast.
    sizes = tf.shape(total)
    fits = _same(sizes, constants.NO_TOTAL_YET) | _same(sizes, tf.shape(value))
    tf.Assert(fits, ["the clients' values differ in shape:", sizes, tf.shape(value)])
    flat = tf.reshape(value, [-1])
    so_far = tf.concat([tf.reshape(total, [-1]), tf.zeros_like(flat)], 0)[: tf.size(flat)]
    return tf.reshape(so_far + flat, tf.shape(value))


def _same(sizes: Any, others: Any) -> Any:
    """Whether two shapes, perhaps of different ranks, are equal."""
    return tf.reduce_all(tf.concat([sizes, [-1], others], 0) == tf.concat([others, [-1], sizes], 0))


def _add(total: Any, value: Any) -> Any:
    return structure.map_structure(_add_tensor, total, value)


def _add_estimates(pair: Any, signature: Any) -> Any:
    (sums, estimates), value = pair
    return _add(sums, value), overflow.add_to_estimates(estimates, value, signature.parameter[1])


def _accumulate(total: Any, weight: Any, value: Any) -> Any:
    def add(running: Any, component: Any) -> Any:
        wide = tf.cast(component, running.dtype)
        return _add_tensor(running, wide if weight is None else wide * tf.cast(weight, wide.dtype))

    sums = structure.map_structure(add, total[0], value)
    return sums, total[1] + tf.cast(1 if weight is None else weight, tf.float64)


def _divide(total: Any, signature: Any) -> Any:
    def tensor_mean(running: Any, component: TensorType) -> Any:
        mean = running / tf.cast(total[1], running.dtype)
        return specs.with_shape(tf.cast(mean, specs.tf_dtype(component.dtype)), component)

    return structure.map_structure(tensor_mean, total[0], signature.result)


_OPERATIONS: dict[Operation, Callable[..., Any]] = {
    "add": lambda pair, signature: _add(*pair),
    "add estimates": _add_estimates,
    "minimum": lambda pair, signature: structure.map_structure(tf.minimum, *pair),
    "maximum": lambda pair, signature: structure.map_structure(tf.maximum, *pair),
    "subtotal": lambda value, signature: value,
    "accumulate": lambda pair, signature: _accumulate(pair[0], None, pair[1]),
    "accumulate weighted": lambda pair, signature: _accumulate(pair[0], *pair[1]),
    "divide": _divide,
}


class TensorFlowComputationFactory(Aggregations):
    """Builds the aggregations as TensorFlow graphs, once for each type.

    Pass it as `local_computation_factory`. Do not subclass it.
    """

    def _make(self, operation: Operation, signature: FunctionType) -> ir.CompiledComputation:
        function = functools.partial(_OPERATIONS[operation], signature=signature)
        return staging.stage(function, signature.parameter, name=operation.split()[0])


DEFAULT_FACTORY = TensorFlowComputationFactory()


def for_any_leaf() -> Aggregations:
    """A leaf that is not fedlab's own may run nothing but graphs, and then it has TensorFlow."""
    return DEFAULT_FACTORY if has_tensorflow() else NUMPY_FACTORY
