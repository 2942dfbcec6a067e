"""Between fedlab's types and TensorFlow's specs and values."""

import functools
from typing import Any

from fedlab.graphs import tf
from fedlab.language import types
from fedlab.language.aliases import PythonValue
from fedlab.language.type_system import dtypes, type_tools
from fedlab.language.types import TensorType, Type, TypeSpec

# The numbers of TensorFlow's DataType, which graphs and the wire use.
DTYPE_NUMBERS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "resource": 20,
    "variant": 21,
    "uint32": 22,
    "uint64": 23,
}


@functools.cache
def tf_dtype(dtype: dtypes.DType) -> Any:
    return tf.as_dtype(dtypes.name_of(dtype))


def component_spec(component: Type) -> Any:
    """How a tensor or a sequence crosses into a graph. A dataset does so as a scalar variant."""
    if isinstance(component, TensorType):
        return tf.TensorSpec(component.known_shape, tf_dtype(component.dtype))
    return tf.TensorSpec([], tf.variant)


def with_shape(tensor: Any, component: Type) -> Any:
    """Tells the graph a tensor's shape. `tf.ensure_shape` itself trips over an unknown rank."""
    shape = component_spec(component).shape
    return tensor if shape.rank is None else tf.ensure_shape(tensor, shape)


def type_to_tf_tensor_specs(type_spec: TypeSpec) -> PythonValue:
    """Converts a type to TensorFlow's specs.

    Args:
        type_spec: A tensor type, or structs of them.

    Returns:
        A `tf.TensorSpec` for each tensor, in the Python containers of the type.
    """
    return type_tools.structure_from_tensor_type_tree(component_spec, types.to_type(type_spec))
