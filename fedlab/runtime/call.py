"""One call of a computation: from Python arguments, through an executor, to Python results."""

from collections.abc import Sequence
from typing import Any

from fedlab.executors.base import Executor, ExecutorValue
from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster
from fedlab.graphs import datasets, values
from fedlab.language import ir, structure, types
from fedlab.language.source import SourceLine
from fedlab.language.steps import StepSummary
from fedlab.language.types import FederatedType, FunctionType, SequenceType, Type
from fedlab.tracing import scopes


async def evaluate(
    executor: Executor, program: Computation, arguments: Sequence[Argument], at: SourceLine | None
) -> Any:
    """The runtime's value for `program` on arguments that have been converted."""
    node, signature = program.to_building_block(), program.type_signature
    function = await executor.create_value(node, signature)
    embedded: list[ExecutorValue] = []
    for argument in arguments:
        with scopes.step(StepSummary("argument", None, argument.name, None, argument.type), at):
            embedded.append(await executor.create_value(argument.value, argument.type))
    if len(embedded) > 1:
        assert isinstance(signature.parameter, structure.Struct)
        packed = structure.with_values(signature.parameter, embedded)
        embedded = [await executor.create_struct(packed)]

    if isinstance(node, ir.CompiledComputation):  # It has no steps in it, so it is one.
        summary = StepSummary("local", None, node.name, signature.parameter, signature.result)
        with scopes.step(summary, node.location):
            scopes.step_takes(embedded[0] if embedded else None)
            result = await executor.create_call(function, *embedded)
    else:
        result = await executor.create_call(function, *embedded)

    with scopes.step(StepSummary("result", None, None, signature.result, signature.result), at):
        scopes.step_takes(result)
        return await result.compute()


def to_python(value: Any, type_spec: Type, roster: Roster) -> Any:
    """NumPy arrays and datasets, in the user's containers and under the user's labels."""

    def leaf(item: Any, item_type: Type) -> Any:
        if isinstance(item_type, SequenceType):
            return datasets.for_user(item, item_type.element)
        if isinstance(item_type, FunctionType):
            return Computation(item)
        if not isinstance(item_type, FederatedType):
            return values.to_numpy(item)
        if item_type.all_equal:
            return types.to_containers(item, item_type.member, leaf)
        # A value that all clients share may stand where each was declared to have its own.
        members = item if isinstance(item, list) else [item] * len(roster.labels)
        converted = [types.to_containers(member, item_type.member, leaf) for member in members]
        if isinstance(roster.labels, range):
            return converted
        return dict(zip(roster.labels, converted, strict=True))

    return types.to_containers(value, type_spec, leaf)
