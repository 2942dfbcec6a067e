"""Small programs that many tests run."""

import tensorflow as tf

import fedlab as fl

FLOATS = fl.type_at_clients(tf.float32)
INTS = fl.type_at_clients(tf.int32)


@fl.tf_computation(tf.float32)
def root(x):
    tf.Assert(x >= 0, ["negative reading"])
    return tf.sqrt(x)


@fl.federated_computation(FLOATS)
def mean_root(readings):
    return fl.federated_mean(fl.federated_map(root, readings))


@fl.federated_computation(INTS)
def total(values):
    return fl.federated_sum(values)


@fl.tf_computation(tf.float32, tf.float32)
def scale(factor, x):
    return {"scaled": factor * x, "weight": x}


@fl.federated_computation(fl.type_at_server(tf.float32), FLOATS)
def one_round(factor, data):
    """Uses all five operations, at every level of a stack."""
    results = fl.federated_map(scale, (fl.federated_broadcast(factor), data))
    return fl.federated_mean(results.scaled, results.weight)


@fl.tf_computation(tf.int32)
def spin(x):
    """Never ends for a positive number."""
    while x > 0:
        x = x % 7 + 1
    return x


@fl.federated_computation(INTS)
def spin_on_clients(values):
    return fl.federated_map(spin, values)
