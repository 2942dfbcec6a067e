"""Sums, means and extremes, as the small computations that an aggregation is made of."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import conversion, specs
from fedlab.graphs.defining import staging
from fedlab.graphs.operators import overflow
from fedlab.kernel.aggregation import Aggregation, ComputationFactory
from fedlab.language import ir, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.programs import constants
from fedlab.language.structure import Struct
from fedlab.language.types import StructType, TensorType, Type

_CACHED_TYPES = 256


def _bare(type_spec: Type) -> Type:
    """With bare `Struct`s for containers, so that none of the user's is built or cached."""
    if not isinstance(type_spec, StructType):
        return type_spec
    fields = [(name, _bare(field)) for name, field in structure.to_elements(type_spec)]
    return types.struct_type(fields, Struct)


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


class TensorFlowComputationFactory(ComputationFactory):
    """Builds the aggregations as TensorFlow graphs, once for each type.

    Pass it as `local_computation_factory`. Do not subclass it.
    """

    def __init__(self) -> None:
        self._built: Callable[..., Any] = functools.lru_cache(_CACHED_TYPES)(
            lambda build, *args: build(*args)
        )

    def convert(self, value: object, type_spec: Type) -> PythonValue:
        return conversion.convert(value, type_spec)

    def overflow_check(self, member: Type) -> overflow.Tally | None:
        return overflow.Tally.of(member)

    def sum_of(self, member: Type) -> Aggregation:
        add = self._built(self._plus, member)
        zero = structure.map_structure(constants.zeros, member)
        return Aggregation("sum", member, zero, member, add, add)

    def estimated_sum_of(self, member: Type) -> Aggregation:
        """Its totals are <sum, estimates>, from which an overflow of the integers can be told."""
        return self._built(self._estimated_sum, member)

    def extreme_of(self, member: Type, lowest: bool) -> Aggregation:
        """The elementwise minimum or maximum."""
        pick = self._built(self._pick, member, lowest)
        start = structure.map_structure(
            lambda component: constants.limit(component, highest=lowest), member
        )
        return Aggregation("extreme", member, start, member, pick, pick)

    def mean_of(self, member: Type, weight: Type | None) -> Aggregation:
        """Its totals are <sum, weight>. With a weight, each client sends <weight, value>."""
        return self._built(self._mean, member, weight)

    def identity(self, operand: Type) -> ir.CompiledComputation:
        return self._built(self._identity, operand)

    def _compile(
        self, name: str, function: Callable[..., Any], *parameters: Type
    ) -> ir.CompiledComputation:
        if len(parameters) == 1:
            return staging.stage(function, _bare(parameters[0]), name=name)
        return staging.stage(lambda pair: function(*pair), _bare(StructType(parameters)), name=name)

    def _plus(self, operand: Type) -> ir.CompiledComputation:
        return self._compile("add", _add, operand, operand)

    def _pick(self, operand: Type, lowest: bool) -> ir.CompiledComputation:
        name, op = ("minimum", tf.minimum) if lowest else ("maximum", tf.maximum)
        return self._compile(name, functools.partial(structure.map_structure, op), operand, operand)

    def _identity(self, operand: Type) -> ir.CompiledComputation:
        return self._compile("subtotal", lambda value: value, operand)

    def _estimated_sum(self, member: Type) -> Aggregation:
        zeros = overflow.zero_estimates(member)
        total_type = StructType([member, [TensorType(np.float64, zero.shape) for zero in zeros]])

        def add(total: Any, value: Any) -> Any:
            return _add(total[0], value), overflow.add_to_estimates(total[1], value, member)

        return Aggregation(
            "custom",
            member,
            structure.map_structure(constants.zeros, total_type),
            total_type,
            self._compile("add", add, total_type, member),
            self._built(self._plus, total_type),
        )

    def _mean(self, member: Type, weight: Type | None) -> Aggregation:
        total_type = StructType([types.map_components(_running_sum_type, member), np.float64])

        def accumulate(total: Any, client: Any) -> Any:
            share, value = (1, client) if weight is None else client

            def add(running: Any, component: Any) -> Any:
                wide = tf.cast(component, running.dtype)
                weighted = wide if weight is None else wide * tf.cast(share, wide.dtype)
                return _add_tensor(running, weighted)

            sums = structure.map_structure(add, total[0], value)
            return sums, total[1] + tf.cast(share, tf.float64)

        def divide(total: Any) -> Any:
            def tensor_mean(running: Any, component: TensorType) -> Any:
                mean = running / tf.cast(total[1], running.dtype)
                return specs.with_shape(tf.cast(mean, specs.tf_dtype(component.dtype)), component)

            return structure.map_structure(tensor_mean, total[0], member)

        client_type = member if weight is None else StructType([weight, member])
        return Aggregation(
            "mean" if weight is None else "weighted mean",
            member,
            structure.map_structure(constants.zeros, total_type),
            total_type,
            self._compile("accumulate", accumulate, total_type, client_type),
            self._built(self._plus, total_type),
            self._compile("divide", divide, total_type),
        )


def _running_sum_type(component: TensorType) -> TensorType:
    # In 32 bits a mean of many clients drifts, and depends on how they were grouped.
    dtype = np.complex128 if component.dtype.kind == "c" else np.float64
    return TensorType(dtype, component.shape if types.has_fixed_shape(component) else None)


DEFAULT_FACTORY = TensorFlowComputationFactory()
