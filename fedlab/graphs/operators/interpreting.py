"""Runs a function that uses no placed value, call by call, where it cannot be one graph."""

from collections.abc import Callable
from typing import Any

from fedlab.graphs.data import datasets
from fedlab.graphs.operators import overflow
from fedlab.graphs.operators.in_numpy import NUMPY_FACTORY
from fedlab.kernel import call_state, local_function
from fedlab.language import ir, operators, structure
from fedlab.language.errors import ComputationError
from fedlab.language.programs import steps
from fedlab.language.types import FunctionType


def evaluate(node: ir.Node, scope: dict[str, Any], primitive: Callable[[ir.Node], Any]) -> Any:
    """Data is nested structs, and a function is Python's. `primitive` gives a childless node's."""

    def within(part: ir.Node, names: dict[str, Any] = scope) -> Any:
        return evaluate(part, names, primitive)

    match node:
        case ir.Reference():
            return scope[node.name]
        case ir.Selection():
            return within(node.source)[node.index]
        case ir.Struct():
            return structure.with_values(node.elements, list(map(within, node.elements)))
        case ir.Block():
            inner = dict(scope)
            for name, value in node.locals:
                inner[name] = evaluate(value, inner, primitive)
            return evaluate(node.result, inner, primitive)
        case ir.Call():
            return within(node.function)(None if node.argument is None else within(node.argument))
        case ir.Lambda():
            captured = {name: scope[name] for name in node.free_names}
            return lambda given: within(node.result, {**captured, str(node.parameter_name): given})
    return primitive(node)


class Interpreted(ir.LocalFunction):
    """A lambda or a sequence operator, as a function that a leaf can run."""

    def __init__(self, body: ir.Node) -> None:
        assert isinstance(body.type_signature, FunctionType)
        super().__init__(body.type_signature, steps.function_name(body), body.location)
        self.body = body

    def _content(self) -> object:
        return self.body.fingerprint


@local_function.call.register
def _call(function: Interpreted, argument: Any) -> Any:
    return evaluate(function.body, {}, _primitive)(argument)


def _primitive(node: ir.Node) -> Any:
    if isinstance(node, ir.Literal):
        return node.value
    if isinstance(node, ir.Intrinsic):
        return lambda argument: _SEQUENCE_RULES[node.operator](node.type_signature, argument)
    return lambda argument: local_function.call(node, argument)


def map_now(signature: Any, argument: Any) -> Any:
    """`sequence_map`, for all elements at once: a dataset that calls Python cannot be sent."""
    function, sequence = argument
    if datasets.is_endless(sequence):
        raise ComputationError(
            "this sequence never ends, and a Python step is applied to all of it at once. Shorten "
            "it with take()."
        )
    elements = datasets.iterate(sequence, signature.parameter[1].element)
    return datasets.from_elements(list(map(function, elements)), signature.result.element)


def _reduce(signature: Any, argument: Any) -> Any:
    sequence, total, function = argument
    for element in datasets.iterate(sequence, signature.parameter[0].element):
        total = function(structure.unnamed(total, element))
    return total


def _sum(signature: Any, sequence: Any) -> Any:
    adding, tally = NUMPY_FACTORY.sum_of(signature.result), overflow.Tally(signature.result)
    total = adding.zero
    for element in datasets.iterate(sequence, signature.result):
        total = local_function.call(adding.merge, structure.unnamed(total, element))
        tally.add(element)
    call_state.current().observer.warn(tally.warnings("sequence_sum"))
    return total


_SEQUENCE_RULES = {
    operators.SEQUENCE_MAP: map_now,
    operators.SEQUENCE_REDUCE: _reduce,
    operators.SEQUENCE_SUM: _sum,
}
