"""Sorts the clients' values of a call by where they went, and names each after what made it."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from fedlab.language import operators
from fedlab.records import traffic
from fedlab.records.model import Run, Step
from fedlab.records.series import Series
from fedlab.records.values import Field
from fedlab.views.special_steps import stand_in_around

Fate = traffic.Direction | Literal["stayed"]

_MAKING = ("argument", "map", "eval", "aggregate", "local")
_SECURE = frozenset(operator.name for operator in operators.SECURE)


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
        return self.operator in _SECURE


def items_of(run: Run) -> list[Item]:
    steps = {step.id: step for step in run.final_steps}
    # Zips, selections and broadcasts hand a series on as it is, so identity leads to its maker.
    made: dict[Series, Item] = {}
    for step, field in _outputs(run):
        if step.kind in _MAKING and field.series not in made:
            made[field.series] = Item("stayed", step, "", step.name, field.path, field)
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
        operator = (stand_in.function if stand_in else step.operator) or step.name
        moved.append(Item(transfer.direction, step, operator, owner, path, field))
        gone.add(series)
    stayed = [
        item
        for series, item in made.items()
        if item.field.placement == "clients" and series not in gone
        if not stand_in_around(item.step, steps)
    ]
    return moved + _with_twins(stayed, [item for item in moved if item.fate == "up"])


def _outputs(run: Run) -> Iterator[tuple[Step, Field]]:
    for step in run.final_steps:
        values = run._values.get(step.id)
        # A step that failed on some clients has an output on the others.
        for field in values.output.fields() if values and values.output else ():
            yield step, field


def _secure_checks(run: Run, steps: dict[int, Step]) -> Iterator[tuple[Series, Series]]:
    """A simulated secure sum first checks each value on its client: what came out, and went in."""
    for step in steps.values():
        values = run._values.get(step.id)
        is_check = step.kind == "map" and stand_in_around(step, steps)
        if is_check and values and values.input and values.output:
            yield from zip(values.output.series, values.input.series, strict=False)


def _with_twins(stayed: list[Item], sent: list[Item]) -> list[Item]:
    """A function that returns its input makes a new value, but the input has left all the same."""

    def keyed(items: list[Item]) -> Iterator[tuple[object, int, Item]]:
        for at, item in enumerate(items):
            stack = item.field.series.stack
            if stack is not None and stack.size:
                yield (
                    (stack.shape, stack.dtype, repr(stack.flat[0]), repr(stack.flat[-1])),
                    at,
                    item,
                )

    alike: dict[object, list[Item]] = {}
    for key, _, item in keyed(sent):
        alike.setdefault(key, []).append(item)
    marked = list(stayed)
    for key, at, item in keyed(stayed):
        for other in itertools.islice(alike.get(key, ()), 8):
            mine, theirs = item.field.series.stack, other.field.series.stack
            if np.array_equal(mine, theirs, equal_nan=mine.dtype.kind in "fc"):  # type: ignore[arg-type, union-attr]
                marked[at] = dataclasses.replace(item, equals=other.name)
                break
    return marked
