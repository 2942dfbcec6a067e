"""Clients fetch the rows of a server table that they need."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import attempt, show

table_type = tff.TensorType(np.float32, [4, 2])
keys_type = tff.TensorType(np.int32, [2])
row = tff.tensorflow.computation(lambda table, key: tf.gather(table, key), table_type, np.int32)


@tff.tensorflow.computation(tff.SequenceType(row.type_signature.result))
def pooled(rows):
    return rows.reduce(tf.zeros([2]), tf.add)


def fetcher(select):
    @tff.federated_computation(
        tff.FederatedType(table_type, tff.SERVER), tff.FederatedType(keys_type, tff.CLIENTS)
    )
    def fetch(table, keys):
        rows = select(keys, tff.federated_value(3, tff.SERVER), table, row)
        print(rows.type_signature)
        return rows, tff.federated_map(pooled, rows)

    return fetch


table = np.arange(8, dtype=np.float32).reshape(4, 2)
plain = fetcher(tff.federated_select)
print(plain.type_signature)
show("plain", plain(table, [[3, 0], [1, 1]]))
secure = fetcher(tff.federated_secure_select)
tff.backends.test.set_sync_test_cpp_execution_context()
attempt("secure", lambda: secure(table, [[2, 1]]))
