"""Values inside the runtime: nested `Struct`s whose *components* are tensors, arrays or datasets.

The value of a batch of clients has the same nesting as one client's. Each component is a `Column`,
with one entry for each client, or a plain one that all of them share, as after a broadcast.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data import buffers, datasets, specs
from fedlab.language import structure
from fedlab.language.structure import Struct
from fedlab.language.types import SequenceType, StructType, TensorType, Type, has_fixed_shape

_SCALARS = np.number, np.bool_
_NUMPY = np.ndarray, np.generic
_same_sizes = tuple.__eq__  # That of `Shape` is slower.


def is_tensor(value: Any) -> bool:
    return type(value) is not np.ndarray and has_tensorflow() and isinstance(value, tf.Tensor)


def has_type(value: Any, wanted: Type) -> bool:
    """Whether it is NumPy's, with just this dtype and shape. That is the usual case, and quick."""
    return (
        (type(value) is np.ndarray or isinstance(value, _SCALARS))
        and type(wanted) is TensorType
        and value.dtype == wanted.dtype
        and _same_sizes(value.shape, wanted.shape) is True
        and value.itemsize > 0
    )


def is_ready(value: Any, wanted: Any, most_bytes: float = math.inf) -> bool:
    """Whether it is in the runtime's form already, with no array of more than `most_bytes`."""
    if type(value) is np.ndarray:
        return has_type(value, wanted) and value.nbytes <= most_bytes
    if type(value) is not Struct:
        return type(value) is Column
    return (
        isinstance(wanted, StructType)
        and structure.names(value) == structure.names(wanted)
        and all(map(is_ready, value, wanted, itertools.repeat(most_bytes)))
    )


def common_class(members: Iterable[Any]) -> type:
    """The class of all the clients' values, or `object` if they have several."""
    classes = set(map(type, members))
    return classes.pop() if len(classes) == 1 else object


class Column:
    """One component's value on each client of a batch, made from the rows or from their stack.

    The stack is a tensor, or an array of numbers that nobody will change.
    """

    def __init__(
        self, type_spec: Type, *, rows: Sequence[Any] | None = None, stack: Any = None
    ) -> None:
        self.type = type_spec
        if rows is not None:
            self.rows, self.array = rows, None
        elif type(stack) is np.ndarray:
            self.array = stack
        else:
            self.stack = stack
        self._size = len(stack if rows is None else rows)

    def __len__(self) -> int:
        return self._size

    @functools.cached_property
    def array(self) -> Any:
        """The stack in NumPy, or None if it was made from rows."""
        return view(self.stack)

    @functools.cached_property
    def rows(self) -> Sequence[Any]:
        return self.array.copy()

    @functools.cached_property
    def stack(self) -> Any:
        """All rows as one tensor, or None if their shapes differ."""
        if self.array is not None:
            return buffers.as_tensor(self.array)
        if isinstance(self.type, SequenceType):
            return tf.stack([datasets.to_variant(dataset) for dataset in self.rows])
        stacked = self.as_array()
        return None if stacked is None else to_input(stacked, self.type)

    def as_array(self) -> Any:
        """The same in NumPy, for a column of tensors."""
        assert isinstance(self.type, TensorType)
        if self.array is not None:
            return self.array
        rows = self.rows
        if not issubclass(common_class(rows), _NUMPY):
            rows = [row._numpy() if is_tensor(row) else row for row in rows]
        if self.type.dtype.kind == "U":  # NumPy would keep an array of rank 0 as an element.
            rows = [row[()] if isinstance(row, np.ndarray) else row for row in rows]
        if not has_fixed_shape(self.type) and len(set(map(np.shape, rows))) > 1:
            return None
        dtype = object if self.type.dtype.kind == "U" else self.type.dtype
        return np.array(rows, dtype)


def to_batch(members: Sequence[Any], member_type: Type) -> Any:
    """The values of several clients as one batch value."""
    if not isinstance(member_type, Struct):
        return Column(member_type, rows=members)
    fields = zip(zip(*members, strict=True), member_type, strict=True)
    return structure.with_values(member_type, [to_batch(*field) for field in fields])


def from_batch(value: Any, size: int) -> list[Any]:
    """The inverse of `to_batch`."""
    if isinstance(value, Column):
        return list(value.rows)
    if not isinstance(value, Struct) or not value:
        return [value] * size
    fields = [from_batch(field, size) for field in value]
    return [structure.with_values(value, row) for row in zip(*fields, strict=True)]


def rows_of(component: Any, size: int) -> Any:
    """A batch's component as an array with a row for each client, or as a list of large rows."""
    if not isinstance(component, Column):
        return np.broadcast_to(shared := view(component), (size, *shared.shape))
    if component.array is not None:
        return component.array
    if component.type.shape == ():  # type: ignore[attr-defined]
        return component.as_array()
    return list(map(view, component.rows))  # Stacking these would copy them all at once.


def components(value: Any) -> list[Any]:
    """Of an argument or a parameter type, which is None if there is none."""
    return [] if value is None else structure.flatten(value)


def to_tensor(component: Any, type_spec: Type) -> Any:
    """A component as a graph takes it."""
    if is_tensor(component):
        return component
    if isinstance(type_spec, TensorType):
        is_large = isinstance(component, np.ndarray) and component.nbytes >= buffers.LARGE_BYTES
        return (buffers.to_tensor if is_large else tf.constant)(
            component, specs.tf_dtype(type_spec.dtype)
        )
    return datasets.to_variant(component)


def to_tensors(argument: Any, parameter: Type | None) -> list[Any]:
    """An argument, or None, as a graph's flat inputs."""
    return list(map(to_input, components(argument), components(parameter)))


def to_input(component: Any, type_spec: Any) -> Any:
    """As `to_tensor`, for a graph to take at once. It is faster, since it picks no device."""
    is_numpy = type(component) is np.ndarray or isinstance(component, np.number)
    is_numbers = is_numpy and component.dtype.kind in "iuf"
    if is_numbers and component.nbytes < buffers.LARGE_BYTES and component.dtype == type_spec.dtype:
        return buffers.copied(component)
    return to_tensor(component, type_spec)


def from_tensor(tensor: Any, type_spec: Type, sources: object) -> Any:
    """A graph's output as a component. A dataset keeps `sources` alive."""
    if isinstance(type_spec, SequenceType):
        return datasets.depending_on(datasets.from_variant(tensor, type_spec.element), sources)
    return tensor


def to_numpy(component: Any) -> Any:
    """A tensor as an array that nothing else holds; one of rank 0 as a scalar."""
    if is_tensor(component):
        return component.numpy()
    if not isinstance(component, np.ndarray) or (component.ndim and buffers.take(component)):
        return component
    return component.copy()[()]


def view(component: Any) -> Any:
    """A tensor as an array that may share its memory, and so must not be changed or kept."""
    if type(component) is np.ndarray:
        return component
    # `numpy()` would copy it.
    plain = component._numpy() if is_tensor(component) else component
    return np.array(plain, object) if isinstance(plain, bytes) else np.asarray(plain)
