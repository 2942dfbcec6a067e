"""Tensors, and TensorFlow's other messages, inside `Any`."""

import math
from typing import Any

import numpy as np
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from fedlab.graphs import specs, tf
from fedlab.language.types import TensorType

MAX_TENSOR_BYTES = 2**31

_TensorProto = type(tf.make_tensor_proto(0))


def pack(message_name: str, serialized: bytes) -> any_pb2.Any:
    return any_pb2.Any(type_url=f"type.googleapis.com/tensorflow.{message_name}", value=serialized)


def unpack(message_name: str, packed: any_pb2.Any) -> bytes:
    if packed.TypeName() != f"tensorflow.{message_name}":
        raise ValueError(f"Expected a tensorflow.{message_name}, but got {packed.type_url!r}.")
    return packed.value


def serialize_tensor(value: Any, type_spec: TensorType) -> any_pb2.Any:
    array = value.numpy() if isinstance(value, tf.Tensor) else value
    if type_spec.dtype.kind == "U":
        array = np.array(array, dtype=object)
    proto = tf.make_tensor_proto(array, specs.tf_dtype(type_spec.dtype))
    return pack("TensorProto", proto.SerializeToString())


def deserialize_tensor(packed: any_pb2.Any) -> tuple[Any, TensorType]:
    try:
        proto = _TensorProto.FromString(unpack("TensorProto", packed))
        # One number may stand for a tensor that is full of it, of any size that is claimed.
        count = math.prod(dim.size for dim in proto.tensor_shape.dim)
        if count * tf.as_dtype(proto.dtype).size > MAX_TENSOR_BYTES:
            raise ValueError(f"it has {count:,} elements, and a tensor may take 2 GiB.")
        array = tf.make_ndarray(proto)
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"This tensor cannot be read: {error}") from None
    return array, TensorType(array.dtype, array.shape)
