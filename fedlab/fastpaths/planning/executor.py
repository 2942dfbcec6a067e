"""The executor that runs a planned program on two leaves: the server's, and that of all clients."""

import functools
from collections.abc import Sequence
from typing import Any

from fedlab.fastpaths import switches
from fedlab.fastpaths.batching import folds
from fedlab.fastpaths.batching.mapper import Batched, Fold
from fedlab.fastpaths.chunking import sections
from fedlab.fastpaths.planning.plan import Expression, Plan, PlannedStep, plan_of
from fedlab.fastpaths.planning.recording import Recording
from fedlab.fastpaths.planning.value import PlannedValue
from fedlab.graphs.data import values
from fedlab.graphs.operators.in_numpy import NUMPY_FACTORY
from fedlab.kernel import base, call_state, interrupts, partial_results
from fedlab.kernel.aggregation import Aggregation, check_weights
from fedlab.kernel.base import Elements, Executor, ExecutorValue
from fedlab.kernel.ingestable import has_ingestable
from fedlab.kernel.leaf import LeafExecutor
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.language import ir, operators, python_values, structure
from fedlab.language.errors import ClientError, ComputationError
from fedlab.language.placements import SERVER
from fedlab.language.programs import steps
from fedlab.language.python_values import Argument
from fedlab.language.types import FederatedType, StructType, Type, TypeSpec
from fedlab.tracing.notes import Note


def suits(program: ir.Node, arguments: Sequence[Argument], clients: int) -> bool:
    """Whether it has a plan, its arguments are all here, and it needs no chunks."""
    return (
        clients > 1
        and switches.is_on("planning")
        and (plan := plan_of(program)) is not None
        and plan.largest_step * clients <= sections.MAX_HELD_BYTES
        and not any(has_ingestable(argument.value) for argument in arguments)
    )


class PlannedFederatingExecutor(Executor):
    """Does the work of the resolving and the federating executor, for a call that it `suits`.

    It takes values that the engine has converted, and makes its leaves' values itself. So the
    leaves' only operations are their calls.
    """

    def __init__(self, server: LeafExecutor, clients: LeafExecutor, num_clients: int) -> None:
        self._leaf, self._size = server, num_clients
        self._server = PlacedExecutor(server, SERVER)
        self._clients = Batched(clients, range(num_clients))

    def children(self) -> Sequence[Executor]:
        return self._server.executor, self._clients.executor

    @property
    def num_clients(self) -> int:
        return self._size

    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> PlannedValue:
        assert isinstance(type_spec, Type)
        held = plan_of(value) if isinstance(value, ir.Lambda) else self._placed(value, type_spec)
        return PlannedValue(held, type_spec, self._size)

    def _placed(self, value: Any, kind: Type) -> list[Any]:
        if isinstance(kind, StructType):
            return [one for field in zip(value, kind, strict=True) for one in self._placed(*field)]
        if not isinstance(kind, FederatedType):
            return [value]
        if kind.all_equal:
            return structure.flatten(self._leaf.prepare_value(value, kind.member))
        for block in python_values.data_blocks(value):  # These leaves have no backend.
            block.refuse()
        return structure.flatten(values.to_batch(value, kind.member))

    async def create_struct(self, elements: Elements) -> PlannedValue:
        struct, kind = base.own_elements(elements, PlannedValue)
        held = [one for element in struct for one in element.internal_representation]
        joined = PlannedValue(held, kind, self._size)
        joined.elements = tuple(struct)
        return joined

    async def create_selection(self, source: ExecutorValue, index: int) -> PlannedValue:
        raise TypeError("A plan has made its selections already.")

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> PlannedValue:
        plan: Plan = base.own(fn, PlannedValue).internal_representation
        argument = base.own(arg, PlannedValue)
        slots = list(argument.internal_representation)

        def read(expression: Expression) -> PlannedValue:
            held = [slots[at] for at in expression.slots]
            return PlannedValue(held, expression.type, self._size)

        observer, recording = call_state.current().observer, Recording(plan, argument)
        for step in plan.steps:
            if not step.computes:
                recording.move(step)
                continue
            interrupts.check()
            if step.function is None:
                await observer.clients_needed()
            with observer.step(step.summary, step.location):
                operand = read(step.operand)
                work = functools.partial(self._run, step, operand.internal_representation)
                slots += (await recording.compute(step, work, operand)).internal_representation
        return recording.result(read(plan.result))

    async def _run(self, step: PlannedStep, operands: list[Any]) -> PlannedValue:
        function, kind = step.function, step.result.type
        try:
            if function is None:
                made = await self._aggregate(step, operands)
            else:
                argument = structure.pack_sequence_as(step.operand.type.member, operands)
                if kind.placement is SERVER:
                    made = await self._at_server(function, argument)
                else:
                    made = await self._at_clients(function, argument, kind)
        except ComputationError as error:
            error.at_server = not isinstance(error, ClientError)
            error.step, error.where = steps.base_name(step.summary), step.location
            raise
        return PlannedValue(structure.flatten(made), kind, self._size)

    async def _at_clients(self, function: Any, batch: Any, result: Type) -> Any:
        embedded, argument = self._for_leaf(function, batch)
        try:
            (made,) = await self._clients.call(embedded, (argument,), function.name)
        except ClientError as error:
            (others,) = partial_results.take(error)
            held = structure.flatten(others.internal_representation) if others else None
            partial_results.attach(error, PlannedValue(held, result, self._size))
            raise
        return made.internal_representation

    async def _at_server(self, function: Any, argument: Any) -> Any:
        made: Any = await self._server.call(*self._for_leaf(function, argument))
        return made.internal_representation

    def _for_leaf(self, function: Any, argument: Any) -> tuple[ExecutorValue, ExecutorValue]:
        signature = function.type_signature
        embedded = self._leaf.value_class(function, signature)
        embedded.observer_note = Note(function_name=function.name)
        return embedded, self._leaf.value_class(argument, signature.parameter)

    async def _aggregate(self, step: PlannedStep, operands: list[Any]) -> Any:
        how = _aggregation(step.operator, step.operand.type, step.result.type.member)
        accumulate: Any = how.accumulate
        if how.kind == "weighted mean":  # A client sends its weight first.
            operands = [operands[-1], *operands[:-1]]
        batch = structure.pack_sequence_as(accumulate.type_signature.parameter[1], operands)
        fold = Fold(accumulate, self._size, folds.for_function(accumulate))
        total = await self._at_server(fold, structure.unnamed(how.zero, batch))
        if how.kind == "sum" and (overflow := NUMPY_FACTORY.overflow_check(how.member)):
            overflow.add(batch, self._size)
            call_state.current().observer.warn(overflow.warnings("federated_sum"))
        if how.kind == "weighted mean":
            check_weights(total[1])
        return total if how.report is None else await self._at_server(how.report, total)


@functools.lru_cache(256)
def _aggregation(operator: operators.Operator, operand: Any, member: Type) -> Aggregation:
    match operator:
        case operators.SUM:
            return NUMPY_FACTORY.sum_of(member)
        case operators.MEAN:
            return NUMPY_FACTORY.mean_of(member, None)
        case operators.WEIGHTED_MEAN:
            return NUMPY_FACTORY.mean_of(member, operand[1].member)
    return NUMPY_FACTORY.extreme_of(member, operator is operators.MIN)
