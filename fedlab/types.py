"""The types, under the names that TensorFlow Federated gives them."""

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

__all__ = [
    "FederatedType",
    "FunctionType",
    "SequenceType",
    "StructType",
    "StructWithPythonType",
    "TensorType",
    "Type",
    "at_clients",
    "at_server",
    "tensorflow_to_type",
    "to_type",
    "type_at_clients",
    "type_at_server",
]
