"""Clients load their own data through a DataBackend."""

import tensorflow_federated as tff

import tensorflow as tf

from show import show

SHELVES = {"shelf://north": [1, 2, 3], "shelf://south": [10], "shelf://west": [100, 200]}
shelf_type = tff.SequenceType(tf.int32)
loaded = []


class Shelves(tff.framework.DataBackend):
    async def materialize(self, data, type_spec):
        loaded.append(f"{data.uri} as {type_spec}")
        return tf.data.Dataset.from_tensor_slices(SHELVES[data.uri])


def leaf(device):
    return tff.framework.DataExecutor(tff.framework.EagerTFExecutor(device), Shelves())


factory = tff.framework.local_executor_factory(leaf_executor_fn=leaf)
tff.framework.set_default_context(tff.framework.ExecutionContext(executor_fn=factory))
stock = tff.tf_computation(lambda shelf: shelf.reduce(0, tf.add), shelf_type)


@tff.federated_computation(tff.type_at_clients(shelf_type))
def inventory(shelves):
    each = tff.federated_map(stock, shelves)
    return each, tff.federated_sum(each)


descriptor = tff.framework.CreateDataDescriptor(arg_uris=list(SHELVES), arg_type=shelf_type)
print(descriptor.type_signature, descriptor.cardinality[tff.CLIENTS])
show("inventory", inventory(descriptor))
show("loaded", sorted(loaded))
count_up = tff.tf_computation(lambda n: tf.data.Dataset.range(n, output_type=tf.int32), tf.int64)
sizes_type = tff.type_at_clients(tf.int64)
generate = tff.federated_computation(lambda n: tff.federated_map(count_up, n), sizes_type)
generated = tff.framework.DataDescriptor(generate, [3, 5], sizes_type, 2)
print(generated.type_signature)
show("generated", inventory(generated))
