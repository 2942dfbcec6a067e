"""Wraps the methods of the executor interface, so that an executor's author writes no tracing.

A proxy around an executor would miss its calls on itself, and the executors nested inside it.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from fedlab.language import containers, steps, structure
from fedlab.language.types import FunctionType
from fedlab.records.model import Event, Op, Step
from fedlab.records.values import Captured
from fedlab.tracing import scopes, sizes
from fedlab.tracing.recorder import Recorder, Traceable, now
from fedlab.tracing.scopes import Scope
from fedlab.tracing.sites import current_site


class Marked:
    """What tracing notes on an executor's value."""

    _maker: Traceable | None = None
    """The executor that first returned it, to which its `compute` is credited."""
    _origins: tuple[int, ...] = ()
    """The steps that made it."""
    _function_name: str | None = None
    _captured: Captured | None = None


def trace_methods(cls: type, ops: Iterable[Op]) -> None:
    """Wraps those of `ops` that `cls` defines, or takes from a class that was not wrapped."""
    outermost = {}
    for op in ops:
        method = getattr(cls, op)
        is_abstract = getattr(method, "__isabstractmethod__", False)
        if not is_abstract and getattr(method, "_wrapper", None) is not method:
            method = _traced(op, method)
            setattr(cls, op, method)
        outermost[op] = method
    cls._outermost = outermost  # type: ignore[attr-defined]


def _traced(op: Op, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    async def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        # An override that calls `super()` is still one operation.
        if self._outermost[op] is not wrapper:
            return await method(self, *args, **kwargs)
        executor = self._maker if op == "compute" else self
        recorder, parent, step, body_of = scopes.current()
        if recorder is None or executor is None:
            result = await method(self, *args, **kwargs)
            if isinstance(result, Marked) and result._maker is None:
                result._maker = executor
            return result

        site = current_site()
        event = recorder.begin_event(op, executor, site, parent, step)
        operands = (self,) if op == "compute" else (*args, *kwargs.values())
        event.label = _label(op, operands)
        token = scopes.variable.set(Scope(recorder, event, step, body_of))
        try:
            result = await method(self, *args, **kwargs)
        except BaseException as error:
            recorder.fail_event(event, error)
            raise
        finally:
            event.end = now()
            scopes.variable.reset(token)
        if op == "compute":
            event.type, event.bytes = str(self.type_signature), _payload(result, recorder)
        elif isinstance(result, Marked):
            _note_result(event, result, operands, executor, step)
            if op == "create_value" and event.label is None:
                event.bytes = _payload(operands[0], recorder)
        return result

    wrapper._wrapper = wrapper  # type: ignore[attr-defined]
    return wrapper


def _payload(value: Any, recorder: Recorder) -> int:
    """A struct of many tensors passes unchanged through one executor after another."""
    if type(value) is not structure.Struct:
        return sizes.payload(value)
    measured, size = recorder.last_measured
    if measured is not value:
        recorder.last_measured = _, size = value, sizes.payload(value)
    return size


def _label(op: Op, operands: tuple[Any, ...]) -> str | None:
    if op == "create_call" and operands:
        return getattr(operands[0], "_function_name", None)
    if op == "create_selection" and len(operands) > 1:
        struct, key = getattr(operands[0], "type_signature", None), operands[1]
        if isinstance(struct, structure.Struct) and key in range(len(struct)):
            return structure.names(struct)[key] or str(key)
        return str(key)
    return None


def _note_result(
    event: Event, result: Any, operands: tuple[Any, ...], executor: Traceable, step: Step | None
) -> None:
    event.type = str(result.type_signature)
    if event.op == "create_value" and isinstance(result.type_signature, FunctionType):
        event.label = getattr(operands[0], "__name__", None) or steps.function_name(operands[0])
    if result._maker is not None:  # Handed on unchanged: it keeps its history.
        return
    result._maker = executor
    if event.op == "create_struct":
        made_by = (origin for item in _elements(operands[0]) for origin in item._origins)
        result._origins = tuple(dict.fromkeys(made_by))
    elif event.op == "create_selection":
        result._origins = operands[0]._origins
        if whole := operands[0]._captured:
            result._captured = whole.element(structure.index_of(whole.type, operands[1]))
    elif step and (event.op == "create_call" or step.kind == "argument"):
        result._origins = (step.id,)
    if event.op == "create_value":
        result._function_name = event.label


def _elements(elements: Any) -> list[Marked]:
    return [item for _, item in containers.elements_of(elements) or () if isinstance(item, Marked)]
