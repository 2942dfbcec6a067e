"""Builds each step's operands in the federating executor, and not in the root first.

The root would make a value of its own for each operator, function and struct, only to hand it down.
Those are over a quarter of the operations of a training's round.
"""

import weakref

from fedlab.fastpaths import switches
from fedlab.kernel import resolving
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.resolving import BlockStarter, ReferenceResolvingExecutor, ResolvedValue, Scope
from fedlab.language import ir, structure

_ends: weakref.WeakKeyDictionary[ir.Block, ir.Block] = weakref.WeakKeyDictionary()


def after(first: BlockStarter, target: Executor) -> BlockStarter:
    """A block starter that evaluates the steps that `first` leaves. `target` is below the root."""

    async def start(root: ReferenceResolvingExecutor, block: ir.Block, scope: Scope) -> ir.Block:
        block = await first(root, block, scope)
        if not switches.is_on("direct_steps"):
            return block
        steps = _Steps(root, target, scope)
        for name, node in block.locals:
            scope[name] = await steps.evaluate(node)
        return _ends.get(block) or _ends.setdefault(block, ir.Block([], block.result))

    return start


class _Steps:
    """A value of the root and the target's value inside it share what the observer knows."""

    def __init__(self, root: ReferenceResolvingExecutor, target: Executor, scope: Scope) -> None:
        self._root, self._target, self._scope = root, target, scope

    async def evaluate(self, node: ir.Node) -> ResolvedValue:
        if not (isinstance(node, ir.Call) and isinstance(node.function, ir.Intrinsic)):
            return await self._root.evaluate_node(node, self._scope)
        held = await resolving.evaluate_step(self._target, node, self._operand)
        value = ResolvedValue(held, node.type_signature)
        value.made_by, value.observer_note = self._root, held.observer_note
        return value

    async def _operand(self, node: ir.Node) -> ExecutorValue:
        if isinstance(node, ir.Struct):
            elements = [await self._operand(element) for element in node.elements]
            return await self._target.create_struct(structure.with_values(node.elements, elements))
        if isinstance(node, ir.Intrinsic | ir.LocalFunction | ir.Lambda) and not node.free_names:
            return await self._target.create_value(node, node.type_signature)
        value = await self._root.evaluate_node(node, self._scope)
        held = await resolving.in_target(self._target, value)
        held.observer_note = value.observer_note or held.observer_note
        return held
