"""The types of the sequence operators, unplaced and placed."""

import tensorflow_federated as tff

import tensorflow as tf

digits = tff.SequenceType(tf.int32)
cube = tff.tf_computation(lambda x: x**3, tf.int32)
append = tff.tf_computation(lambda number, digit: number * 10 + digit, tf.int32, tf.int32)


@tff.federated_computation(digits)
def unplaced(xs):
    return tff.sequence_reduce(xs, 0, append), tff.sequence_sum(tff.sequence_map(cube, xs))


@tff.federated_computation(tff.type_at_clients(digits))
def on_clients(xs):
    nine = tff.federated_value(9, tff.CLIENTS)
    return tff.sequence_reduce(xs, nine, append), tff.federated_sum(tff.sequence_sum(xs))


@tff.federated_computation(tff.type_at_server(digits))
def on_server(xs):
    return tff.sequence_sum(tff.sequence_map(cube, xs))


@tff.federated_computation(digits)
def cubes(xs):
    return tff.sequence_map(cube, xs)


for comp in (unplaced, on_clients, on_server, cubes):
    print(comp.type_signature)
