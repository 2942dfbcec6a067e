"""Computations that nest, close over values and take other computations."""

import tensorflow_federated as tff

import tensorflow as tf

from show import attempt, show

halve = tff.tf_computation(lambda x: x / 2.0, tf.float32)
minus = tff.tf_computation(lambda a, b: a - b, tf.float32, tf.float32)


@tff.federated_computation(tff.FunctionType(tf.float32, tf.float32), tf.float32)
def thrice(step, x):
    return step(step(step(x)))


@tff.federated_computation(tf.float32)
def eighth(x):
    return thrice(halve, x)


@tff.federated_computation(tf.float32, tf.float32)
def pay_instalments(debt, instalment):
    @tff.federated_computation(tf.float32)
    def pay(left):
        return minus(left, instalment)

    return thrice(pay, debt)


@tff.federated_computation
def centred(values):
    mean = tff.federated_broadcast(tff.federated_mean(values))
    return tff.federated_map(minus, [values, mean])


@tff.federated_computation(tff.type_at_clients(tf.float32))
def pipeline(values):
    return centred(tff.federated_map(eighth, values))


@tff.federated_computation(tf.int32, tf.int32, tf.int32)
def rearrange(a, b, c):
    whole = tff.to_value((a, b, c), None)
    return len(whole), whole[2], whole[:2], whole[::-1], "done"


for comp in (thrice, eighth, pay_instalments, pipeline, rearrange):
    print(comp.type_signature)
show("eighth", eighth(20.0))
attempt("function from Python", lambda: thrice(halve, 4.0))
show("closure", pay_instalments(100.0, 15.0))
show("pipeline", pipeline([8.0, 16.0, 48.0]))
show("rearranged", rearrange(7, 8, 9))
