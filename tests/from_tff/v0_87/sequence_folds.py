"""The sequence operators over structured elements."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show

trip = collections.OrderedDict(distance=np.float32, hours=np.float32)
trips_type = tff.SequenceType(trip)
speed = tff.tensorflow.computation(lambda t: t["distance"] / t["hours"], trip)
faster = tff.tensorflow.computation(lambda a, b: tf.maximum(a, b), np.float32, np.float32)


@tff.federated_computation(trips_type)
def speeds(trips):
    return tff.sequence_map(speed, trips)


@tff.federated_computation(trips_type)
def top_speed(trips):
    return tff.sequence_reduce(speeds(trips), 0.0, faster)


@tff.federated_computation(tff.FederatedType(trips_type, tff.CLIENTS))
def fleet_top_speed(trips):
    return tff.federated_max(tff.federated_map(top_speed, trips))


@tff.federated_computation(tff.FederatedType(trips_type, tff.CLIENTS))
def each_top_speed(trips):
    zero = tff.federated_value(0.0, tff.CLIENTS)
    return tff.sequence_reduce(tff.sequence_map(speed, trips), zero, faster)


totals = tff.federated_computation(lambda trips: tff.sequence_sum(trips), trips_type)
for comp in (speeds, top_speed, fleet_top_speed, each_top_speed, totals):
    print(comp.type_signature)
van = [
    collections.OrderedDict(distance=90.0, hours=2.0),
    collections.OrderedDict(distance=30.0, hours=0.5),
]
bike = tf.data.Dataset.from_tensor_slices(collections.OrderedDict(distance=[20.0], hours=[1.0]))
show("top", top_speed(van))
show("fleet", fleet_top_speed([van, bike]))
