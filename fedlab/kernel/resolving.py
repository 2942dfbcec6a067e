"""The executor that evaluates lambdas, blocks and references, and leaves the rest to a target."""

import dataclasses
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, Self

from fedlab.kernel import base, call_state, interrupts
from fedlab.kernel.base import Elements, Executor, ExecutorValue, HeldValue
from fedlab.language import ir, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ComputationError
from fedlab.language.programs import closures, steps
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, StructType, TypeSpec


class ResolvedValue(HeldValue):
    """A value of the target, a `Struct` of resolved values, or a closure."""

    async def compute(self) -> PythonValue:
        held = self.internal_representation
        if isinstance(held, Closure):
            return await held.close_over()
        return await (base.compute_all(held) if isinstance(held, Struct) else held.compute())


Scope = dict[str, ResolvedValue]
BlockStarter = Callable[["ReferenceResolvingExecutor", ir.Block, Scope], Awaitable[ir.Block]]
"""Evaluates the start of a block in its own way, into the scope, and returns the rest."""


@dataclasses.dataclass(frozen=True)
class Closure:
    function: ir.Lambda
    captured: Scope

    @property
    def name(self) -> str:
        return self.function.name

    async def close_over(self) -> ir.Lambda:
        captured = {
            name: (await v.compute(), v.type_signature) for name, v in self.captured.items()
        }
        return closures.closed(self.function, captured)


_summaries: weakref.WeakKeyDictionary[ir.Call, steps.StepSummary] = weakref.WeakKeyDictionary()


def _summary(call: ir.Call) -> steps.StepSummary:
    return _summaries.get(call) or _summaries.setdefault(call, steps.summarize(call))


class ReferenceResolvingExecutor(Executor):
    """Walks through a program's lambdas, blocks and references, and has a target make its calls.

    Args:
        target_executor: The executor that holds the values and makes the calls.
    """

    _start_block: BlockStarter | None = None

    def __init__(self, target_executor: Executor) -> None:
        self._target = base.checked_target(target_executor)

    @classmethod
    def with_block_starter(cls, target: Executor, start_block: BlockStarter) -> Self:
        """A root for a stack that may run some steps elsewhere, as on chunks of its clients."""
        root = cls(target)
        root._start_block = start_block
        return root

    @property
    def client_mapper(self) -> type | None:  # type: ignore[override]
        return self._target.client_mapper

    @property
    def only_calls_wait(self) -> bool:  # type: ignore[override]
        return self._target.only_calls_wait

    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> ResolvedValue:
        if isinstance(value, Closure):
            return ResolvedValue(value, value.function.type_signature)
        value, type_spec = base.typed(value, type_spec)
        if isinstance(value, ir.Node):
            type_spec.check_assignable_from(value.type_signature)
            if value.free_names:
                names = ", ".join(sorted(value.free_names))
                raise ValueError(f"This expression uses names that nothing binds: {names}.")
            if isinstance(value, ir.Lambda):
                return ResolvedValue(Closure(value, {}), value.type_signature)
            if value.children() or isinstance(value, ir.Struct | ir.Literal):
                return await self.evaluate_node(value, {})
        elif isinstance(type_spec, StructType) and types.contains(type_spec, FunctionType):
            return ResolvedValue(await base.create_fields(self, value, type_spec), type_spec)
        return ResolvedValue(await self._target.create_value(value, type_spec), type_spec)

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> ResolvedValue:
        function = base.own(fn, ResolvedValue).internal_representation
        arg = None if arg is None else base.own(arg, ResolvedValue)
        result_type = base.result_type(fn, arg)
        if isinstance(function, Closure):
            scope = dict(function.captured)
            if arg is not None and function.function.parameter_name is not None:
                scope[function.function.parameter_name] = arg
            return await self.evaluate_node(function.function.result, scope)
        argument = None if arg is None else await in_target(self._target, arg)
        return ResolvedValue(await self._target.create_call(function, argument), result_type)

    async def create_struct(self, elements: Elements) -> ResolvedValue:
        return ResolvedValue(*base.own_elements(elements, ResolvedValue))

    async def create_selection(self, source: ExecutorValue, index: int) -> ResolvedValue:
        source = base.own(source, ResolvedValue)
        position, element_type = base.selected(source, index)
        held = source.internal_representation
        if isinstance(held, Struct):
            return held[position]
        return ResolvedValue(await self._target.create_selection(held, position), element_type)

    async def evaluate_node(self, node: ir.Node, scope: Scope) -> ResolvedValue:
        """Returns the value of an expression. `scope` has the value of each name in it."""
        match node:
            case ir.Reference():
                return scope[node.name]
            case ir.Block():
                scope = dict(scope)
                if self._start_block and call_state.current_site().is_root:
                    node = await self._start_block(self, node, scope)
                for name, value in node.locals:
                    scope[name] = await self.evaluate_node(value, scope)
                return await self.evaluate_node(node.result, scope)
            case ir.Lambda():
                captured = {name: scope[name] for name in node.free_names}
                return await self.create_value(Closure(node, captured))
            case ir.Selection():
                source = await self.evaluate_node(node.source, scope)
                return await self.create_selection(source, node.index)
            case ir.Struct():
                elements = [await self.evaluate_node(element, scope) for element in node.elements]
                return await self.create_struct(structure.with_values(node.elements, elements))
            case ir.Call():
                return await evaluate_step(self, node, lambda part: self.evaluate_node(part, scope))
            case ir.Literal():
                return await self.create_value(node.value, node.type_signature)
        return await self.create_value(node, node.type_signature)


async def in_target(target: Executor, value: ResolvedValue) -> ExecutorValue:
    """The same value, as one of the target's."""
    held = value.internal_representation
    if isinstance(held, Closure):
        return await target.create_value(await held.close_over(), value.type_signature)
    if isinstance(held, Struct):
        elements = [await in_target(target, element) for element in held]
        return await target.create_struct(structure.with_values(held, elements))
    return held


async def evaluate_step(
    executor: Executor, call: ir.Call, operand: Callable[[ir.Node], Awaitable[ExecutorValue]]
) -> Any:
    """Has `executor` make the call. `operand` turns a node into one of its values."""
    interrupts.check()
    state = call_state.current()
    if not state.site.is_root:  # Inside a step already, on a client or at the server.
        return await executor.create_call(*[await operand(node) for node in call.children()])
    summary, observer = _summary(call), state.observer
    if summary.kind == "aggregate":
        await observer.clients_needed()
    with observer.step(summary, call.location):
        operands = [await operand(node) for node in call.children()]
        try:
            return await observer.step_work(lambda: executor.create_call(*operands), *operands)
        except ComputationError as error:
            if summary.kind != "call":
                error.step, error.where = steps.base_name(summary), call.location
            raise
