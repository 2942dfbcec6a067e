"""What is being recorded here: the call, its step, and the operation in progress.

A scope is a context variable, so it follows the work into tasks and onto other threads.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedlab.language.source import SourceLine
from fedlab.language.steps import StepSummary
from fedlab.records.model import Event, Span, Step
from fedlab.tracing import sessions
from fedlab.tracing.recorder import Recorder, describe_error, now


class Scope(NamedTuple):
    recorder: Recorder | None
    event: Event | None = None
    step: Step | None = None
    body_of: int | None = None
    """The step, a call of a federated computation, whose body is being evaluated."""


variable: contextvars.ContextVar[Scope | None] = contextvars.ContextVar(
    "fedlab scope", default=None
)
_OFF = Scope(None)
# The record of the step that is about to begin, if it ran before for another wave of clients.
repeated: contextvars.ContextVar[Step | None] = contextvars.ContextVar("fedlab step", default=None)


def current() -> Scope:
    scope = variable.get()
    if scope is not None:
        return scope
    block = sessions.innermost_block()
    return Scope(block.by_hand) if block else _OFF


@contextlib.contextmanager
def entered(scope: Scope) -> Iterator[None]:
    token = variable.set(scope)
    try:
        yield
    finally:
        variable.reset(token)


@contextlib.contextmanager
def span(name: str) -> Iterator[None]:
    recorder = current().recorder
    record = Span(name, now(), now())
    if recorder:
        recorder.run.spans.append(record)
        if name == "invoke":
            recorder.begin_attempt()
    try:
        yield
    except BaseException as error:
        record.error = describe_error(error)
        raise
    finally:
        record.end = now()


@contextlib.contextmanager
def step(summary: StepSummary, source: SourceLine | None) -> Iterator[None]:
    """The operations in the block serve one step."""
    scope = current()
    if scope.recorder is None:
        yield
        return
    record = repeated.get() or scope.recorder.begin_step(summary, source, scope.body_of)
    try:
        with entered(scope._replace(step=record)):
            yield
    except BaseException as error:
        scope.recorder.fail_step(record, error)
        raise
    finally:
        record.end = now()


def step_takes(value: Any) -> None:
    """Notes the value that the current step works on. Steps that begin later are in its body."""
    scope = current()
    if scope.step:
        scope.step.inputs = () if value is None else value._origins
        variable.set(scope._replace(body_of=scope.step.id))  # Until the step's block ends.
