"""Seeded noise repeats, and an unseeded draw happens once for each call."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import show

seed_type = tff.TensorType(np.int32, [2])


@tff.tensorflow.computation(np.int32, np.int32, np.float32)
def perturb(round_number, client_id, value):
    return value + tf.random.stateless_normal([2], seed=[round_number, client_id], stddev=0.1)


@tff.federated_computation(
    tff.FederatedType(np.int32, tff.SERVER),
    tff.FederatedType(np.int32, tff.CLIENTS),
    tff.FederatedType(np.float32, tff.CLIENTS),
)
def noisy(round_number, ids, values):
    return tff.federated_map(perturb, (tff.federated_broadcast(round_number), ids, values))


dice = tff.tensorflow.computation(
    lambda seed: tf.random.stateless_uniform([4], seed, 1, 7, tf.int32), seed_type
)
draw = tff.tensorflow.computation(lambda: tf.random.uniform([4]))


@tff.federated_computation
def draws():
    once = draw()
    return once, once, draw()


print(noisy.type_signature, dice.type_signature, draws.type_signature)
for round_number in (1, 1, 2):
    show(f"round {round_number}", noisy(round_number, [0, 1], [10.0, 10.0]))
show("dice", dice([3, 4]))
first, same, second = draws()
print("one call:", np.array_equal(first, same), "two calls:", np.array_equal(first, second))
