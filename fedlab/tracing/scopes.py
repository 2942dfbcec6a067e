"""What is being recorded here: the call, its step, and the operation in progress."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedlab.kernel import call_state
from fedlab.language.programs.steps import StepSummary
from fedlab.language.source import SourceLine
from fedlab.records.model import Event, Span, Step
from fedlab.tracing import sessions
from fedlab.tracing.notes import note
from fedlab.tracing.recorder import Recorder, describe_error, now


class Scope(NamedTuple):
    recorder: Recorder | None
    event: Event | None = None
    step: Step | None = None
    body_of: int | None = None
    """The step, a call of a federated computation, whose body is being evaluated."""
    repeats: Step | None = None
    """The record of the step that is about to begin, if it ran before for other clients."""


_OFF = Scope(None)


def current() -> Scope:
    scope = call_state.current().scope
    if scope is not None:
        return scope
    block = sessions.innermost_block()
    return Scope(block.by_hand) if block else _OFF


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
    state = call_state.current()
    recorder, event, _, body_of, repeats = state.scope or current()
    if recorder is None:
        yield
        return
    record = repeats or recorder.begin_step(summary, source, body_of)
    token = call_state.enter(state, state.site, Scope(recorder, event, record, body_of))
    try:
        yield
    except BaseException as error:
        recorder.fail_step(record, error)
        raise
    finally:
        call_state.leave(token)
        record.end = now()


def step_takes(value: Any) -> None:
    """Notes the value that the current step works on. Steps that begin later are in its body."""
    state = call_state.current()
    recorder, event, step, _, repeats = state.scope or current()
    if step and step.kind != "argument":
        step.inputs = () if value is None else note(value).origins
        # Until the step ends.
        call_state.enter(state, state.site, Scope(recorder, event, step, step.id, repeats))
