"""Checks of the numbers that users pass."""

import math
import numbers
import operator


class NotWholeError(TypeError, ValueError):
    """It is both, because programs catch either for a count such as 0.5 or "3"."""


def is_number(value: object) -> bool:
    """A bool is no number here, though it is one in Python."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def is_whole(value: object) -> bool:
    """An `int`, a NumPy integer, or an array or a tensor of one integer; but not a bool."""
    try:
        operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        return False
    return not isinstance(value, bool)


def check_whole(name: str, value: object, least: int = 1) -> None:
    if not is_whole(value):
        raise NotWholeError(f"`{name}` must be a whole number, got {value!r}.")
    if value < least:  # type: ignore[operator]
        raise ValueError(f"`{name}` must be at least {least}, got {value!r}.")


def check_positive(name: str, value: float, *, or_zero: bool = False) -> None:
    if not (is_number(value) and (0 < value < math.inf or (or_zero and value == 0))):
        least = "of at least 0" if or_zero else "above 0"
        raise ValueError(f"`{name}` must be a finite number {least}, got {value!r}.")
