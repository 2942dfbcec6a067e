"""What tracing notes on an executor's value."""

import dataclasses
from typing import Any

from fedlab.records.captured.values import Captured


@dataclasses.dataclass(slots=True)
class Note:
    origins: tuple[int, ...] = ()
    """The steps that made the value."""
    captured: Captured | None = None
    function_name: str | None = None


def note(value: Any) -> Note:
    if value.observer_note is None:
        value.observer_note = Note()
    return value.observer_note
