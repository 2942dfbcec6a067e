"""Values inside the runtime: nested `Struct`s whose leaves are tensors, arrays or datasets.

A cohort's value has the same nesting as one client's. Each leaf is a `Column`, with one entry for
each client, or a plain leaf that all of them share, as after a broadcast.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import buffers, datasets, specs
from fedlab.language import structure
from fedlab.language.structure import Struct
from fedlab.language.types import SequenceType, TensorType, Type


class Column:
    """One leaf's value on each client of a cohort, made from the rows or from their stack."""

    def __init__(self, leaf: Type, *, rows: Sequence[Any] | None = None, stack: Any = None) -> None:
        self.leaf = leaf
        if rows is None:
            self.stack = stack
        else:
            self.rows = rows
        self._size = stack.shape[0] if rows is None else len(rows)

    def __len__(self) -> int:
        return self._size

    @functools.cached_property
    def rows(self) -> Sequence[Any]:
        return self.stack.numpy()

    @functools.cached_property
    def stack(self) -> Any:
        """All rows as one tensor, or None if their shapes differ."""
        if isinstance(self.leaf, SequenceType):
            return tf.stack([datasets.to_variant(dataset) for dataset in self.rows])
        assert isinstance(self.leaf, TensorType)
        # NumPy would keep a string array of rank 0 as an element, so each becomes its scalar.
        rows = [row.numpy() if isinstance(row, tf.Tensor) else row for row in self.rows]
        rows = [row[()] if isinstance(row, np.ndarray) else row for row in rows]
        if self.leaf.shape != () and len({np.shape(row) for row in rows}) > 1:
            return None
        dtype = object if self.leaf.dtype.kind == "U" else self.leaf.dtype
        return to_tensor(np.array(rows, dtype), self.leaf)


def to_cohort(members: Sequence[Any], member_type: Type) -> Any:
    """The values of several clients as one cohort value."""
    if not isinstance(member_type, Struct):
        return Column(member_type, rows=members)
    fields = zip(zip(*members, strict=True), member_type, strict=True)
    return structure.with_values(member_type, [to_cohort(*field) for field in fields])


def from_cohort(value: Any, size: int) -> list[Any]:
    """The inverse of `to_cohort`."""
    if isinstance(value, Column):
        return list(value.rows)
    if not isinstance(value, Struct) or not value:
        return [value] * size
    fields = [from_cohort(field, size) for field in value]
    return [structure.with_values(value, row) for row in zip(*fields, strict=True)]


def rows_of(leaf: Any, size: int) -> Any:
    """A cohort's leaf as an array with a row for each client, or as a list of large rows."""
    if not isinstance(leaf, Column):
        return np.broadcast_to(shared := view(leaf), (size, *shared.shape))
    if "stack" in vars(leaf) or leaf.leaf.shape == ():  # type: ignore[attr-defined]
        return view(leaf.stack)
    return list(map(view, leaf.rows))  # Stacking these would copy them all at once.


def leaves(value: Any) -> list[Any]:
    """Of an argument or a parameter type, which is None if there is none."""
    return [] if value is None else structure.flatten(value)


def to_tensor(leaf: Any, leaf_type: Type) -> Any:
    """A leaf as a graph takes it."""
    if isinstance(leaf, tf.Tensor):
        return leaf
    if isinstance(leaf_type, TensorType):
        is_large = isinstance(leaf, np.ndarray) and leaf.nbytes >= buffers.LARGE_BYTES
        return (buffers.to_tensor if is_large else tf.constant)(
            leaf, specs.tf_dtype(leaf_type.dtype)
        )
    return datasets.to_variant(leaf)


def to_tensors(argument: Any, parameter: Type | None) -> list[Any]:
    """An argument, or None, as a graph's flat inputs."""
    return list(map(to_tensor, leaves(argument), leaves(parameter)))


def from_tensor(tensor: Any, leaf_type: Type, sources: object) -> Any:
    """A graph's output as a leaf. A dataset keeps `sources` alive."""
    if isinstance(leaf_type, SequenceType):
        return datasets.depending_on(datasets.from_variant(tensor, leaf_type.element), sources)
    return tensor


def to_numpy(leaf: Any) -> Any:
    """A tensor as an array that nothing else holds; one of rank 0 as a scalar."""
    if isinstance(leaf, tf.Tensor):
        return leaf.numpy()
    if not isinstance(leaf, np.ndarray) or (leaf.ndim and buffers.take(leaf)):
        return leaf
    return leaf.copy()[()]


def view(leaf: Any) -> Any:
    """A tensor as an array that may share its memory, and so must not be changed or kept."""
    plain = leaf._numpy() if isinstance(leaf, tf.Tensor) else leaf  # `numpy()` would copy it.
    return np.array(plain, object) if isinstance(plain, bytes) else np.asarray(plain)
