"""Ragged and sparse tensors as arguments, results and dataset elements."""

import tensorflow_federated as tff

import tensorflow as tf

from show import show

ragged_spec = tf.RaggedTensorSpec([None, None], tf.int32, ragged_rank=1)
sparse_spec = tf.SparseTensorSpec([2, 3], tf.float32)


@tff.tf_computation(ragged_spec)
def row_sums(rows):
    return tf.reduce_sum(rows, axis=1)


@tff.tf_computation(tff.TensorType(tf.int32, [None]))
def staircase(lengths):
    return tf.ragged.range(lengths)


@tff.tf_computation(sparse_spec)
def densify(matrix):
    return tf.sparse.to_dense(matrix)


@tff.tf_computation(tff.TensorType(tf.float32, [2, 3]))
def sparsify(matrix):
    return tf.sparse.from_dense(matrix)


@tff.federated_computation(tff.type_at_clients(sparse_spec))
def visits(matrices):
    return tff.federated_map(densify, matrices)


for comp in (row_sums, staircase, densify, sparsify, visits):
    print(comp.type_signature)
sparse = tf.SparseTensor([[0, 1], [1, 2]], [4.0, 5.0], [2, 3])
show("ragged in", row_sums(tf.ragged.constant([[1, 2], [], [3]])))
show("ragged out", staircase([2, 0, 3]))
show("round trip", row_sums(staircase([4, 2])))
show("sparse in", densify(sparse))
show("sparse out", sparsify([[0.0, 0.0, 7.0], [1.0, 0.0, 0.0]]))
show("placed", visits([sparse, sparse * 2.0]))
batches = tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[1], [2, 3], [4]])).batch(2)
print(tff.SequenceType(batches.element_spec))
total = tff.tf_computation(
    lambda ds: ds.reduce(0, lambda n, rows: n + tf.reduce_sum(rows)),
    tff.SequenceType(batches.element_spec),
)
show("in a dataset", total(batches))
