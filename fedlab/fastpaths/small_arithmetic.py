"""Runs a short graph of plain arithmetic in NumPy, which takes a tenth of TensorFlow's time.

Both round each of these operations exactly, so they give the same bits.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fedlab.fastpaths import switches
from fedlab.graphs import tf
from fedlab.graphs.data import values
from fedlab.graphs.running import loader
from fedlab.language import ir, structure

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "AddV2": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.true_divide,
    "Neg": np.negative,
    "Square": np.square,
    "Identity": np.asarray,
}
_DTYPES = ("float32", "float64", "int32", "int64")


class _Plan(NamedTuple):
    """Values are numbered: the inputs, then the constants, then the result of each operation."""

    constants: list[Any]
    operations: list[tuple[Callable[..., Any], list[int]]]
    outputs: list[int]


_plans: weakref.WeakKeyDictionary[ir.Node, _Plan | None] = weakref.WeakKeyDictionary()


def suits(node: ir.CompiledComputation) -> bool:
    if node not in _plans:
        is_short = loader.load(node.graph).runs_inline
        _plans[node] = _plan(loader.load_for(node).function) if is_short else None
    return _plans[node] is not None


def call(node: ir.CompiledComputation, argument: Any) -> Any:
    """The result, or None if TensorFlow must run it."""
    if not (plan := _plans.get(node)) or not switches.is_on("small_arithmetic"):
        return None
    made = [*map(values.view, values.components(argument)), *plan.constants]
    try:
        with np.errstate(all="raise"):
            for operation, operands in plan.operations:
                made.append(operation(*[made[at] for at in operands]))
            for value in made:  # It underflows for a subnormal number, which TensorFlow reads as 0.
                np.multiply(value, 0.999)
    except FloatingPointError:
        return None
    results = [np.asarray(made[at]) for at in plan.outputs]
    return structure.pack_sequence_as(node.type_signature.result, results)


def _plan(function: Any) -> _Plan | None:
    every = function.graph.get_operations()
    if not all(map(_is_plain, every)):
        return None
    constants = [op.outputs[0] for op in every if op.type == "Const"]
    operations = [op for op in every if op.type in _OPERATIONS]
    tensors = [*function.inputs, *constants, *(op.outputs[0] for op in operations)]
    number = {tensor.name: at for at, tensor in enumerate(tensors)}
    return _Plan(
        [np.asarray(tf.get_static_value(tensor)) for tensor in constants],
        [(_OPERATIONS[op.type], [number[t.name] for t in op.inputs]) for op in operations],
        [number[tensor.name] for tensor in function.outputs],
    )


def _is_plain(op: Any) -> bool:
    if op.type not in (*_OPERATIONS, "Placeholder", "Const"):
        return False
    dtype = op.outputs[0].dtype
    return dtype.name in _DTYPES and (dtype.is_floating or op.type != "RealDiv")
