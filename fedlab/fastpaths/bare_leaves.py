"""Tells when a call needs no resolving executor and no thread above each of its leaves.

Those two triple the operations of a round. They are there to evaluate lambdas, and to run clients
side by side, which does not pay for short functions.
"""

import weakref
from typing import NamedTuple

from fedlab.fastpaths import switches
from fedlab.kernel import call_state
from fedlab.kernel.leaf import LeafExecutor
from fedlab.language import ir, types
from fedlab.language.programs import steps

CLIENTS = range(6, 17)
"""A smaller example shows a class the whole stack. More clients run in batches, side by side."""


class _Needs(NamedTuple):
    resolving: bool
    threads: bool


_needs: weakref.WeakKeyDictionary[ir.Node, _Needs] = weakref.WeakKeyDictionary()


def suit(program: ir.Node, clients: int, leaf: LeafExecutor, on_one_leaf: bool) -> bool:
    """`leaf` is like those that would run it."""
    if not (on_one_leaf or clients in CLIENTS):
        return False
    needs = _needs_of(program, leaf)
    return not needs.resolving and (on_one_leaf or not needs.threads)


def train_in_turn(program: ir.Node, clients: int, leaf: LeafExecutor) -> bool:
    """Whether a training's clients run one after another anyway, so that one leaf is enough."""
    if clients < CLIENTS.start or not switches.is_on("batching"):
        return False
    return not _needs_of(program, leaf).threads


def _needs_of(program: ir.Node, leaf: LeafExecutor) -> _Needs:
    may_block = call_state.current().caller is not None  # Async calls share the runtime's thread.
    if not (may_block and switches.is_on("bare_leaves")):
        return _Needs(resolving=True, threads=True)
    if (needs := _needs.get(program)) is None:
        inside = [node for child in program.children() for node in ir.walk(child)]
        resolving = _takes_a_function(program) or any(map(_needs_resolving, inside))
        needs = _needs[program] = _Needs(
            resolving, resolving or any(_needs_thread(node, leaf) for node in inside)
        )
    return needs


def _takes_a_function(program: ir.Node) -> bool:
    """Such an argument may be a lambda, or take long."""
    parameter = getattr(program.type_signature, "parameter", None)
    return parameter is not None and types.contains(parameter, types.FunctionType)


def _needs_resolving(node: ir.Node) -> bool:
    if isinstance(node, ir.Intrinsic):
        return node.operator.kind == "local"
    # The root resolves a federated computation that the program calls.
    is_for_leaves = isinstance(node, ir.Lambda) and not types.placements_in(node.type_signature)
    return is_for_leaves and not steps.only_selects(node)


def _needs_thread(node: ir.Node, leaf: LeafExecutor) -> bool:
    if not isinstance(node, ir.LocalFunction) or leaf.goes_to_the_caller(node):
        return False
    return types.contains(node.type_signature, types.SequenceType) or not leaf.is_short(node)
