"""Runs a graph of elementwise arithmetic on a whole batch's tensors, with no loop over clients."""

from collections.abc import Sequence
from typing import Any

from fedlab.graphs import tf

# Each is rounded exactly, so a number's result does not depend on what lies beside it in memory.
# Roots, logarithms and the like take one path for a lone number and another for a vector.
_EXACT = frozenset(
    {
        *("Add", "AddV2", "Sub", "Mul", "RealDiv", "FloorDiv", "FloorMod", "Neg", "Abs", "Square"),
        *("Maximum", "Minimum", "Floor", "Ceil", "Cast", "Identity", "SelectV2"),
        *("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"),
        *("LogicalAnd", "LogicalOr", "LogicalNot"),
    }
)
_PASSING = frozenset({"Placeholder", "Const", "Identity"})
# What these make of a NaN or a negative zero depends on the instruction.
_NOT_FOR_FLOATS = frozenset({"Cast", "Maximum", "Minimum"})
_DTYPES = frozenset({"bool", "int32", "int64", "float32", "float64"})
_MOST_NUMBERS = 1024  # With larger tensors the loop costs nothing, and takes less memory.


def suits(function: Any) -> bool:
    return all(map(_is_elementwise, function.graph.get_operations()))


def _is_elementwise(op: Any) -> bool:
    if op.type not in (*_EXACT, "Placeholder", "Const") or op.control_inputs:
        return False
    (result,) = op.outputs
    count = result.shape.num_elements()
    is_small = result.dtype.name in _DTYPES and count is not None and count <= _MOST_NUMBERS
    return is_small and (
        op.type in _PASSING or all(_is_safe_operand(op, tensor) for tensor in op.inputs)
    )


def _is_safe_operand(op: Any, tensor: Any) -> bool:
    """TensorFlow regroups chains of arithmetic by their shapes, which changes how floats round."""
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    is_given = tensor.op.type in ("Placeholder", "Const")
    return not tensor.dtype.is_floating or (is_given and op.type not in _NOT_FOR_FLOATS)


def apply(function: Any, count: Any, inputs: Sequence[Any], stacked: Sequence[bool]) -> list[Any]:
    """Copies it into the graph that is being staged. A stacked tensor has the clients in front."""
    made = dict(zip((t.name for t in function.inputs), inputs, strict=True))
    has_clients = {
        t.name for t, is_stacked in zip(function.inputs, stacked, strict=True) if is_stacked
    }
    graph = tf.compat.v1.get_default_graph()
    for op in function.graph.get_operations():
        if op.type == "Placeholder":
            continue
        (result,) = op.outputs
        operands = []
        for tensor in op.inputs:
            operands.append(made[tensor.name])
            if tensor.name in has_clients:
                has_clients.add(result.name)
                for _ in range(result.shape.rank - tensor.shape.rank):
                    operands[-1] = tf.expand_dims(operands[-1], 1)
        attrs = {name: value for name, value in op.node_def.attr.items() if name[0] != "_"}
        made[result.name] = graph.create_op(op.type, operands, attrs=attrs).outputs[0]
    return [
        made[t.name] if t.name in has_clients else tf.broadcast_to(made[t.name], [count, *t.shape])
        for t in function.outputs
    ]
