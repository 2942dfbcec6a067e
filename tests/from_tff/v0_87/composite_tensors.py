"""Ragged and sparse tensors inside computations, and the types that they have as results."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import show


@tff.tensorflow.computation(tff.TensorType(np.str_, [None]))
def tokenize(lines):
    return tf.strings.split(lines)


@tff.tensorflow.computation(tff.TensorType(np.str_, [None]))
def letters(lines):
    tokens = tf.strings.split(lines)
    return tf.reduce_sum(tf.strings.length(tokens), axis=1)


@tff.tensorflow.computation(tff.TensorType(np.int32, [4]))
def compress(vector):
    return tf.sparse.from_dense(vector)


@tff.tensorflow.computation(tff.TensorType(np.int32, [4]))
def weight(vector):
    sparse = tf.sparse.from_dense(vector)
    return tf.reduce_sum(sparse.values)


@tff.federated_computation(tff.FederatedType(tff.TensorType(np.int32, [4]), tff.CLIENTS))
def total_weight(vectors):
    return tff.federated_sum(tff.federated_map(weight, vectors))


for comp in (tokenize, letters, compress, total_weight):
    print(comp.type_signature)
show("letters", letters(["a bc", "", "def gh i"]))
show("weight", total_weight([[0, 2, 0, 3], [0, 0, 0, 0], [1, 0, 0, 0]]))
