"""Turns a function that uses no placed value into one TensorFlow graph."""

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data import datasets, specs, values
from fedlab.graphs.defining import staging
from fedlab.graphs.operators import interpreting, overflow
from fedlab.graphs.running import loader
from fedlab.language import ir, operators, structure, types
from fedlab.language.types import FederatedType, FunctionType, Type

MAX_FUSED = 128

_fused: collections.OrderedDict[str, ir.TensorFlowGraph] = collections.OrderedDict()
_lock = threading.Lock()


def as_local(function: ir.Node) -> ir.LocalFunction:
    """A function as a leaf runs it: as one graph if it can be, and else call by call."""
    if isinstance(function, ir.LocalFunction):
        return function
    is_graph = has_tensorflow() and can_fuse(function)
    return (
        interpreting.Interpreted(function)
        if is_local(function) and not is_graph
        else fuse(function)
    )


def can_fuse(function: ir.Node) -> bool:
    functions = (node for node in ir.walk(function) if isinstance(node, ir.LocalFunction))
    return is_local(function) and all(isinstance(one, ir.CompiledComputation) for one in functions)


def is_local(function: ir.Node) -> bool:
    """Whether it is a closed function from data to data, with nothing to place or load inside."""
    signature = function.type_signature
    return (
        isinstance(signature, FunctionType)
        and not function.free_names
        and not any(types.contains(part, FunctionType) for part in signature.children())
        and all(map(_stays_here, ir.walk(function)))
    )


def _stays_here(node: ir.Node) -> bool:
    return not (isinstance(node, ir.Data) or types.contains(node.type_signature, FederatedType))


def fuse(function: ir.Node) -> ir.CompiledComputation:
    """The graph keeps the function's name, line and type."""
    if isinstance(function, ir.CompiledComputation):
        return function
    signature, name = function.type_signature, getattr(function, "name", "lambda")
    assert isinstance(signature, FunctionType)

    def body(tensors: Sequence[Any]) -> list[Any]:
        parameter = signature.parameter
        argument = None if parameter is None else structure.pack_sequence_as(parameter, tensors)
        return structure.flatten(interpreting.evaluate(function, {}, _emit)(argument))

    graphs = (n.graph for n in ir.walk(function) if isinstance(n, ir.CompiledComputation))
    lines = {tag: line for graph in graphs for tag, line in graph.lines.items()}
    with _lock:
        if function.fingerprint not in _fused:
            if not can_fuse(function):
                raise TypeError(
                    f"{name} is not TensorFlow code alone, so a leaf cannot run it. Put a "
                    "ReferenceResolvingExecutor above the leaf."
                )
            _fused[function.fingerprint] = staging.stage_flat(body, signature.parameter)
            if len(_fused) > MAX_FUSED:
                _fused.popitem(last=False)
        graph = _fused[function.fingerprint]
        if any(graph.lines.get(tag) != line for tag, line in lines.items()):  # The code has moved.
            graph = dataclasses.replace(graph, lines={**graph.lines, **lines})
            _fused[function.fingerprint] = graph
    return ir.CompiledComputation(graph, signature, name=name, location=function.location)


def _emit(node: ir.Node) -> Any:
    """A constant of the graph that is being staged, or a function that adds to that graph."""
    match node:
        case ir.Literal():
            return tf.constant(node.value, specs.tf_dtype(node.type_signature.dtype))
        case ir.CompiledComputation():
            return functools.partial(_call, node)
    assert isinstance(node, ir.Intrinsic)
    return functools.partial(_SEQUENCE_RULES[node.operator], node.type_signature)


def _call(node: ir.CompiledComputation, argument: Any) -> Any:
    outputs = loader.call_in_graph(node.graph, values.components(argument))
    return structure.pack_sequence_as(node.type_signature.result, outputs)


def _map(signature: Any, argument: Any) -> Any:
    function, variant = argument
    element = signature.parameter[1].element
    dataset = datasets.from_variant(variant, element)
    mapped = datasets.map_elements(dataset, function, element, signature.result.element)
    return datasets.to_variant(mapped)


def _fold(variant: Any, element: Type, zero: Any, function: Callable[[Any, Any], Any]) -> Any:
    return datasets.reduce_elements(
        datasets.from_variant(variant, element), zero, function, element
    )


def _reduce(signature: Any, argument: Any) -> Any:
    variant, zero, function = argument
    element = signature.parameter[0].element
    return _fold(variant, element, zero, lambda *pair: function(structure.unnamed(*pair)))


def _sum(signature: Any, variant: Any) -> Any:
    element = signature.parameter.element
    zero = structure.map_structure(lambda t: tf.zeros(t.shape, specs.tf_dtype(t.dtype)), element)
    estimates = [tf.zeros(each.shape, tf.float64) for each in overflow.zero_estimates(element)]

    def add(totals: Any, item: Any) -> Any:
        added = overflow.add_to_estimates(totals[1], item, element)
        total = structure.map_structure(tf.add, totals[0], item)
        return structure.unnamed(total, structure.unnamed(*added))

    start = structure.unnamed(zero, structure.unnamed(*estimates))
    total, estimates = _fold(variant, element, start, add)
    overflow.warn_in_graph("sequence_sum", total, estimates, element)
    return total


_SEQUENCE_RULES = {
    operators.SEQUENCE_MAP: _map,
    operators.SEQUENCE_REDUCE: _reduce,
    operators.SEQUENCE_SUM: _sum,
}
