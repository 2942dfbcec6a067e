"""One call of a program on a stack of executors: put in the arguments, call, and compute."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from fedlab.kernel import call_state
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.ingestable import Ingestable, has_ingestable
from fedlab.language import ir, structure
from fedlab.language.errors import ComputationError
from fedlab.language.programs.steps import StepSummary
from fedlab.language.python_values import Argument
from fedlab.language.source import SourceLine
from fedlab.language.types import Type

_boundary = functools.lru_cache(256)(StepSummary)


async def evaluate(
    executor: Executor, program: ir.Node, arguments: Sequence[Argument], at: SourceLine | None
) -> Any:
    """The runtime's value for `program` on arguments that have been converted."""
    observer, signature = call_state.current().observer, program.type_signature
    function = await executor.create_value(program, signature)
    embedded: list[ExecutorValue] = []
    for argument in arguments:
        with argument_step(argument, at):
            ingest = functools.partial(_ingest, executor, argument.value, argument.type)
            embedded.append(await observer.step_work(ingest))
    if len(embedded) > 1:
        packed = structure.with_values(signature.parameter, embedded)  # type: ignore[attr-defined]
        embedded = [await executor.create_struct(packed)]
    with whole_step(program):
        call = functools.partial(executor.create_call, function, *embedded)
        result = await observer.step_work(call, function, *embedded)
    await observer.clients_needed()
    with result_step(signature.result, at):  # type: ignore[attr-defined]
        return await observer.step_work(result.compute, None, result)


async def _ingest(executor: Executor, value: Any, type_spec: Type) -> ExecutorValue:
    if isinstance(value, Ingestable):
        return await value.ingest(executor)
    if not has_ingestable(value):
        return await executor.create_value(value, type_spec)
    pairs = zip(value, type_spec.children(), strict=True)
    elements = [await _ingest(executor, *pair) for pair in pairs]
    return await executor.create_struct(structure.with_values(value, elements))


def argument_step(
    argument: Argument, at: SourceLine | None
) -> contextlib.AbstractContextManager[None]:
    summary = _boundary("argument", None, argument.name, None, argument.type)
    return call_state.current().observer.step(summary, at)


@contextlib.contextmanager
def whole_step(program: ir.Node) -> Iterator[None]:
    """A local function that is called by itself has no steps in it, so it is one."""
    if not isinstance(program, ir.LocalFunction):
        yield
        return
    signature = program.type_signature
    summary = StepSummary("local", None, program.name, signature.parameter, signature.result)
    with call_state.current().observer.step(summary, program.location):
        try:
            yield
        except ComputationError as error:
            error.step = program.name
            raise


def result_step(type_spec: Type, at: SourceLine | None) -> contextlib.AbstractContextManager[None]:
    summary = _boundary("result", None, None, type_spec, type_spec)
    return call_state.current().observer.step(summary, at)
