"""A histogram and its quartiles, summed securely in the test context."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import attempt, show

tff.backends.test.set_sync_test_cpp_execution_context()
BINS = 5


@tff.tensorflow.computation(tff.SequenceType(np.float32))
def local_histogram(ages):
    def add(counts, batch):
        return counts + tf.histogram_fixed_width(batch, [0.0, 100.0], BINS)

    return ages.batch(2).reduce(tf.zeros([BINS], tf.int32), add)


@tff.tensorflow.computation
def quartiles(counts):
    share = tf.cumsum(counts) / tf.reduce_sum(counts)
    return tf.searchsorted(share, tf.constant([0.25, 0.5, 0.75], tf.float64)) * 20


@tff.federated_computation(tff.FederatedType(tff.SequenceType(np.float32), tff.CLIENTS))
def census(ages):
    counts = tff.federated_map(local_histogram, ages)
    total = tff.federated_secure_sum(counts, 3)
    by_bits = tff.federated_secure_sum_bitwidth([counts, counts], [2, 8])
    return total, by_bits, tff.federated_map(quartiles, total)


print(census.type_signature)
show("census", census([[3.0, 35.0, 38.0], [71.0], [22.0, 45.0, 90.0, 64.0]]))
attempt("too many in a bin", lambda: census([[1.0, 2.0, 3.0, 4.0]]))
