"""Between fedlab's types and TensorFlow's specs and values."""

import contextvars
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.language import containers, dtypes, nesting, type_tools, types
from fedlab.language.types import SequenceType, TensorType, Type

is_private = contextvars.ContextVar("fedlab private values", default=False)
"""While it is set, messages give only the kind of a value."""


def tf_dtype(dtype: dtypes.DType) -> Any:
    return tf.as_dtype(dtypes.name_of(dtype))


def leaf_spec(leaf: Type) -> Any:
    """How a tensor or a sequence crosses into a graph. A dataset does so as a scalar variant."""
    if isinstance(leaf, TensorType):
        return tf.TensorSpec(leaf._known_shape, tf_dtype(leaf.dtype))
    return tf.TensorSpec([], tf.variant)


def with_shape(tensor: Any, leaf: Type) -> Any:
    """Tells the graph a tensor's shape. `tf.ensure_shape` itself trips over an unknown rank."""
    shape = leaf_spec(leaf).shape
    return tensor if shape.rank is None else tf.ensure_shape(tensor, shape)


@nesting.limited(nesting.check_type_depth)
def infer_type(value: Any) -> Type:
    """The type of a tensor, an array, a Python scalar, a dataset, or a container of those."""
    if isinstance(value, np.ndarray | np.generic | tf.Tensor | tf.Variable):
        return TensorType(value.dtype, value.shape)
    if isinstance(value, tf.data.Dataset):
        return SequenceType(value.element_spec)
    if isinstance(value, int) and not isinstance(value, bool):
        return TensorType(np.int32 if -(2**31) <= value < 2**31 else np.int64)
    if dtypes.is_dtype(type(value)):
        return TensorType(type(value))
    if isinstance(getattr(value, "type_signature", None), Type):
        return value.type_signature
    elements = containers.elements_of(value)
    if elements is not None:
        element_types = [(name, infer_type(element)) for name, element in elements]
        return types.struct_type(element_types, containers.container_of(value))
    if hasattr(value, "__tf_tensor__"):  # Such as a Keras variable.
        return infer_type(tf.convert_to_tensor(value))
    raise TypeError(
        f"{describe(value)} has no fedlab type. Use tensors, arrays, numbers, strings, datasets, "
        "or lists, tuples, dicts and dataclasses of those."
    )


def describe(value: Any) -> str:
    """A value in a few words, for an error message."""
    if value is None or isinstance(value, int | float | complex | str | bytes):
        if is_private.get() and value is not None:
            return f"a value of type {type(value).__name__}"
        text = repr(value)
        return text if len(text) <= 40 else f"{text[:37]}..."
    if isinstance(value, np.ndarray | np.generic | tf.Tensor):
        return f"an array of {value.dtype.name} with shape {list(value.shape)}"
    if isinstance(value, tf.data.Dataset):
        return "a dataset"
    if isinstance(value, list | tuple | dict | set):
        return f"a {type(value).__name__} of length {len(value)}"
    return f"an object of class {type(value).__name__}"


def type_to_tf_tensor_specs(type_spec: Type) -> Any:
    """A `tf.TensorSpec` for each tensor, in the type's Python containers."""
    return type_tools.structure_from_tensor_type_tree(leaf_spec, types.to_type(type_spec))
