"""Sorts the clients' values of a call by where they went, and names each after what made it."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from fedlab.language import operators
from fedlab.records import traffic
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import Field
from fedlab.records.model import Run, Step
from fedlab.records.summaries import layer_names
from fedlab.views.analysis.special_steps import SECURE, stand_in_around

Fate = traffic.Direction | Literal["stayed"]

_MAKING = ("argument", "map", "eval", "aggregate", "local")


@dataclasses.dataclass(frozen=True)
class Item:
    """One field of one value."""

    fate: Fate
    step: Step
    """What moved it, or if it stayed, what made it."""
    operator: str
    owner: str
    """The argument or the step that it is a field of."""
    path: str
    field: Field
    equals: str = ""
    """Of one that stayed: the name of a field that did leave, with the very same values."""

    @property
    def name(self) -> str:
        joint = "." if self.path and not self.path.startswith("[") else ""
        return self.owner + joint + self.path

    @property
    def is_secure(self) -> bool:
        return self.operator in SECURE


def items_of(run: Run) -> list[Item]:
    steps = {step.id: step for step in run.final_steps}
    # Zips, selections and broadcasts hand a series on as it is, so identity leads to its maker.
    made: dict[Series, Item] = {}
    placed: set[Series] = set()
    for step, field in _outputs(run):
        if step.kind in _MAKING and field.series not in made:
            made[field.series] = Item("stayed", step, "", step.name, field.path, field)
        elif step.kind == "place":
            placed.add(field.series)
    checked = dict(_secure_checks(run, steps))
    moved, gone = [], set()
    for transfer in traffic.transfers(run):
        step, field = transfer.step, transfer.field
        series = checked.get(field.series, field.series)
        origin = made.get(series)
        stand_in = stand_in_around(step, steps)
        owner, path = (stand_in or step).name, field.path
        if origin:
            owner, path = origin.owner, origin.path
        elif series in placed and transfer.direction == "up":
            owner = operators.VALUE_AT_CLIENTS.name
        operator = (stand_in.function if stand_in else step.operator) or step.name
        moved.append(Item(transfer.direction, step, operator, owner, path, field))
        gone.add(series)
    stayed = [
        item
        for series, item in made.items()
        if item.field.placement == "clients" and series not in gone
        if not stand_in_around(item.step, steps)
    ]
    return moved + _with_twins(stayed, [item for item in moved if item.fate != "down"])


def _outputs(run: Run) -> Iterator[tuple[Step, Field]]:
    for step in run.final_steps:
        values = run.step_values.get(step.id)
        # A step that failed on some clients has an output on the others.
        for field in (
            layer_names.fields(run, step, values.output) if values and values.output else ()
        ):
            yield step, field


def _secure_checks(run: Run, steps: dict[int, Step]) -> Iterator[tuple[Series, Series]]:
    """A simulated secure sum first checks each value on its client: what came out, and went in."""
    for step in steps.values():
        values = run.step_values.get(step.id)
        is_check = step.kind == "map" and stand_in_around(step, steps)
        if is_check and values and values.input and values.output:
            yield from zip(values.output.series, values.input.series, strict=False)


def _with_twins(stayed: list[Item], left: list[Item]) -> list[Item]:
    """A function that returns its input makes a new value, but the input has left all the same."""
    alike: dict[object, list[Item]] = {}
    for item in left:
        if key := _fingerprint(item.field.series):
            alike.setdefault(key, []).append(item)

    def marked(item: Item) -> Item:
        others = alike.get(_fingerprint(item.field.series), [])[:8]
        twin = next((o for o in others if _equal(item.field.series, o.field.series)), None)
        return dataclasses.replace(item, equals=twin.name) if twin else item

    return list(map(marked, stayed))


def _arrays(series: Series) -> list[Any]:
    """All its values, or none. Rows of different lengths make no stack."""
    if series.stack is not None:
        return [series.stack]
    rows = [series.row(at) for at in range(series.count)] if series.is_complete else []
    return rows if all(isinstance(row, np.ndarray) for row in rows) else []


def _fingerprint(series: Series) -> tuple[object, ...]:
    """What equal series share, and few others."""
    filled = [array for array in _arrays(series) if array.size]
    if not filled:
        return ()
    first, last = filled[0], filled[-1]
    return (series.count, first.shape, first.dtype, repr(first.flat[0]), repr(last.flat[-1]))


def _equal(one: Series, other: Series) -> bool:
    pairs = zip(_arrays(one), _arrays(other), strict=False)
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind in "fc") for a, b in pairs)
