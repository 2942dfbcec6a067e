"""Checks that the records of a call fit together, so that pictures and queries can rely on it."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedlab.language.type_system import dtypes
from fedlab.language.types import TensorType
from fedlab.records.captured.arrays import StoredArray
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import StoredStack
from fedlab.records.captured.values import AT_SERVER, Captured, Field, count_components
from fedlab.records.model import Event, Run, Step


def check_steps(run: Run) -> None:
    """With its executors and values. A `ValueError` names the first thing that does not fit."""
    steps = _ids(run.steps, "steps")
    _check_order(run)
    seen: set[str | None] = {None}
    for key, executor in run.executors.items():
        _require(key == executor.id, "an executor is listed under another's id")
        _require(executor.parent in seen, "an executor comes before its parent, or has none")
        seen.add(key)
    for step, values in run.step_values.items():
        _require(step in steps, "some values belong to an unknown step")
        is_known = all(AT_SERVER <= at < len(run.clients) for at in values.origins)
        _require(is_known, "the origin of a NaN names an unknown client")
        for side in values.sides():
            _check_value(side, len(run.clients))


def check_events(run: Run) -> None:
    steps, events = _ids(run.steps, "steps"), _ids(run.events, "events")
    for event in run.events:
        _require(event.executor in run.executors, "an event names an unknown executor")
        _require(event.step is None or event.step in steps, "an event names an unknown step")
        # Ids count up, so this also rules out a cycle.
        has_parent = event.parent is None or (event.parent in events and event.parent < event.id)
        _require(has_parent, "an event names a parent that is not an earlier event")


def check_summary(run: Run) -> None:
    if (summary := run.summary) is None:
        return
    count, layers = len(run.clients), len(summary.layers)
    shapes: list[tuple[Array | None, tuple[int | None, ...]]] = [
        *((column, (count,)) for column in (summary.examples, *summary.metrics.values())),
        (summary.norms, (count, layers)),
        (summary.sketches, (count, None)),
        (summary.answered, (count,)),
        (summary.seconds, (count,)),
        (summary.model_norms, (layers,)),
    ]
    for array, shape in shapes:
        if array is not None:
            sizes = zip(shape, array.shape, strict=False)
            fits = array.ndim == len(shape) and all(want in (None, got) for want, got in sizes)
            _require(fits and array.dtype.kind in "biuf", "a round's summary does not fit its call")


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _ids(records: Sequence[Step] | Sequence[Event], plural: str) -> set[int]:
    ids = {record.id for record in records}
    _require(len(ids) == len(records), f"two {plural} have the same id")
    return ids


def _check_order(run: Run) -> None:
    earlier: set[int] = set()
    calls: set[int | None] = {None}
    for step in run.steps:
        _require(step.parent in calls, "a step is inside something that is not an earlier call")
        _require(earlier.issuperset(step.inputs), "a step uses one that is not an earlier step")
        earlier.add(step.id)
        if step.kind == "call":
            calls.add(step.id)
        for failure in step.failures:
            # As a list, since only by identity does a label that is NaN equal itself.
            labels = list(run.clients[failure.position : failure.position + 1])
            _require(labels == [failure.client], "a failure names an unknown client")
        for line in step.printed:
            is_known = line.position is None or line.position < len(run.clients)
            _require(is_known, "a printed line names an unknown client")


def _check_value(value: Captured, clients: int) -> None:
    _require(count_components(value.type) == len(value.series), "a value does not fit its type")
    for field in value.fields():
        series = field.series
        fits = series.shared or (field.placement == "clients" and series.count == clients)
        _require(fits, "a value does not have a row for each client")
        stack = series.array if isinstance(series, StoredStack) else series.stack
        if stack is not None:
            _check_rows(field, [(stack.dtype, stack.ndim - 1)])
        arrays = (row for row in series.rows.values() if isinstance(row, np.ndarray | StoredArray))
        _check_rows(field, ((row.dtype, row.ndim) for row in arrays))


def _check_rows(field: Field, rows: Iterable[tuple[dtypes.DType, int]]) -> None:
    """No more than queries need, since a user's executor may be loose about widths and sizes."""
    component = field.type
    if isinstance(component, TensorType):
        for dtype, rank in rows:
            fits = (dtype.kind == "O") == (component.dtype == dtypes.STRING)
            _require(
                fits and (component.shape != () or rank == 0), "a tensor does not fit its type"
            )
