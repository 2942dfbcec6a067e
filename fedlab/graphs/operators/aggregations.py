"""Sums, means and extremes, as the small functions that an aggregation is made of."""

import abc
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fedlab.graphs.data import conversion
from fedlab.graphs.operators import overflow
from fedlab.kernel.aggregation import Aggregation, ComputationFactory
from fedlab.language import ir, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.programs import constants
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, StructType, TensorType, Type

Operation = Literal[
    "add",
    "add estimates",
    "minimum",
    "maximum",
    "subtotal",
    "accumulate",
    "accumulate weighted",
    "divide",
]
"""Its first word is the function's name. `add estimates` adds to the estimates of a sum too."""

_CACHED_TYPES = 256


class Aggregations(ComputationFactory):
    """Says which functions an aggregation needs, once for each type. A subclass makes them."""

    def __init__(self) -> None:
        self._built: Callable[..., Any] = functools.lru_cache(_CACHED_TYPES)(
            lambda build, *args: build(*args)
        )

    @abc.abstractmethod
    def _make(self, operation: Operation, signature: FunctionType) -> ir.LocalFunction: ...

    def _function(self, operation: Operation, result: Type, *parameters: Type) -> ir.LocalFunction:
        parameter = StructType(parameters) if len(parameters) > 1 else parameters[0]
        return self._make(operation, FunctionType(_bare(parameter), _bare(result)))

    def _pairwise(self, operation: Operation, operand: Type) -> ir.LocalFunction:
        return self._built(self._function, operation, operand, operand, operand)

    def convert(self, value: object, type_spec: Type) -> PythonValue:
        return conversion.convert(value, type_spec)

    def overflow_check(self, member: Type) -> overflow.Tally | None:
        return overflow.Tally.of(member)

    def sum_of(self, member: Type) -> Aggregation:
        add = self._pairwise("add", member)
        zero = structure.map_structure(constants.zeros, member)
        return Aggregation("sum", member, zero, member, add, add)

    def estimated_sum_of(self, member: Type) -> Aggregation:
        """Its totals are <sum, estimates>, from which an overflow of the integers can be told."""
        return self._built(self._estimated_sum, member)

    def extreme_of(self, member: Type, lowest: bool) -> Aggregation:
        """The elementwise minimum or maximum."""
        pick = self._pairwise("minimum" if lowest else "maximum", member)
        start = structure.map_structure(
            lambda component: constants.limit(component, highest=lowest), member
        )
        return Aggregation("extreme", member, start, member, pick, pick)

    def mean_of(self, member: Type, weight: Type | None) -> Aggregation:
        """Its totals are <sum, weight>. With a weight, each client sends <weight, value>."""
        return self._built(self._mean, member, weight)

    def identity(self, operand: Type) -> ir.LocalFunction:
        return self._built(self._function, "subtotal", operand, operand)

    def _estimated_sum(self, member: Type) -> Aggregation:
        zeros = overflow.zero_estimates(member)
        total = StructType([member, [TensorType(np.float64, zero.shape) for zero in zeros]])
        return Aggregation(
            "custom",
            member,
            structure.map_structure(constants.zeros, total),
            total,
            self._function("add estimates", total, total, member),
            self._pairwise("add", total),
        )

    def _mean(self, member: Type, weight: Type | None) -> Aggregation:
        total = StructType([types.map_components(_running_sum_type, member), np.float64])
        if weight is None:
            accumulate = self._function("accumulate", total, total, member)
        else:
            client = StructType([weight, member])
            accumulate = self._function("accumulate weighted", total, total, client)
        return Aggregation(
            "mean" if weight is None else "weighted mean",
            member,
            structure.map_structure(constants.zeros, total),
            total,
            accumulate,
            self._pairwise("add", total),
            self._function("divide", member, total),
        )


def _bare(type_spec: Type) -> Type:
    """With bare `Struct`s for containers, so that none of the user's is built or cached."""
    if not isinstance(type_spec, StructType):
        return type_spec
    fields = [(name, _bare(field)) for name, field in structure.to_elements(type_spec)]
    return types.struct_type(fields, Struct)


def _running_sum_type(component: TensorType) -> TensorType:
    # In 32 bits a mean of many clients drifts, and depends on how they were grouped.
    dtype = np.complex128 if component.dtype.kind == "c" else np.float64
    return TensorType(dtype, component.shape if types.has_fixed_shape(component) else None)
