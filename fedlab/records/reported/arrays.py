"""Copies the weights and metrics of any framework, and turns them into a step's values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.language import types
from fedlab.language.type_system import dtypes
from fedlab.language.types import TensorType, Type
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import UNREPORTED, Series

Arrays = dict[Any, Array]
"""By name, or by position if they came as a list."""
Column = tuple[Type, list[Series]]
"""The type of a value without its placement, and a series for each of its tensors."""


def copy_of(name: str, given: object) -> Arrays:
    """A loop goes on changing its arrays in place, so nothing of the caller's is kept."""
    if isinstance(given, Mapping):
        if wrong := [key for key in given if not (isinstance(key, str) and key)]:
            raise TypeError(f"The keys of `{name}` must be names, got {wrong[0]!r}.")
        pairs: Any = given.items()
    elif isinstance(given, list | tuple):
        pairs = enumerate(given)
    else:
        raise TypeError(
            f"`{name}` must be a dict or a list, got {type(given).__name__}. For one array, pass "
            "[array]; for a PyTorch model, its state_dict()."
        )
    return {key: _array(f"{name}[{key!r}]", value) for key, value in pairs}


def _array(name: str, value: Any) -> Array:
    if isinstance(value, str | bytes):
        return _text(value)
    if hasattr(value, "detach"):  # PyTorch's may have a gradient, or be on a GPU.
        value = value.detach().cpu()
    try:
        array = np.asarray(value)
        dtype = dtypes.to_dtype(array.dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must be a number, an array or a text. {error}") from None
    if dtype == dtypes.STRING:
        raise TypeError(f"`{name}` must be a number, an array of numbers or a text, got {value!r}.")
    return array.astype(dtype, order="C")


def _text(value: str | bytes) -> Array:
    array = np.empty((), object)
    array[()] = value.encode(errors="backslashreplace") if isinstance(value, str) else value
    return array


def update_between(received: Arrays, sent: Arrays) -> Arrays:
    """`sent - received`, of each layer for which that means something."""
    if 0 in sent and len(sent) != len(received):  # Positions tell nothing then.
        return {}
    update = {}
    for key, after in without_counters(sent).items():
        before = received.get(key)
        if before is None or before.shape != after.shape:
            continue
        if _is_weight(before) and _is_weight(after):
            dtype = np.result_type(before, after, np.float32)
            with np.errstate(all="ignore"):
                update[key] = np.asarray(after.astype(dtype, copy=False) - before)
    return update


def without_counters(model: Arrays) -> Arrays:
    """A count, such as BatchNorm's of its batches, would outweigh an update in any norm."""
    if not any(dtypes.is_inexact(array.dtype) for array in model.values()):
        return model
    return {key: array for key, array in model.items() if not is_counter(key, array)}


def is_counter(key: Any, array: Array) -> bool:
    is_whole = array.ndim == 0 and dtypes.is_integer(array.dtype)
    return is_whole or str(key).endswith("num_batches_tracked")


def _is_weight(array: Array) -> bool:
    """Narrow integers are codes, as of a quantized or a serialized model."""
    return dtypes.is_inexact(array.dtype) or (dtypes.is_integer(array.dtype) and array.itemsize > 2)


def struct(parts: Mapping[Any, Column]) -> Column:
    is_list = 0 in parts and all(isinstance(key, int) for key in parts)
    elements = [(None if is_list else str(key), spec) for key, (spec, _) in parts.items()]
    series = [one for _, some in parts.values() for one in some]
    return types.struct_type(elements, list if is_list else dict), series


def shared(arrays: Arrays) -> Column:
    """What the server holds, or what all clients have alike."""
    return struct({key: (_type_of([a]), [Series.of_one(a)]) for key, a in arrays.items()})


def keys_of(values: Sequence[Mapping[Any, object]]) -> list[Any]:
    """Those that any client has. A gap in a list must not shift the positions after it."""
    keys = list(dict.fromkeys(key for arrays in values for key in arrays))
    is_list = keys and all(isinstance(key, int) for key in keys)
    return list(range(max(keys) + 1)) if is_list else keys


def per_client(values: Sequence[Arrays]) -> Column:
    return struct({key: _rows([arrays.get(key) for arrays in values]) for key in keys_of(values)})


def numbers(values: Sequence[float | None]) -> Column:
    return _rows([None if value is None else np.asarray(value) for value in values])


def _rows(rows: Sequence[Array | None]) -> Column:
    """One tensor on every client. None is a client that did not report it."""
    given = {at: row for at, row in enumerate(rows) if row is not None}
    if len({row.dtype == object for row in given.values()}) > 1:  # A tensor is text or numbers.
        given = {at: r if r.dtype == object else _text(str(r)) for at, r in given.items()}
    arrays = list(given.values())
    if len(arrays) == len(rows) and len({(a.dtype, a.shape) for a in arrays}) == 1:
        return _type_of(arrays), [Series(len(rows), stack=np.stack(arrays))]
    every = {at: given.get(at, UNREPORTED) for at in range(len(rows))}
    return _type_of(arrays), [Series(len(rows), rows=every)]


def _type_of(arrays: Sequence[Array]) -> TensorType:
    shapes = {array.shape for array in arrays}
    dtype = np.result_type(*{array.dtype for array in arrays} or [np.float32])
    return TensorType(dtypes.to_dtype(dtype), shapes.pop() if len(shapes) == 1 else None)
