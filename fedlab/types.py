"""Types, and functions that inspect and convert them, under TensorFlow Federated's names."""

from fedlab.graphs.data.specs import type_to_tf_tensor_specs
from fedlab.language.python_values import infer_type as infer_unplaced_type
from fedlab.language.python_values import infer_type as type_from_tensors
from fedlab.language.type_system.shapes import is_shape_fully_defined, num_elements_in_shape
from fedlab.language.type_system.type_methods import (
    TypeNotAssignableError,
    TypesNotEquivalentError,
    TypesNotIdenticalError,
    UnexpectedTypeError,
)
from fedlab.language.type_system.type_tools import (
    contains,
    contains_only,
    count,
    is_structure_of_floats,
    is_structure_of_integers,
    is_structure_of_tensors,
    is_tensorflow_compatible_type,
    structure_from_tensor_type_tree,
    type_to_py_container,
)
from fedlab.language.types import (
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    StructWithPythonType,
    TensorType,
    Type,
    to_type,
    type_at_clients,
    type_at_server,
)
from fedlab.language.types import to_type as tensorflow_to_type
from fedlab.language.types import type_at_clients as at_clients
from fedlab.language.types import type_at_server as at_server
from fedlab.wire.serialization import deserialize_type, serialize_type

__all__ = [
    "FederatedType",
    "FunctionType",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Type",
    "TypeNotAssignableError",
    "TypesNotEquivalentError",
    "TypesNotIdenticalError",
    "UnexpectedTypeError",
    "at_clients",
    "at_server",
    "contains",
    "contains_only",
    "count",
    "deserialize_type",
    "infer_unplaced_type",
    "is_shape_fully_defined",
    "is_structure_of_floats",
    "is_structure_of_integers",
    "is_structure_of_tensors",
    "is_tensorflow_compatible_type",
    "num_elements_in_shape",
    "serialize_type",
    "structure_from_tensor_type_tree",
    "tensorflow_to_type",
    "to_type",
    "type_at_clients",
    "type_at_server",
    "type_from_tensors",
    "type_to_py_container",
    "type_to_tf_tensor_specs",
]
