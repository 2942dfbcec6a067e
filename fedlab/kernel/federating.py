"""The executor that knows about placements, and runs each operator by its rule."""

from collections.abc import Callable, Sequence
from typing import Any

from fedlab.kernel import base, rules
from fedlab.kernel.base import Elements, Executor, ExecutorValue
from fedlab.kernel.federating_value import FederatingValue, Given, InOneExecutor
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language import ir, operators, python_values, structure, types
from fedlab.language.errors import ClientError, ComputationError
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType, StructType, Type, TypeSpec

StrategyFactory = Callable[[Executor], FederatingStrategy]
_FUNCTIONS = ir.Intrinsic, ir.LocalFunction, ir.Lambda


class FederatingExecutor(Executor):
    """Runs the federated operators, on a server and on children that hold the clients.

    Args:
        strategy_factory: Gives the server and the children. Get one from
            `FederatedResolvingStrategy.factory` or `FederatedComposingStrategy.factory`.
        unplaced_executor: Runs the functions that use no placed value.
    """

    def __init__(self, strategy_factory: StrategyFactory, unplaced_executor: Executor) -> None:
        self._strategy = strategy_factory(self)
        self._unplaced = PlacedExecutor(unplaced_executor)

    def children(self) -> Sequence[Executor]:
        held = [child.executor for child in self._strategy.children]
        every = [self._strategy.server.executor, self._unplaced.executor, *held]
        return list({id(executor): executor for executor in every}.values())

    def describe(self) -> str:
        return self._strategy.name

    @property
    def num_clients(self) -> int:
        return self._strategy.num_clients

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> FederatingValue:
        value, type_spec = base.typed(value, type_spec)
        return FederatingValue(await self._take(value, type_spec), type_spec, self._strategy)

    async def _take(self, value: Any, type_spec: Type) -> Any:
        if isinstance(value, _FUNCTIONS) and value.type_signature is type_spec:
            return Given(value)
        if isinstance(type_spec, StructType) and types.contains(type_spec, FederatedType):
            return await base.create_fields(self, value, type_spec)
        value = self._strategy.computations.convert(value, type_spec)
        if isinstance(type_spec, FederatedType):
            return await rules.place(self._strategy, value, type_spec)
        if python_values.data_blocks([value]):
            return InOneExecutor(self._unplaced, await self._unplaced.embed(value, type_spec))
        return Given(value)

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> FederatingValue:
        operands = [
            base.own(v, FederatingValue, self) for v in ([fn] if arg is None else [fn, arg])
        ]
        result_type = base.result_type(fn, arg)
        function = await operands[0].materialize()
        if isinstance(function, ir.Intrinsic) and function.operator.kind != "local":
            if function.operator in operators.SECURE:
                operators.refuse_secure(function.operator)
            try:
                held = await rules.RULES[function.operator](self._strategy, arg, result_type)
            except ComputationError as error:
                error.at_server = not isinstance(error, ClientError)
                raise
        elif types.placements_in(fn.type_signature):
            raise TypeError(
                f"A FederatingExecutor runs operators, not whole programs such as {function.name}. "
                "Put a ReferenceResolvingExecutor above it."
            )
        else:
            unplaced = [await self._in_unplaced(value) for value in operands]
            held = InOneExecutor(self._unplaced, await self._unplaced.call(*unplaced))
        return FederatingValue(held, result_type, self._strategy)

    async def create_struct(self, elements: Elements) -> FederatingValue:
        return FederatingValue(*base.own_elements(elements, FederatingValue, self), self._strategy)

    async def create_selection(self, source: ExecutorValue, index: int) -> FederatingValue:
        source = base.own(source, FederatingValue, self)
        position, element_type = base.selected(source, index)
        held = source.internal_representation
        if isinstance(held, Struct):
            return held[position]
        if isinstance(held, Given):
            return FederatingValue(Given(held.value[position]), element_type, self._strategy)
        element = InOneExecutor(held.holder, await held.holder.select(held.value, position))
        return FederatingValue(element, element_type, self._strategy)

    async def _in_unplaced(self, value: FederatingValue) -> ExecutorValue:
        held = value.internal_representation
        if isinstance(held, Struct):
            elements = [await self._in_unplaced(element) for element in held]
            return await self._unplaced.struct(structure.with_values(held, elements))
        if isinstance(held, Given):
            return await self._unplaced.embed(held.value, value.type_signature)
        return held.value
