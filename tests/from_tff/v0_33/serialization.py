"""Computations, types and values survive being written as bytes."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import show

framework = tff.framework


def through_bytes(message):
    return type(message).FromString(message.SerializeToString())


@tff.tf_computation(tf.float32, tf.float32)
def bounds(centre, radius):
    return collections.OrderedDict(low=centre - radius, high=centre + radius)


@tff.federated_computation(tff.type_at_clients(tf.float32))
def band(values):
    return tff.federated_map(bounds, (tff.federated_mean(values), tff.federated_sum(values)))


for comp, args in ((bounds, (5.0, 1.0)), (band, ([1.0, 3.0],))):
    message = through_bytes(framework.serialize_computation(comp))
    restored = framework.deserialize_computation(message)
    print(message.WhichOneof("computation"), restored.type_signature)
    show("is a computation", isinstance(restored, tff.Computation))
    show("result", restored(*args))
for original in (band.type_signature, tff.SequenceType((tf.string, [None]))):
    message = through_bytes(framework.serialize_type(original))
    restored = framework.deserialize_type(message)
    print(message.WhichOneof("type"), restored, restored.is_equivalent_to(original))
for value, value_type in (
    ([1, 2], tff.TensorType(tf.int64, [2])),
    (collections.OrderedDict(low=1.0, high=2.0), bounds.type_signature.result),
    ([1.0, 2.0], tff.type_at_clients(tf.float32)),
    (tf.data.Dataset.range(3), tff.SequenceType(tf.int64)),
):
    message, _ = framework.serialize_value(value, value_type)
    show(message.WhichOneof("value"), framework.deserialize_value(through_bytes(message)))
