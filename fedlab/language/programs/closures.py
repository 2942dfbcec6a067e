"""Writes into a function the values that it captured, so that it can be sent."""

from collections.abc import Mapping
from typing import Any

from fedlab.language import ir, python_values, structure
from fedlab.language.types import FunctionType, StructType, TensorType, Type


def closed(function: ir.Lambda, captured: Mapping[str, tuple[Any, Type]]) -> ir.Lambda:
    """`captured` has a value and its type for each name that `function` uses and does not bind."""
    if not captured:
        return function

    def constant(value: Any, type_spec: Type) -> ir.Node:
        if isinstance(type_spec, TensorType):
            return ir.Literal(python_values.to_numpy(value), type_spec)
        if isinstance(type_spec, StructType):
            nodes = map(constant, value, type_spec)
            return ir.Struct(zip(structure.names(type_spec), nodes, strict=True))
        if isinstance(type_spec, FunctionType):
            return value
        raise TypeError(
            f"{function.name} uses a value of type {type_spec} from the computation around it, "
            "which cannot be sent with it. Pass that value to it as an argument."
        )

    constants = [(name, constant(*captured[name])) for name in sorted(captured)]
    return ir.Lambda(
        function.parameter_name,
        function.parameter_type,
        ir.Block(constants, function.result),
        name=function.name,
        location=function.location,
    )
