"""How many bytes of tensors a value holds."""

from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data.datasets import is_sequence
from fedlab.graphs.data.values import Column, common_class, is_tensor
from fedlab.language.structure import Struct
from fedlab.language.type_system import containers
from fedlab.language.type_system.shapes import num_elements_in_shape
from fedlab.language.types import TensorType

_NUMPY = np.ndarray, np.generic


def payload(value: Any) -> int:
    """Datasets count as nothing, because measuring one could mean running it."""
    if isinstance(value, _NUMPY):
        return sum(map(payload, value.flat)) if value.dtype.hasobject else value.nbytes
    if isinstance(value, Struct):
        return sum(map(payload, value))
    if isinstance(value, Column):
        if value.array is not None:
            return payload(value.array)
        component = value.type
        if not isinstance(component, TensorType):
            return 0
        count = num_elements_in_shape(component.shape) if component.dtype.itemsize else None
        return (
            sum(map(payload, value.rows))
            if count is None
            else len(value) * count * component.dtype.itemsize
        )
    if is_tensor(value):
        is_text = value.dtype is tf.string
        return payload(value.numpy()) if is_text else value._num_elements() * value.dtype.size
    if isinstance(value, list) and value:  # One for each client: all have one type.
        if isinstance(value[0], np.number) or is_sequence(value[0]):
            return len(value) * payload(value[0])
        if common_class(value) is np.ndarray and value[0].dtype != object:
            return sum(array.nbytes for array in value)
    if isinstance(value, list | tuple):
        return sum(map(payload, value))
    if isinstance(value, str | bytes):
        return len(value.encode() if isinstance(value, str) else value)
    if isinstance(value, int | float):
        return 1 if isinstance(value, bool) else 4
    if is_sequence(value):
        return 0
    return sum(payload(item) for _, item in containers.elements_of(value) or ())
