"""Records the steps of a planned call as the whole stack would have."""

import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from fedlab.fastpaths.planning.plan import Expression, Plan, PlannedStep
from fedlab.fastpaths.planning.value import PlannedValue
from fedlab.records.captured.series import FAILED, Series
from fedlab.records.captured.values import Captured, StepValues
from fedlab.records.model import Step
from fedlab.tracing import capture, scopes, snapshot
from fedlab.tracing.notes import Note, note

_templates: weakref.WeakKeyDictionary[Plan, list[StepValues]] = weakref.WeakKeyDictionary()


@snapshot.contents.register
async def _of_planned(value: PlannedValue, quota: snapshot.Quota) -> list[Any]:
    held, kind = value.internal_representation, value.type_signature
    entries = snapshot.entries_of(FAILED, kind) if held is None else held
    if getattr(kind, "all_equal", True):
        return entries
    return snapshot.by_component([(value.clients, entries)], kind.member)  # type: ignore[attr-defined]


def _template(step: PlannedStep) -> StepValues:
    """With the numbers of slots in place of series."""
    given = Captured(step.operand.type, step.operand.slots)  # type: ignore[arg-type]
    return capture.with_input(StepValues(), step.summary, step.function, given)


class Recording:
    """It has a series for each slot. If nothing is being recorded, it only shows the prints."""

    def __init__(self, plan: Plan, argument: PlannedValue) -> None:
        self._plan, self._recorder = plan, scopes.current().recorder
        if not self._recorder:
            return
        if plan not in _templates:
            _templates[plan] = list(map(_template, plan.steps))
        self._templates = iter(_templates[plan])
        notes = [note(one) for one in argument.elements or [argument]]
        self._series: list[Series] = [s for one in notes for s in one.captured.series]  # type: ignore[union-attr]
        # If the user passed one struct, one step has made all its fields.
        fields = len(argument.type_signature)  # type: ignore[arg-type]
        self._step_ids = [one.origins[0] for one in notes] * (1 if argument.elements else fields)

    def move(self, planned: PlannedStep) -> None:
        """Records a step that only selects, zips or broadcasts."""
        if recorder := self._recorder:
            step = recorder.begin_step(planned.summary, planned.location, None)
            values = recorder.run.step_values[step.id] = self._begin(step, planned)
            values.output = self._captured(planned.result.type, planned.result.slots)

    async def compute(
        self,
        planned: PlannedStep,
        work: Callable[[], Awaitable[PlannedValue]],
        operand: PlannedValue,
    ) -> PlannedValue:
        """Does the work of the step that is in progress."""
        if not (step := scopes.current().step):
            return await capture.run_step(work)
        given = self._captured(planned.operand.type, planned.operand.slots)
        operand.observer_note = Note(captured=given)
        made = await capture.run_step(work, None, operand, self._begin(step, planned))
        self._series += made.observer_note.captured.series
        return made

    def result(self, value: PlannedValue) -> PlannedValue:
        if self._recorder:
            result = self._plan.result
            value.observer_note = Note(self._ids(result), self._captured(result.type, result.slots))
        return value

    def _begin(self, step: Step, planned: PlannedStep) -> StepValues:
        step.inputs = self._ids(planned.operand)
        self._step_ids.append(step.id)
        like: Any = next(self._templates)
        given = self._captured(like.input.type, like.input.series)
        return StepValues(given, None, like.function, like.function_keeps, like.had_function)

    def _ids(self, expression: Expression) -> tuple[int, ...]:
        return tuple(dict.fromkeys(map(self._step_ids.__getitem__, expression.origins)))

    def _captured(self, kind: Any, slots: tuple[int, ...]) -> Captured:
        return Captured(kind, tuple(map(self._series.__getitem__, slots)))
