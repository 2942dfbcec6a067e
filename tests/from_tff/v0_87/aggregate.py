"""Variance and a median by federated_aggregate."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show

computation = tff.tensorflow.computation
Moments = collections.namedtuple("Moments", "count total squares")
moments_type = tff.to_type(Moments(np.float32, np.float32, np.float32))
pile_type = tff.TensorType(np.float32, [None])


@computation(moments_type, np.float32)
def observe(moments, x):
    return Moments(moments.count + 1, moments.total + x, moments.squares + x * x)


@computation(moments_type, moments_type)
def combine(a, b):
    return tf.nest.map_structure(tf.add, a, b)


@computation(moments_type)
def finish(moments):
    mean = moments.total / moments.count
    return {"mean": mean, "variance": moments.squares / moments.count - mean**2}


@tff.federated_computation(tff.FederatedType(np.float32, tff.CLIENTS))
def statistics(values):
    spread = tff.federated_aggregate(values, Moments(0.0, 0.0, 0.0), observe, combine, finish)
    median = tff.federated_aggregate(
        value=values,
        zero=computation(lambda: tf.zeros([0]))(),
        accumulate=computation(lambda pile, x: tf.concat([pile, [x]], 0), pile_type, np.float32),
        merge=computation(lambda a, b: tf.concat([a, b], 0), pile_type, pile_type),
        report=computation(lambda pile: tf.sort(pile)[tf.size(pile) // 2], pile_type),
    )
    return spread, median


print(statistics.type_signature)
show("five", statistics([9.0, 2.0, 4.0, 4.0, 6.0]))
show("one", statistics([3.0]))
