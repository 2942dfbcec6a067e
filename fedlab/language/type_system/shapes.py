"""The shapes of tensor types."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from fedlab.language.type_system import dtypes

ShapeSpec = Iterable[int | None] | int | None


class Shape(tuple[int | None, ...]):
    """A tuple of sizes, None for an unknown one, that also answers as a `tf.TensorShape` does."""

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[int | None]:
        return list(self)

    def is_fully_defined(self) -> bool:
        return is_shape_fully_defined(self)

    def num_elements(self) -> int | None:
        return num_elements_in_shape(self)


def to_shape(shape: Any) -> Shape | None:
    """None is an unknown rank."""
    if shape is None or (dtypes.is_tensorflow(shape, "TensorShape") and shape.rank is None):
        return None
    if isinstance(shape, numbers.Integral):
        shape = [shape]
    if not isinstance(shape, Iterable) or not is_shape(sizes := list(shape)):
        raise TypeError(
            f"`shape` must be a list of sizes, with None for an unknown size, got {shape!r}."
        )
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"The shape {shape!r} has a negative size. Use None for an unknown one.")
    return Shape(None if size is None else int(size) for size in sizes)


def is_shape(spec: Any) -> bool:
    return dtypes.is_tensorflow(spec, "TensorShape") or (
        isinstance(spec, list | tuple)
        and all(size is None or isinstance(size, numbers.Integral) for size in spec)
    )


def shape_fits(actual: tuple[int | None, ...] | None, declared: Shape | None) -> bool:
    if declared is None or actual == declared:
        return True
    if actual is None or len(actual) != len(declared):
        return False
    return all(want in (None, got) for got, want in zip(actual, declared, strict=True))


def is_shape_fully_defined(shape: Sequence[int | None] | None) -> bool:
    """Tests whether every size of a shape is known.

    Args:
        shape: The sizes, or None for an unknown rank.

    Returns:
        True if neither the shape nor any of its sizes is None.

    Example:
        >>> import fedlab as fl
        >>> fl.types.is_shape_fully_defined([None, 3])
        False
    """
    return shape is not None and None not in shape


def num_elements_in_shape(shape: Sequence[int | None] | None) -> int | None:
    """Counts the elements of a tensor of a given shape.

    Args:
        shape: The sizes, or None for an unknown rank.

    Returns:
        The product of the sizes, or None if one is unknown.

    Example:
        >>> import fedlab as fl
        >>> fl.types.num_elements_in_shape([2, 3])
        6
    """
    return math.prod(shape) if is_shape_fully_defined(shape) else None  # type: ignore[arg-type]
