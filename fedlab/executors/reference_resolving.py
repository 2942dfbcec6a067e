"""The executor that evaluates lambdas, blocks and references, and leaves the rest to a target."""

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from fedlab.executors import base, stragglers
from fedlab.executors.base import Executor, ExecutorValue, HeldValue
from fedlab.frontend import conversion
from fedlab.graphs import closures
from fedlab.language import interrupts, ir, steps, structure, types
from fedlab.language.errors import ComputationError
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, StructType
from fedlab.records.series import Absent
from fedlab.tracing import capture, scopes
from fedlab.tracing.looking import Look
from fedlab.tracing.sites import current_site


class ResolvedValue(HeldValue):
    """A value of the target, a `Struct` of resolved values, or a closure."""

    async def compute(self) -> Any:
        held = self.internal_representation
        if isinstance(held, _Closure):
            return await held.close_over()
        return await (base.compute_all(held) if isinstance(held, Struct) else held.compute())

    async def _peek(self, look: Look) -> list[Any]:
        held = self.internal_representation
        if not isinstance(held, _Closure):
            return await super()._peek(look)
        try:
            captured = {
                name: (
                    structure.pack_sequence_as(v.type_signature, await v._peek(_ALL)),
                    v.type_signature,
                )
                for name, v in held.captured.items()
            }
            return [closures.closed(held.function, captured)]
        except TypeError:  # It uses a placed value, so only its name can be told.
            return [Absent("function", held.name)]


_ALL = Look(0, (0,))  # Asks for the values themselves, and not for what was captured of them.
Scope = dict[str, ResolvedValue]


@dataclasses.dataclass(frozen=True)
class _Closure:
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


class ReferenceResolvingExecutor(Executor):
    """Walks a program's IR, and has `target_executor` make the calls that it comes to."""

    # A factory that can make more stacks sets this. It may evaluate the start of a block its own
    # way, into the scope, and returns the rest.
    _evaluate_first: Callable[..., Awaitable[ir.Block]] | None = None

    def __init__(self, target_executor: Executor) -> None:
        self._target = base.checked_target(target_executor)

    @property
    def _batches(self) -> bool:
        return type(self) is ReferenceResolvingExecutor and self._target._batches

    async def create_value(self, value: Any, type_spec: Any = None) -> ResolvedValue:
        if isinstance(value, _Closure):
            return ResolvedValue(value, value.function.type_signature)
        value, type_spec = base.typed(value, type_spec)
        if isinstance(value, ir.Node):
            type_spec.check_assignable_from(value.type_signature)
            if value.free_names:
                names = ", ".join(sorted(value.free_names))
                raise ValueError(f"This expression uses names that nothing binds: {names}.")
            if isinstance(value, ir.Lambda):
                return ResolvedValue(_Closure(value, {}), value.type_signature)
            if value.children() or isinstance(value, ir.Struct | ir.Literal):
                return await self._evaluate(value, {})
        elif isinstance(type_spec, StructType) and types.contains(type_spec, FunctionType):
            with conversion.explained("The value"):
                fields = zip(conversion.fields(value, type_spec), type_spec, strict=True)
            elements = [await self.create_value(*field) for field in fields]
            return ResolvedValue(structure.with_values(type_spec, elements), type_spec)
        return ResolvedValue(await self._target.create_value(value, type_spec), type_spec)

    async def create_call(self, fn: Any, arg: Any = None) -> ResolvedValue:
        function = base.own(fn, ResolvedValue).internal_representation
        result_type = base.result_type(fn, None if arg is None else base.own(arg, ResolvedValue))
        if isinstance(function, _Closure):
            scope = dict(function.captured)
            if function.function.parameter_name is not None:
                scope[function.function.parameter_name] = arg
            return await self._evaluate(function.function.result, scope)
        argument = None if arg is None else await self._in_target(arg)
        return ResolvedValue(await self._target.create_call(function, argument), result_type)

    async def create_struct(self, elements: Any) -> ResolvedValue:
        return ResolvedValue(*base.own_elements(elements, ResolvedValue))

    async def create_selection(self, source: Any, index: int) -> ResolvedValue:
        position, element_type = base.selected(base.own(source, ResolvedValue), index)
        held = source.internal_representation
        if isinstance(held, Struct):
            return held[position]
        return ResolvedValue(await self._target.create_selection(held, position), element_type)

    async def _in_target(self, value: ResolvedValue) -> ExecutorValue:
        held = value.internal_representation
        if isinstance(held, _Closure):
            return await self._target.create_value(await held.close_over(), value.type_signature)
        if isinstance(held, Struct):
            elements = [await self._in_target(element) for element in held]
            return await self._target.create_struct(structure.with_values(held, elements))
        return held

    async def _evaluate(self, node: ir.Node, scope: Scope) -> ResolvedValue:
        match node:
            case ir.Reference():
                return scope[node.name]
            case ir.Block():
                scope = dict(scope)
                if self._evaluate_first and current_site().is_root:
                    node = await self._evaluate_first(self, node, scope)
                for name, value in node.locals:
                    scope[name] = await self._evaluate(value, scope)
                return await self._evaluate(node.result, scope)
            case ir.Lambda():
                captured = {name: scope[name] for name in node.free_names}
                return await self.create_value(_Closure(node, captured))
            case ir.Selection():
                source = await self._evaluate(node.source, scope)
                return await self.create_selection(source, node.index)
            case ir.Struct():
                elements = [await self._evaluate(element, scope) for element in node.elements]
                return await self.create_struct(structure.with_values(node.elements, elements))
            case ir.Call():
                return await self._evaluate_call(node, scope)
            case ir.Literal():
                return await self.create_value(node.value, node.type_signature)
        return await self.create_value(node, node.type_signature)

    async def _evaluate_call(self, call: ir.Call, scope: Scope) -> ResolvedValue:
        interrupts.check()
        if not current_site().is_root:  # Inside a step already, on a client or at the server.
            return await self.create_call(
                *[await self._evaluate(n, scope) for n in call.children()]
            )
        summary = steps.summarize(call)
        if summary.kind == "aggregate":
            await stragglers.wait()
        with scopes.step(summary, call.location):
            function = await self._evaluate(call.function, scope)
            argument = None if call.argument is None else await self._evaluate(call.argument, scope)
            scopes.step_takes(argument)
            try:
                return await capture.watched(
                    lambda: self.create_call(function, argument), function, argument
                )
            except ComputationError as error:
                if summary.kind != "call":
                    error.step, error.where = steps.base_name(summary), call.location
                raise
