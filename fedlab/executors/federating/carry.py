"""The totals of aggregations that take their clients in waves."""

import contextvars
import dataclasses

from fedlab.executors.federating.children import Contribution
from fedlab.tracing.sites import current_site


@dataclasses.dataclass
class Carry:
    """Each wave runs the same aggregations in the same order, so the totals form a queue."""

    given: list[Contribution]
    left: list[Contribution] | None
    """None in the last wave, which reports."""


variable: contextvars.ContextVar[Carry | None] = contextvars.ContextVar(
    "fedlab carry", default=None
)


def current() -> Carry | None:
    """An aggregator below the root starts from zero in every wave."""
    return variable.get() if current_site().is_root else None


def more_to_come() -> bool:
    carry = current()
    return carry is not None and carry.left is not None
