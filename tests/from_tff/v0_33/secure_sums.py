"""The secure operators, in the test context."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import attempt, show

tff.backends.test.set_test_python_execution_context()
votes_type = tff.type_at_clients(tff.TensorType(tf.int32, [3]))
pair_type = tff.type_at_clients(collections.OrderedDict(low=tf.int32, high=tf.int32))


@tff.federated_computation(votes_type)
def tally(votes):
    return collections.OrderedDict(
        bounded=tff.federated_secure_sum(votes, max_input=7),
        bits=tff.federated_secure_sum_bitwidth(votes, bitwidth=3),
    )


@tff.federated_computation(votes_type)
def clock(hours):
    return tff.federated_secure_modular_sum(hours, modulus=12)


@tff.federated_computation(pair_type)
def per_field(pairs):
    limits = collections.OrderedDict(low=1, high=100)
    return tff.federated_secure_sum(pairs, limits), tff.federated_secure_sum(pairs, 100)


def of_floats():
    floats = tff.type_at_clients(tf.float32)
    return tff.federated_computation(lambda x: tff.federated_secure_sum(x, 1.0), floats)


for comp in (tally, clock, per_field):
    print(comp.type_signature)
show("tally", tally([[1, 0, 7], [2, 0, 7], [3, 1, 7]]))
show("clock", clock([[11, 5, 0], [3, 7, 1]]))
attempt("outside the modulus", lambda: clock([[-1, 25, 12], [0, 0, 0]]))
show("per field", per_field([(1, 60), (1, 70)]))
attempt("over the bound", lambda: tally([[8, 0, 0]]))
attempt("floats", of_floats)
