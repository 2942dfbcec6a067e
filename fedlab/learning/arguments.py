"""Checks of the numbers that users pass."""

import math
import numbers
from typing import Any


def check_whole(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"`{name}` must be a whole number of at least {least}, got {value!r}.")


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and (0 < value < math.inf or (or_zero and value == 0))):
        least = "of at least 0" if or_zero else "above 0"
        raise ValueError(f"`{name}` must be a finite number {least}, got {value!r}.")
