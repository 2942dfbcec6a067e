"""Between fedlab's types and TensorFlow's specs and values."""

import functools
from typing import Any

from fedlab.graphs import tf
from fedlab.language import python_values, types
from fedlab.language.aliases import PythonValue
from fedlab.language.type_system import dtypes, type_tools
from fedlab.language.types import SequenceType, TensorType, Type, TypeSpec

python_values.type_of_tensor.register(tf.Tensor, lambda t: TensorType(t.dtype, t.shape))
python_values.type_of_tensor.register(tf.Variable, lambda t: TensorType(t.dtype, t.shape))
python_values.type_of_tensor.register(tf.data.Dataset, lambda d: SequenceType(d.element_spec))
python_values.to_numpy.register(tf.Tensor, lambda tensor: tensor.numpy())
python_values.describe.register(tf.Tensor, python_values.describe_array)
python_values.describe.register(tf.data.Dataset, lambda dataset: "a dataset")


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
