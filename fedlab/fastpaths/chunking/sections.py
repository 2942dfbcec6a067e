"""Finds the stretch of a program in which the clients' values are too large to hold all at once.

Such a *section* takes values from the clients' steps to their aggregations, and needs no result of
those. So it can run on a few clients at a time, with the totals carried along.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from fedlab.compiler.bind_calls import bind_calls
from fedlab.language import ir, operators, structure, types
from fedlab.language.placements import CLIENTS
from fedlab.language.type_system import shapes
from fedlab.language.types import FederatedType, TensorType, Type

MAX_HELD_BYTES = 256 * 2**20

Binding = tuple[str, ir.Node]

_MAKING = (operators.MAP, operators.EVAL_AT_CLIENTS)


@dataclasses.dataclass(frozen=True)
class Section:
    """The bindings of a block, in three parts that may run in this order."""

    before: list[Binding]
    inside: list[Binding]
    after: list[Binding]
    inputs: frozenset[str]
    outputs: list[str]
    """The names inside that are used afterwards."""
    bytes_per_client: int

    @property
    def has_own_aggregation(self) -> bool:
        return any(_operator(node) is operators.AGGREGATE for _, node in self.inside)


def plan(block: ir.Block, clients: int) -> tuple[list[Section], ir.Block | None]:
    """Its sections, and the rest of it if it has any. Its inner computations may be written out."""
    if not any(made_bytes(node) * clients > MAX_HELD_BYTES for node in ir.walk(block)):
        return [], None
    whole = bind_calls(ir.transform_upwards(block, _inlined))
    sections: list[Section] = []
    if not isinstance(whole, ir.Block):  # The large step is in a function that is not called here.
        return [], None
    whole = _without_packing(whole)
    left: Sequence[Binding] = whole.locals
    while section := _find_section(left, whole.result, clients):
        sections.append(section)
        left = section.after
    return sections, ir.Block(left, whole.result, location=block.location) if sections else None


def _inlined(node: ir.Node) -> ir.Node:
    """So that a step in one computation can be folded by an aggregation in another."""
    function: Any = node.function if isinstance(node, ir.Call) else None
    if not isinstance(function, ir.Lambda) or not types.placements_in(function.type_signature):
        return node
    bindings = [(str(function.parameter_name), argument) for argument in node.children()[1:]]
    return ir.Block(bindings, function.result, location=node.location)


def _without_packing(block: ir.Block) -> ir.Block:
    """A struct that only carries values into or out of a computation would seem to hold them."""
    packed: dict[str, ir.Node] = {}

    def unpack(node: ir.Node, visit: ir.Visit) -> ir.Node:
        if node.free_names.isdisjoint(packed):
            return node
        if isinstance(node, ir.Reference):
            return packed[node.name]
        node = ir.map_children(node, visit)
        if isinstance(node, ir.Selection) and isinstance(node.source, ir.Struct):
            return node.source.elements[node.index]
        return node

    bindings = []
    for name, node in block.locals:
        node = ir.transform(node, unpack)
        if isinstance(node, ir.Call | ir.Data) or not types.placements_in(node.type_signature):
            bindings.append((name, node))
        else:
            packed[name] = node
    return ir.Block(bindings, ir.transform(block.result, unpack), location=block.location)


def _find_section(bindings: Sequence[Binding], result: ir.Node, clients: int) -> Section | None:
    """The first, if there is one. The bindings are in the form that `bind_calls` gives them."""

    def is_large(node: ir.Node) -> bool:
        return made_bytes(node) * clients > MAX_HELD_BYTES

    first = next((at for at, (_, node) in enumerate(bindings) if is_large(node)), None)
    if first is None:
        return None
    if first and _operator(bindings[first - 1][1]) is operators.ZIP_AT_CLIENTS:
        first -= 1  # Zipped inside, a broadcast value stays one value.
    inside, others = [bindings[first]], list[Binding]()
    on_clients, unready = {bindings[first][0]}, set[str]()
    for name, node in bindings[first + 1 :]:
        operator, uses = _operator(node), node.free_names
        belongs = operator and uses.isdisjoint(unready) and (uses & on_clients or is_large(node))
        if belongs and operator in (*_MAKING, operators.ZIP_AT_CLIENTS):
            inside.append((name, node))
            on_clients.add(name)
            continue
        is_folded = belongs and operator and operator.kind == "aggregate"
        (inside if is_folded else others).append((name, node))
        if uses & (on_clients | unready):
            unready.add(name)

    needed, early, after = set(_free(inside)), list[Binding](), list[Binding]()
    for name, node in reversed(others):
        (early if name in needed else after).insert(0, (name, node))
        needed |= node.free_names if name in needed else set()
    used = _free(after) | result.free_names
    outputs = [(name, node) for name, node in inside if name in used]
    if sum(_client_bytes(node.type_signature) for _, node in outputs) * clients > MAX_HELD_BYTES:
        return None
    return Section(
        [*bindings[:first], *early],
        inside,
        after,
        _free(inside) - {name for name, _ in inside},
        [name for name, _ in outputs],
        sum(made_bytes(node) for _, node in inside),
    )


def _free(bindings: Iterable[Binding]) -> frozenset[str]:
    return frozenset().union(*(node.free_names for _, node in bindings))


def _operator(node: ir.Node) -> operators.Operator | None:
    is_operator = isinstance(node, ir.Call) and isinstance(node.function, ir.Intrinsic)
    return node.function.operator if is_operator else None  # type: ignore[attr-defined]


def made_bytes(node: ir.Node) -> int:
    """What a step adds on each client. Picking a field, or regrouping fields, adds nothing."""
    if _operator(node) not in _MAKING:
        return 0
    operands = ir.walk(node.argument)  # type: ignore[attr-defined]
    computes = any(isinstance(operand, ir.LocalFunction) for operand in operands)
    return _client_bytes(node.type_signature) if computes else 0


def _client_bytes(placed: Type) -> int:
    """Tensors whose size the type leaves open count as nothing."""
    if not isinstance(placed, FederatedType) or placed.placement is not CLIENTS:
        return 0
    components = structure.flatten(placed.member)
    tensors = [component for component in components if isinstance(component, TensorType)]
    return sum((shapes.num_elements_in_shape(t.shape) or 0) * t.dtype.itemsize for t in tensors)
