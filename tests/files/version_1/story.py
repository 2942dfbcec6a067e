"""Three rounds: a sound one, one with a NaN on "bo", and one that fails on client 7."""

import contextlib

import tensorflow as tf

import fedlab as fl


@fl.tf_computation(tf.float32, fl.SequenceType(tf.float32), tf.float32)
def train(model, data, scale):
    total = data.reduce(0.0, lambda total, x: total + x)
    tf.print("total", total)
    tf.debugging.assert_less(scale, 100.0, "scale is too large")
    root = tf.sqrt(scale)
    return {"delta": tf.stack([total - model, root]), "note": "done"}


@fl.federated_computation(
    fl.type_at_server(tf.float32),
    fl.type_at_clients(fl.SequenceType(tf.float32)),
    fl.type_at_clients(tf.float32),
)
def one_round(model, data, scales):
    outputs = fl.federated_map(train, (fl.federated_broadcast(model), data, scales))
    return fl.federated_mean(outputs.delta)


def record():
    labels = ["bo", 7, ("site", 2)]
    data = dict(zip(labels, [[1.0, 2.0], [3.0], [4.0, 5.0]], strict=True))
    with fl.trace() as trace:
        for scales in [4.0, 9.0, 16.0], [-1.0, 9.0, 16.0], [4.0, 100.0, 16.0]:
            with contextlib.suppress(fl.ClientError):
                one_round(1.0, data, dict(zip(labels, scales, strict=True)))
    return trace
