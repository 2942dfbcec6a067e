"""Variables, tf.function, loops and asserts inside computations."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import attempt, show

WEIGHTS = np.array([0.5, 0.25, 0.25], np.float32)


@tf.function
def walk_to_one(n):
    steps = 0
    while n > 1:
        n = n // 2 if tf.equal(n % 2, 0) else 3 * n + 1
        steps += 1
    return steps


collatz_steps = tff.tf_computation(lambda n: walk_to_one(n), tf.int32)


@tff.tf_computation(tff.TensorType(tf.float32, [None]))
def running_totals(xs):
    total = tf.Variable(100.0)

    @tf.function
    def run():
        totals = tf.TensorArray(tf.float32, size=tf.size(xs))
        for i in tf.range(tf.size(xs)):
            totals = totals.write(i, total.assign_add(xs[i]))
        return totals.stack()

    return run()


@tff.tf_computation(tff.TensorType(tf.float32, [3]))
def blend(xs):
    with tf.control_dependencies([tf.debugging.assert_non_negative(xs)]):
        return tf.tensordot(xs, WEIGHTS, 1)


@tff.tf_computation
def summary():
    _, power = tf.while_loop(lambda i, _: i < 5, lambda i, p: (i + 1, p * 3), (0, 1))
    return collatz_steps(power), blend(tf.ones([3])), tf.Variable([1, 2], dtype=tf.int64)


for comp in (collatz_steps, running_totals, blend, summary):
    print(comp.type_signature)
show("collatz", collatz_steps(27))
show("totals", running_totals([1.0, 2.0, 3.0]))
show("fresh variable", running_totals([5.0]))
show("blend", blend(np.array([4, 8, 16], np.float32)))
attempt("failed assert", lambda: blend([1.0, -1.0, 0.0]))
attempt("wrong shape", lambda: blend([1.0, 2.0]))
show("summary", summary())
