"""The basic operators at both placements, and `+` on values."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import attempt, show

at_clients = tff.type_at_clients(tf.float32)
at_server = tff.type_at_server(tf.float32)
square = tff.tf_computation(lambda x: x * x)
ones = tff.tf_computation(lambda: tf.ones([2], tf.int64))


@tff.federated_computation(at_server, at_clients)
def tour(offset, readings):
    everywhere = tff.federated_broadcast(offset)
    steps = collections.OrderedDict(
        broadcast=everywhere,
        value=tff.federated_value(3, tff.CLIENTS),
        server_value=tff.federated_value([1.5, "x"], tff.SERVER),
        evaluated=tff.federated_eval(ones, tff.CLIENTS),
        server_eval=tff.federated_eval(ones, tff.SERVER),
        mapped_equal=tff.federated_map(square, everywhere),
        server_map=tff.federated_map(square, offset),
        zipped=tff.federated_zip(collections.OrderedDict(a=readings, b=(everywhere, readings))),
        zipped_equal=tff.federated_zip([everywhere, everywhere]),
        zipped_one=tff.federated_zip([offset]),
        count=tff.federated_sum(tff.federated_value(1, tff.CLIENTS)),
        weighted=tff.federated_mean(readings, weight=readings),
    )
    for name, value in steps.items():
        print(name, value.type_signature)
    return steps


for name, result in tour(10.0, [1.0, 3.0]).items():
    show(name, result)


# TFF 0.33 gives `+` a type, but its executors cannot run it.
def add(left, right):
    comp = tff.federated_computation(lambda a, b: a + b, left, right)
    return comp.type_signature


attempt("plus", lambda: add(tf.int32, tf.int32))
attempt("plus structs", lambda: add([tf.int32] * 2, [tf.int32] * 2))
attempt("plus at server", lambda: add(at_server, at_server))
attempt("plus at clients", lambda: add(at_clients, at_clients))
attempt("plus unlike", lambda: add(tf.int32, tf.float32))
show("plus constant", tff.federated_computation(lambda x: x + 1, tf.int32).type_signature)
