"""Runs a short graph of plain arithmetic in NumPy, which takes a tenth of TensorFlow's time.

Both round each of these operations exactly, so they give the same bits. Where they could differ, or
TensorFlow would fail, a `FloatingPointError` hands the call back to TensorFlow.
"""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.fastpaths import switches
from fedlab.graphs import tf
from fedlab.graphs.data import values
from fedlab.graphs.running import loader
from fedlab.language import ir, structure, types

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_INTEGERS = (np.dtype(np.int32), np.dtype(np.int64))
_NUMBERS = _FLOATS + _INTEGERS


def _check(condition: Any) -> Any:
    if not condition.all():
        raise FloatingPointError
    return condition


_OPERATIONS: dict[str, tuple[Callable[..., Any], Sequence[Any]]] = {
    "AddV2": (np.add, _NUMBERS),
    "Sub": (np.subtract, _NUMBERS),
    "Mul": (np.multiply, _NUMBERS),
    "Neg": (np.negative, _NUMBERS),
    "Square": (np.square, _NUMBERS),
    "Greater": (np.greater, _NUMBERS),
    "RealDiv": (np.true_divide, _FLOATS),
    "DivNoNan": (lambda x, y: x / _check(y), _FLOATS),
    "FloorDiv": (np.floor_divide, _INTEGERS),
}
_UPDATES = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}


class _Plan(NamedTuple):
    """Values are numbered, the inputs first. `start` has the constants among the others."""

    start: list[Any]
    operations: list[tuple[Callable[..., Any], list[int], int]]
    floats: list[list[int]]
    outputs: list[int]


class _Value(NamedTuple):
    number: int
    shape: tuple[int, ...]
    dtype: Any


_plans: weakref.WeakKeyDictionary[ir.Node, _Plan | None] = weakref.WeakKeyDictionary()


def suits(node: ir.CompiledComputation) -> bool:
    return _plan_of(node) is not None


def call(node: ir.CompiledComputation, argument: Any) -> Any:
    """The result, or None if TensorFlow must run it."""
    if not (plan := _plan_of(node)) or not switches.is_on("small_arithmetic"):
        return None
    made = [*map(values.view, values.components(argument)), *plan.start]
    try:
        with np.errstate(all="raise"):
            for operation, operands, result in plan.operations:
                made[result] = operation(*[made[at] for at in operands])
            for same in plan.floats:  # A subnormal number underflows. TensorFlow reads it as 0.
                np.concatenate([made[at] for at in same], axis=None) * 0.999
    except FloatingPointError:
        return None
    results = [np.asarray(made[at]) for at in plan.outputs]
    return structure.pack_sequence_as(node.type_signature.result, results)


def _plan_of(node: ir.CompiledComputation) -> _Plan | None:
    try:
        return _plans[node]
    except KeyError:
        pass
    try:
        _plans[node] = _Planner(node).plan()
    except (LookupError, TypeError, ValueError):  # If the graph is wrong, loading it says how.
        _plans[node] = None
    return _plans[node]


class _Planner:
    """It reads the GraphDef, since loading a graph takes as long as hundreds of calls."""

    def __init__(self, node: ir.CompiledComputation) -> None:
        loaded, self._graph, signature = loader.load(node.graph), node.graph, node.type_signature
        given, self._results = map(values.components, (signature.parameter, signature.result))
        if loaded.has_functions or not all(map(types.has_fixed_shape, given + self._results)):
            raise TypeError("Its size is not known.")
        self._nodes = {one.name: one for one in loaded.graph_def().node}
        self._numbers = 0
        self._grow(0)
        self._values: list[_Value] = []
        self._constants: dict[int, Any] = {}
        self._operations: list[tuple[Callable[..., Any], list[int], int]] = []
        self._variables: dict[str, _Value] = {}
        self._outputs: dict[str, list[Any]] = {
            name.removesuffix(":0"): [self._new(kind.shape, kind.dtype)]
            for name, kind in zip(node.graph.inputs, given, strict=True)
        }

    def plan(self) -> _Plan:
        inputs = len(self._values)
        results = list(map(self._tensor, self._graph.outputs))
        if self._graph.effects:
            self._visit(self._graph.effects)
        for value, kind in zip(results, self._results, strict=True):
            if value[1:] != (kind.shape, kind.dtype):
                raise TypeError("A result has not the declared type.")
        floats = ([one.number for one in self._values if one.dtype == kind] for kind in _FLOATS)
        return _Plan(
            [self._constants.get(value.number) for value in self._values[inputs:]],
            self._operations,
            list(filter(None, floats)),
            [value.number for value in results],
        )

    def _grow(self, numbers: int) -> None:
        self._numbers += numbers
        if not loader.is_little_work(self._numbers, len(self._nodes)):
            raise ValueError("It is not short.")

    def _new(self, shape: tuple[int, ...], dtype: Any) -> _Value:
        self._grow(math.prod(shape))
        self._values.append(_Value(len(self._values), shape, dtype))
        return self._values[-1]

    def _tensor(self, name: str) -> Any:
        node, _, index = name.partition(":")
        return self._visit(node)[int(index or 0)]

    def _visit(self, name: str) -> list[Any]:
        """Control inputs put the reads and writes of a variable in the order of the program."""
        if name not in self._outputs:
            node = self._nodes[name]
            self._outputs[name] = []  # In a cycle it has no output.
            for control in (one[1:] for one in node.input if one[0] == "^"):
                self._visit(control)
            inputs = [self._tensor(one) for one in node.input if one[0] != "^"]
            self._outputs[name] = self._run(node, inputs)
        return self._outputs[name]

    def _run(self, node: Any, inputs: list[Any]) -> list[Any]:
        variables = self._variables
        match node.op:
            case "Identity" | "IdentityN" | "NoOp":
                return inputs
            case "Const":
                return [self._constant(node.attr["value"].tensor)]
            case "Cast" if not node.attr["Truncate"].b:
                dtype = np.dtype(tf.as_dtype(node.attr["DstT"].type).as_numpy_dtype)
                if dtype in _NUMBERS:
                    cast = functools.partial(np.asarray, dtype=dtype)
                    return [self._apply(cast, _NUMBERS, inputs)]
            case "Assert":
                return [self._apply(_check, [np.dtype(bool)], inputs[:1])]
            case "VarHandleOp":
                return [node.name]
            case "ReadVariableOp":
                return [variables[inputs[0]]]
            case "AssignVariableOp":
                variables[inputs[0]] = inputs[1]
                return []
            case "AssignAddVariableOp" | "AssignSubVariableOp":
                operands = [variables[inputs[0]], inputs[1]]
                if operands[0].shape == operands[1].shape:
                    variables[inputs[0]] = self._apply(*_OPERATIONS[_UPDATES[node.op]], operands)
                    return []
        return [self._apply(*_OPERATIONS[node.op], inputs)]

    def _constant(self, tensor: Any) -> _Value:
        shape = tuple(dim.size for dim in tensor.tensor_shape.dim)
        value = self._new(shape, np.dtype(tf.as_dtype(tensor.dtype).as_numpy_dtype))
        self._constants[value.number] = tf.make_ndarray(tensor)
        return value

    def _apply(self, function: Callable[..., Any], dtypes: Sequence[Any], on: list[Any]) -> _Value:
        numbers, shapes, kinds = zip(*on, strict=True)
        if len(set(kinds)) > 1 or kinds[0] not in dtypes:
            raise TypeError("NumPy may round otherwise.")
        dtype = function(*[np.ones((), kind) for kind in kinds]).dtype
        result = self._new(np.broadcast_shapes(*shapes), dtype)
        self._operations.append((function, list(numbers), result.number))
        return result
