"""The operators that are drawn in a way of their own: weighted means, selects and secure sums."""

import dataclasses
import re
from collections.abc import Mapping

from fedlab.language import operators
from fedlab.records.model import Step

_SELECTS = (operators.SELECT.name, operators.SECURE_SELECT.name)
SECURE = frozenset(operator.name for operator in operators.SECURE)
_KEYS = re.compile(r"\{?int32\[[\d?]+\]\}?@CLIENTS")


def weighted_types(step: Step) -> tuple[str, str] | None:
    """The types of the values and of the weights, if this is a weighted mean."""
    operand = step.operand_type or ""
    if step.operator != operators.WEIGHTED_MEAN.name or not operand.endswith("@CLIENTS>"):
        return None
    values, _, weights = operand[1:-1].rpartition(",")  # A weight is a scalar, so has no comma.
    return values, weights


def is_select(step: Step) -> bool:
    return step.operator in _SELECTS


def legs_of(step: Step, steps: Mapping[int, Step]) -> list[Step]:
    """A select is a round trip: keys go up, the server picks, and parts come down and arrive.

    The legs keep the step's id, and their kinds tell them apart. Any other step is its only leg.
    """
    if not is_select(step):
        return [step]
    replace, keys = dataclasses.replace, step.inputs[:1]
    keys_type = next((steps[key].result_type for key in keys if key in steps), "")
    if not _KEYS.fullmatch(keys_type):  # The keys are one part of what their step made.
        keys_type = "{int32[?]}@CLIENTS"
    up = replace(step, kind="aggregate", inputs=keys, result_type=keys_type, error=None)
    pick = replace(
        step,
        kind="map",
        inputs=(step.id, *step.inputs[1:]),
        result_type=step.operand_type or "",
        result_placement="server",
    )
    down = replace(step, inputs=(step.id,))
    return [up, pick] if step.error else [up, pick, down, replace(down, kind="argument")]


def is_stand_in(step: Step) -> bool:
    """Whether this is the plain computation that the test context runs for a secure operator."""
    return step.kind == "call" and step.function in SECURE


def stand_in_around(step: Step, steps: Mapping[int, Step]) -> Step | None:
    caller = None if step.parent is None else steps.get(step.parent)
    return caller if caller and is_stand_in(caller) else None
