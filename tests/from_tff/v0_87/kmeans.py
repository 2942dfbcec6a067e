"""K-means over clients' points, as a MeasuredProcess."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show

centres_type = tff.TensorType(np.float32, [2, 2])
points_type = tff.TensorType(np.float32, [None, 2])


@tff.tensorflow.computation(centres_type, points_type)
def assign(centres, points):
    distances = tf.reduce_sum((points[:, None] - centres) ** 2, axis=-1)
    nearest = tf.argmin(distances, axis=1)
    return collections.OrderedDict(
        sums=tf.math.unsorted_segment_sum(points, nearest, 2),
        sizes=tf.reduce_sum(tf.one_hot(nearest, 2), axis=0),
        cost=tf.reduce_sum(tf.reduce_min(distances, axis=1)),
    )


@tff.tensorflow.computation
def recentre(sums, sizes):
    return tf.math.divide_no_nan(sums, sizes[:, None])


@tff.federated_computation
def initialize():
    return tff.federated_value(np.array([[0, 0], [1, 1]], np.float32), tff.SERVER)


@tff.federated_computation(
    initialize.type_signature.result, tff.FederatedType(points_type, tff.CLIENTS)
)
def step(centres, points):
    local = tff.federated_map(assign, (tff.federated_broadcast(centres), points))
    total = tff.federated_sum(local)
    centres = tff.federated_map(recentre, (total.sums, total.sizes))
    return tff.templates.MeasuredProcessOutput(centres, local.sizes, total.cost)


process = tff.templates.MeasuredProcess(initialize_fn=initialize, next_fn=step)
print(process.next.type_signature)
data = [[[0.0, 0.5], [1.0, 1.5], [8.0, 8.0]], [[9.0, 7.0]], [[-1.0, 0.0], [7.0, 9.0]]]
state = process.initialize()
for _ in range(3):
    output = process.next(state, data)
    state = output.state
    show("output", output)
