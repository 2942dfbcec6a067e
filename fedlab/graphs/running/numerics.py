"""Finds where a NaN or an Inf first appears, by running a copy of a graph that checks each node."""

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from fedlab.graphs import on_demand, tf
from fedlab.graphs.data import datasets, values
from fedlab.graphs.data.datasets import Dataset
from fedlab.graphs.data.specs import DTYPE_NUMBERS
from fedlab.graphs.protos import graph_defs, lines
from fedlab.graphs.running import calling, loader
from fedlab.language import ir, structure
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine
from fedlab.language.types import Type

# Private, but nothing public tells the dtypes of a node in a GraphDef.
op_def_registry = on_demand("tensorflow.python.framework.op_def_registry")

MAX_ELEMENTS = 1_000_000

_FLOATS = frozenset(DTYPE_NUMBERS[name] for name in ("float16", "bfloat16", "float32", "float64"))
_HANDLES = frozenset(DTYPE_NUMBERS[name] for name in ("resource", "variant"))
_WRITES = re.compile("^(WriteFile|Save|Write.*Summary|DatasetToTFRecord)")
_MARK = "fedlab found a non-finite number in "


def can_run_again(graph: ir.TensorFlowGraph) -> bool:
    """Whether a run that nobody asked for would leave no mark."""
    return not graph.python_callbacks and not any(map(_WRITES.match, loader.load(graph).ops))


@dataclasses.dataclass(frozen=True)
class Search:
    made: bool
    """Whether to pass over operations that had such a number among their inputs."""
    only_nan: bool = False
    with_reads: bool = True
    """Whether to count what is read from a variable or an iterator, whose inputs cannot be seen."""


def first_operation(
    node: ir.CompiledComputation, argument: Any, search: Search
) -> tuple[str, SourceLine | None] | None:
    """The first operation with such a number in its result, and its line."""
    graph_def = tf.compat.v1.GraphDef.FromString(node.graph.graph_def)
    _add_checks(graph_def.node, None, search)
    for function in graph_def.library.function:
        _add_checks(function.node_def, function, search)
    graph_defs.name_functions_by_content(graph_def)
    checked = dataclasses.replace(node.graph, graph_def=graph_def.SerializeToString())
    tensors = values.to_tensors(argument, node.type_signature.parameter)
    try:
        calling.run(loader.LoadedGraph(checked).function, tensors, checked.lines)
    except ComputationError as error:
        if found := re.search(rf"{_MARK}(\w+)", error.reason):
            return found[1], error.source
    return None


def _add_checks(nodes: Any, function: Any, search: Search) -> None:
    """Whatever uses a node's result waits for its check, so the first to fail is the earliest."""
    original, guarded = list(nodes), {}
    for node in original:
        op = op_def_registry.get(node.op)
        if node.op == "PrintV2":
            node.op, node.input[0] = "NoOp", f"^{node.input[0].partition(':')[0]}"
            node.ClearField("attr")
            if function and node.input[0][1:] not in {other.name for other in original}:
                del node.input[0]  # It printed an argument, which is no node.
        elif op and lines.is_tagged(node.name) and not any(graph_defs.function_references(node)):
            given = [
                (t, d)
                for t, (_, d) in zip(node.input, _arguments(op.input_arg, node), strict=False)
            ]
            if not search.with_reads and any(dtype in _HANDLES for _, dtype in given):
                continue
            inputs = [
                (tensor, dtype) for tensor, dtype in given if search.made and dtype in _FLOATS
            ]
            for index, (output, dtype) in enumerate(_arguments(op.output_arg, node)):
                if dtype in _FLOATS:
                    tensor = f"{node.name}:{output if function else index}"
                    check = _Check(
                        nodes, f"{node.name}/check_{index}", bool(function), search.only_nan
                    )
                    guarded[tensor] = check.guard(tensor, dtype, inputs, _MARK + node.op)
    for node in original:
        node.input[:] = [guarded.get(t) or guarded.get(f"{t}:0") or t for t in node.input]
    for key, tensor in list(function.ret.items()) if function else ():
        function.ret[key] = guarded.get(tensor, tensor)


def _arguments(declared: Sequence[Any], node: Any) -> Iterator[tuple[str, int]]:
    """Each tensor's name, as a function writes it after the node's, and its dtype."""
    defaults = {attr.name: attr.default_value for attr in op_def_registry.get(node.op).attr}

    def attr(name: str) -> Any:
        return node.attr[name] if name in node.attr else defaults[name]

    for argument in declared:
        if argument.type_list_attr:
            dtypes = list(attr(argument.type_list_attr).list.type)
        else:
            count = attr(argument.number_attr).i if argument.number_attr else 1
            dtypes = [argument.type or attr(argument.type_attr).type] * count
        yield from ((f"{argument.name}:{index}", dtype) for index, dtype in enumerate(dtypes))


class _Check:
    def __init__(self, nodes: Any, prefix: str, in_function: bool, only_nan: bool) -> None:
        self._only_nan = only_nan
        self._nodes, self._prefix, self._in_function = nodes, prefix, in_function

    def guard(self, tensor: str, dtype: int, inputs: Sequence[tuple[str, int]], text: str) -> str:
        """The same tensor, once it has been found finite or one of the inputs has not."""
        excuses = [self._add("LogicalNot", self._is_finite(*pair)) for pair in inputs]
        either = functools.partial(self._add, "LogicalOr")
        passes = functools.reduce(either, excuses, self._is_finite(tensor, dtype))
        check = self._nodes.add(
            name=f"{self._prefix}/assert", op="Assert", input=[passes, self._constant(text)]
        )
        check.attr["T"].list.type.append(tf.string.as_datatype_enum)
        return self._add("Identity", tensor, f"^{check.name}", dtype=dtype)

    def _is_finite(self, tensor: str, dtype: int) -> str:
        flat = self._add("Reshape", tensor, self._constant([-1]), dtype=dtype)
        sound = self._add("IsNan" if self._only_nan else "IsFinite", flat, dtype=dtype)
        sound = self._add("LogicalNot", sound) if self._only_nan else sound
        return self._add("All", sound, self._constant(0))

    def _constant(self, value: Any) -> str:
        name = graph_defs.add_constant(self._nodes, f"{self._prefix}/{len(self._nodes)}", value)
        return name + ":output:0" * self._in_function

    def _add(self, op: str, *inputs: str, dtype: int | None = None) -> str:
        node = self._nodes.add(name=f"{self._prefix}/{len(self._nodes)}", op=op, input=inputs)
        if dtype is not None:
            node.attr["T"].type = dtype
        output = op_def_registry.get(op).output_arg[0].name
        return f"{node.name}:{output}:0" if self._in_function else node.name


def first_element(dataset: Dataset, element: Type, only_nan: bool) -> tuple[int, int] | None:
    """The first element that is not finite, among the first million, and which of its tensors."""

    @tf.autograph.experimental.do_not_convert
    def flaws(item: Any) -> Any:
        return tf.stack(
            [_has_flaw(component, only_nan) for component in structure.flatten(item)] or [False]
        )

    flags = datasets.map_elements(
        datasets.in_tensorflow(dataset).take(MAX_ELEMENTS), flaws, element, None
    )
    flawed = flags.enumerate().filter(
        tf.autograph.experimental.do_not_convert(lambda _, row: tf.reduce_any(row))
    )
    with graph_defs.failures_explained():
        for index, row in flawed.take(1):
            return int(index), int(row.numpy().argmax())
    return None


def _has_flaw(tensor: Any, only_nan: bool) -> Any:
    if tensor.dtype.is_complex:
        tensor = tf.abs(tensor)
    if not tensor.dtype.is_floating:
        return False
    return tf.reduce_any(tf.math.is_nan(tensor) if only_nan else ~tf.math.is_finite(tensor))
