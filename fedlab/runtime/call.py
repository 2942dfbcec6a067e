"""One call of a computation: from Python arguments, through an executor, to Python results."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from fedlab.executors import stragglers
from fedlab.executors.base import Executor, ExecutorValue
from fedlab.frontend.computation import Computation
from fedlab.frontend.ingestable import Ingestable
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster
from fedlab.graphs import datasets, values
from fedlab.language import ir, structure, types
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine
from fedlab.language.steps import StepSummary
from fedlab.language.types import FederatedType, FunctionType, SequenceType, Type
from fedlab.tracing import capture, scopes


async def evaluate(
    executor: Executor, program: Computation, arguments: Sequence[Argument], at: SourceLine | None
) -> Any:
    """The runtime's value for `program` on arguments that have been converted."""
    node, signature = program.to_building_block(), program.type_signature
    function = await executor.create_value(node, signature)
    embedded: list[ExecutorValue] = []
    for argument in arguments:
        with argument_step(argument, at):
            ingest = functools.partial(_ingest, executor, argument.value, argument.type)
            embedded.append(await capture.watched(ingest))
    if len(embedded) > 1:
        assert isinstance(signature.parameter, structure.Struct)
        packed = structure.with_values(signature.parameter, embedded)
        embedded = [await executor.create_struct(packed)]
    with whole_step(node, *embedded):
        call = functools.partial(executor.create_call, function, *embedded)
        result = await capture.watched(call, function, *embedded)
    await stragglers.wait()
    with result_step(signature.result, result, at):
        return await capture.watched(result.compute, None, result)


async def _ingest(executor: Executor, value: Any, type_spec: Type) -> ExecutorValue:
    if isinstance(value, Ingestable):
        return await value.ingest(executor)
    if not any(isinstance(leaf, Ingestable) for leaf in structure.flatten(value)):
        return await executor.create_value(value, type_spec)
    elements = [
        await _ingest(executor, *pair) for pair in zip(value, type_spec.children(), strict=True)
    ]
    return await executor.create_struct(structure.with_values(value, elements))


def argument_step(
    argument: Argument, at: SourceLine | None
) -> contextlib.AbstractContextManager[None]:
    return scopes.step(StepSummary("argument", None, argument.name, None, argument.type), at)


@contextlib.contextmanager
def whole_step(node: ir.Node, argument: Any = None) -> Iterator[None]:
    """TensorFlow code that is called by itself has no steps in it, so it is one."""
    if not isinstance(node, ir.CompiledComputation):
        yield
        return
    signature = node.type_signature
    summary = StepSummary("local", None, node.name, signature.parameter, signature.result)
    with scopes.step(summary, node.location):
        scopes.step_takes(argument)
        try:
            yield
        except ComputationError as error:
            error.step = node.name
            raise


@contextlib.contextmanager
def result_step(type_spec: Type, result: Any, at: SourceLine | None) -> Iterator[None]:
    with scopes.step(StepSummary("result", None, None, type_spec, type_spec), at):
        scopes.step_takes(result)
        yield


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
        by_label = dict(zip(roster.labels, converted, strict=True))
        if isinstance(roster.invited, range):
            return [by_label.get(position) for position in roster.invited]
        return by_label

    return types.to_containers(value, type_spec, leaf)
