"""Graphs in the form that XLA compiles, which is also where IREE starts."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.graphs import quiet, tf
from fedlab.graphs.compiling import xla_checks
from fedlab.graphs.compiling.xla_checks import Uncompilable
from fedlab.graphs.operators import arithmetic
from fedlab.graphs.operators.aggregations import Operation
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import calling, loader
from fedlab.language import ir, types
from fedlab.language.errors import ComputationError
from fedlab.language.types import FunctionType, SequenceType, TensorType, Type

# From flat tensors to flat tensors, followed by a scalar that says whether all checks passed.
Program = Callable[[Sequence[Any]], list[Any]]


def refusal(compiler: str, node: ir.CompiledComputation, cause: Uncompilable) -> TypeError:
    defined = f"\nIt was defined at {node.location.quote()}" if node.location else ""
    return TypeError(
        f"{compiler} cannot compile {node.name}, of type {node.type_signature}, because {cause}. "
        f"Run it in the local context, fl.contexts.local().{defined}"
    )


class XlaComputationFactory(arithmetic.TensorFlowComputationFactory):
    """Builds the aggregations for a leaf that compiles, and refuses the types that it cannot."""

    def _make(self, operation: Operation, signature: FunctionType) -> ir.CompiledComputation:
        node = super()._make(operation, signature)
        try:
            check_signature(node.type_signature)
        except Uncompilable as cause:
            raise refusal("XLA or IREE", node, cause) from None
        return node


def check_signature(signature: Type) -> None:
    if types.contains(signature, SequenceType):
        raise Uncompilable("it takes or returns a dataset")
    for part in types.walk(signature):
        if isinstance(part, TensorType) and part.dtype.kind == "U":
            raise Uncompilable("it takes or returns a string")


_REFUSED_OPS = {
    r"Dataset|Iterator": "it uses a dataset",
    r"PyFunc": "it calls Python",
    r"HashTable|LookupTable": "it uses a lookup table",
    r"VarHandleOp|Variable": "it uses a variable",
    r"^Print": "it prints",
}


def _check_ops(graph_def: graph_defs.GraphDef) -> None:
    nodes = list(graph_defs.all_nodes(graph_def))
    for pattern, cause in _REFUSED_OPS.items():
        if op := next((node.op for node in nodes if re.search(pattern, node.op)), None):
            raise Uncompilable(f"{cause} (the op {op})")
    for node in nodes:
        if any(seed in node.attr and node.attr[seed].i for seed in ("seed", "seed2")):
            raise Uncompilable(f"the seed of its op {node.op} would be ignored")


def with_checks(graph: ir.TensorFlowGraph) -> loader.LoadedGraph:
    """The graph with a last output that says whether all its checks passed."""
    loaded = loader.load(graph)
    if "checked" not in loaded.derived:
        graph_def = tf.compat.v1.GraphDef.FromString(graph.graph_def)
        _check_ops(graph_def)
        passed = xla_checks.add_checks(graph_def)
        graph_defs.name_functions_by_content(graph_def)
        outputs = (*graph.outputs, passed)
        checked = ir.TensorFlowGraph(graph_def.SerializeToString(), graph.inputs, outputs)
        loaded.derived["checked"] = loader.LoadedGraph(checked)
    return loaded.derived["checked"]


def jit(function: Callable[..., Any]) -> Any:
    return tf.function(lambda *args: list(function(*args)), jit_compile=True, autograph=False)


def compile_graph(graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> Program:
    """For tensors of the specs `inputs`. XLA does its part, and may refuse, on the first call."""
    try:
        with quiet.without_warnings():
            concrete = jit(with_checks(graph).function).get_concrete_function(*inputs)
    except (TypeError, ValueError) as error:
        raise explain(str(error)) from None

    def program(tensors: Sequence[Any]) -> list[Any]:
        try:
            return calling.run(concrete, tensors)
        except ComputationError as error:
            raise explain(error.reason) from None

    return program


def explain(message: str) -> Uncompilable:
    """The cause in one of XLA's long messages."""
    if found := re.search(r"No registered '(\w+)' OpKernel", message):
        strings = "DT_STRING" in message or re.search("String|Regex", found[1])
        cause = "it computes with strings" if strings else "there is no kernel for what it does"
        return Uncompilable(f"{cause} (the op {found[1]})")
    if found := re.search(r"with op (\w+) must be a compile-time constant", message):
        return Uncompilable(f"a size depends on the value of a tensor (the op {found[1]})")
    first_line = message.removeprefix("Failed getting HLO text: '").strip().partition("\n")[0]
    return Uncompilable(f'XLA says "{first_line}"')
