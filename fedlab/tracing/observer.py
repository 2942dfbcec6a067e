"""The kernel's observer, as tracing fills it in."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from fedlab.kernel import call_state
from fedlab.kernel.call_state import CallState
from fedlab.kernel.observer import Observer, TotalObserver
from fedlab.language import ir, structure
from fedlab.language.programs import steps
from fedlab.language.programs.steps import Op, StepSummary
from fedlab.language.source import SourceLine
from fedlab.language.type_system import containers
from fedlab.language.types import FunctionType
from fedlab.records.model import Event, Step
from fedlab.tracing import (
    accumulation,
    capture,
    kernel_values,  # noqa: F401 (it registers them)
    print_capture,
    scopes,
    stragglers,
)
from fedlab.tracing.notes import note
from fedlab.tracing.recorder import now
from fedlab.tracing.scopes import Scope

T = TypeVar("T")


class _Tracing(Observer):
    """It records into the recorder of the current scope, if that has one."""

    def operation_began(
        self, op: Op, executor: Any, operands: tuple[Any, ...], state: CallState
    ) -> Scope | None:
        recorder, parent, step, body_of, _ = state.scope or scopes.current()
        if recorder is None:
            return None
        event = recorder.begin_event(op, executor, state.site, parent, step)
        if op == "create_call" and operands:
            known = getattr(operands[0], "observer_note", None)
            event.label = known and known.function_name
        elif op == "create_selection" and len(operands) > 1:
            event.label = _element_name(getattr(operands[0], "type_signature", None), operands[1])
        return tuple.__new__(Scope, (recorder, event, step, body_of, None))

    def operation_ended(self, scope: Any, operands: tuple[Any, ...], result: Any) -> None:
        recorder, event, step, _, _ = scope
        event.end, op = now(), event.op
        if op == "compute":
            event.type, event.bytes = recorder.measure(result, operands[0].type_signature)
            return
        try:  # One that is handed on unchanged keeps its history.
            is_new, kind = result.made_by is None, result.type_signature
        except AttributeError:
            return
        if op != "create_value":
            event.type = str(kind)
        elif type(kind) is not FunctionType:
            event.type, event.bytes = recorder.measure(operands[0], kind)
        else:
            event.type = str(kind)
            event.label = getattr(operands[0], "__name__", None) or steps.function_name(operands[0])
            if is_new:
                note(result).function_name = event.label
        if op == "create_value" and not (step and step.kind == "argument"):
            return
        if is_new and event.placement is None:  # Steps see no value of a client's or the server's.
            _note_origins(event, result, operands, step)

    def operation_failed(self, scope: Any, error: BaseException) -> None:
        scope.event.end = now()
        scope.recorder.fail_event(scope.event, error)

    def step(
        self, summary: StepSummary, where: SourceLine | None
    ) -> contextlib.AbstractContextManager[None]:
        return scopes.step(summary, where)

    async def step_work(
        self, work: Callable[[], Awaitable[T]], function: Any = None, argument: Any = None
    ) -> T:
        scopes.step_takes(argument)
        return await capture.run_step(work, function, argument)

    async def clients_needed(self) -> None:
        await stragglers.wait()

    def total_started(self, accumulate: ir.Node, start: Any) -> TotalObserver | None:
        if not scopes.current().recorder:
            return None
        return accumulation.TotalMonitor(accumulate, start, call_state.current_site().holds.start)

    def warn(self, messages: Iterable[str]) -> None:
        print_capture.warn(messages)


TRACING = _Tracing()


def _element_name(struct: Any, key: Any) -> str:
    names = structure.names(struct) if isinstance(struct, structure.Struct) else ()
    return (names[key] if key in range(len(names)) else None) or str(key)


def _note_origins(event: Event, result: Any, operands: tuple[Any, ...], step: Step | None) -> None:
    if event.op == "create_struct":
        made_by: list[int] = []
        for item in _elements(operands[0]):
            if known := getattr(item, "observer_note", None):
                made_by += known.origins
        if made_by:
            note(result).origins = tuple(dict.fromkeys(made_by))
    elif event.op == "create_selection":
        own, source = note(result), note(operands[0])
        own.origins = source.origins
        if whole := source.captured:
            own.captured = whole.element(
                structure.index_of(operands[0].type_signature, operands[1])
            )
    elif step:
        note(result).origins = (step.id,)


def _elements(elements: Any) -> Iterable[Any]:
    if type(elements) is structure.Struct:
        return elements
    return [item for _, item in containers.elements_of(elements) or ()]
