"""Sums and means, as the small computations that an aggregation is made of."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.graphs import specs, tf, tracer
from fedlab.language import ir, structure, types
from fedlab.language.structure import Struct
from fedlab.language.types import StructType, TensorType, Type

_CACHED_TYPES = 64


@dataclasses.dataclass(frozen=True)
class Aggregation:
    """`accumulate` adds a client to a total, `merge` adds two totals, and `report` finishes."""

    zero: Any
    zero_type: Type
    accumulate: ir.Node
    merge: ir.Node
    report: ir.Node | None


def _compile(name: str, function: Callable[..., Any], *parameters: Type) -> ir.CompiledComputation:
    """`function` sees bare `Struct`s, so that no container of the user's is built or cached."""

    def bare(type_spec: Type) -> Type:
        if not isinstance(type_spec, StructType):
            return type_spec
        fields = [(name, bare(field)) for name, field in structure.to_elements(type_spec)]
        return types.struct_type(fields, Struct)

    if len(parameters) == 1:
        return tracer.trace(function, bare(parameters[0]), name=name)
    return tracer.trace(lambda pair: function(*pair), bare(StructType(parameters)), name=name)


def _zeros(leaf: TensorType) -> Any:
    return np.zeros(leaf.shape or (), leaf.dtype)


def _add_leaf(total: Any, value: Any) -> Any:
    added = total + value
    if total.shape.rank is None:  # It starts as a scalar zero, and must not broadcast after that.
        same_size = (tf.size(total) == tf.size(added)) & (tf.size(value) == tf.size(added))
        shapes = ["the clients' values differ in shape:", tf.shape(total), tf.shape(value)]
        tf.Assert((tf.rank(total) == 0) | same_size, shapes)
    return added


def _add(total: Any, value: Any) -> Any:
    return structure.map_structure(_add_leaf, total, value)


@functools.lru_cache(_CACHED_TYPES)
def plus(operand: Type) -> ir.CompiledComputation:
    return _compile("add", _add, operand, operand)


@functools.lru_cache(_CACHED_TYPES)
def identity(operand: Type) -> ir.CompiledComputation:
    return _compile("subtotal", lambda value: value, operand)


def sum_of(member: Type) -> Aggregation:
    zero = structure.map_structure(_zeros, member)
    return Aggregation(zero, member, plus(member), plus(member), None)


def _running_sum_type(leaf: TensorType) -> TensorType:
    # In 32 bits a mean of many clients drifts, and depends on how they were grouped.
    dtype = np.complex128 if leaf.dtype.kind == "c" else np.float64
    return TensorType(dtype, leaf.shape if types.has_fixed_shape(leaf) else None)


@functools.lru_cache(_CACHED_TYPES)
def mean_of(member: Type, weight: Type | None) -> Aggregation:
    """Its totals are <sum, weight>. With a weight, it takes <value, weight> from each client."""
    total_type = StructType([types.map_leaves(_running_sum_type, member), np.float64])

    def accumulate(total: Any, client: Any) -> Any:
        value, share = (client, 1) if weight is None else client

        def add(leaf_sum: Any, leaf: Any) -> Any:
            wide = tf.cast(leaf, leaf_sum.dtype)
            return _add_leaf(
                leaf_sum, wide if weight is None else wide * tf.cast(share, wide.dtype)
            )

        return structure.map_structure(add, total[0], value), total[1] + tf.cast(share, tf.float64)

    def divide(total: Any) -> Any:
        def leaf_mean(leaf_sum: Any, leaf: TensorType) -> Any:
            mean = leaf_sum / tf.cast(total[1], leaf_sum.dtype)
            return tf.ensure_shape(tf.cast(mean, specs.tf_dtype(leaf.dtype)), leaf.shape)

        return structure.map_structure(leaf_mean, total[0], member)

    client_type = member if weight is None else StructType([member, weight])
    return Aggregation(
        structure.map_structure(_zeros, total_type),
        total_type,
        _compile("accumulate", accumulate, total_type, client_type),
        plus(total_type),
        _compile("divide", divide, total_type),
    )
