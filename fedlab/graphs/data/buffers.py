"""Large arrays into and out of TensorFlow, without copies that would double their memory."""

import ctypes
import math
from typing import Any

import numpy as np

from fedlab.graphs import tf

LARGE_BYTES = 2**20
_ALIGNMENT = 64  # TensorFlow takes no memory that starts elsewhere.


class _Arrival(np.ndarray[Any, Any]):
    """Memory that was set aside for one array from another process. One taker may have it."""

    is_taken = False


def allocate(size: int) -> memoryview:
    """Zeros, for bytes that are about to arrive. Its pages take no memory until they are filled."""
    return zeros((size,), np.uint8).view(_Arrival).data


def _aligned(make: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    spare = make(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(spare)) % _ALIGNMENT  # `.ctypes` is slow.
    return np.ndarray(shape, dtype, spare, start)


def empty(shape: tuple[int, ...], dtype: Any) -> Any:
    """An array that `as_tensor` need not copy."""
    return _aligned(np.empty, shape, dtype)


def zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """As `empty`. Its pages take no memory until they are written."""
    return _aligned(np.zeros, shape, dtype)


def as_tensor(array: Any) -> Any:
    """A tensor that shares the array's memory, if that is aligned. Neither may change."""
    return copied(array) if array.ctypes.data % _ALIGNMENT else shared(array)


def shared(array: Any) -> Any:
    """The same for an array from `empty` or `zeros`."""
    if not array.size or array.dtype.kind not in "iuf":
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def copied(array: Any) -> Any:
    """A tensor on the CPU with these numbers, in a third of the time that `tf.constant` takes."""
    if array.dtype.kind not in "iuf":
        return tf.constant(array)
    aligned = empty(array.shape, array.dtype)
    aligned[...] = array
    return shared(aligned)


def take(array: Any) -> bool:
    """Whether the caller may keep this array as its own, with no copy."""
    base = array
    while isinstance(base, np.ndarray) and not isinstance(base, _Arrival):
        base = base.base.obj if isinstance(base.base, memoryview) else base.base
    if not isinstance(base, _Arrival) or base.is_taken or base.nbytes != array.nbytes:
        return False
    base.is_taken = True
    return True


def to_tensor(array: Any, dtype: Any) -> Any:
    """`tf.constant` would copy it twice, and free one of the copies late."""
    if array.dtype not in (np.float32, np.float64, np.int32, np.int64):
        return tf.constant(array, dtype)
    with tf.device("CPU"):
        if take(array):
            return as_tensor(array)
        tensor = tf.raw_ops.Empty(shape=array.shape, dtype=dtype)
    tensor._numpy()[...] = array
    return tensor
