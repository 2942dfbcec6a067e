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


class step:
    """The operations in the `with` block serve one step. A generator would be slower."""

    __slots__ = ("_record", "_recorder", "_source", "_summary", "_token")

    def __init__(self, summary: StepSummary, source: SourceLine | None) -> None:
        self._summary, self._source = summary, source

    def __enter__(self) -> None:
        state = call_state.current()
        recorder, event, _, body_of, repeats = state.scope or current()
        self._recorder = recorder
        if recorder:
            self._record = repeats or recorder.begin_step(self._summary, self._source, body_of)
            scope = tuple.__new__(Scope, (recorder, event, self._record, body_of, None))
            self._token = call_state.enter(state, state.site, scope)

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if self._recorder:
            call_state.leave(self._token)
            if error is not None:
                self._recorder.fail_step(self._record, error)
            self._record.end = now()


def step_takes(value: Any) -> None:
    """Notes the value that the current step works on. Steps that begin later are in its body."""
    state = call_state.current()
    recorder, event, step, _, repeats = state.scope or current()
    if step and step.kind != "argument":
        step.inputs = () if value is None else note(value).origins
        # Until the step ends.
        scope = tuple.__new__(Scope, (recorder, event, step, step.id, repeats))
        call_state.enter(state, state.site, scope)
