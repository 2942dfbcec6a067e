"""What the sizing context counts."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show

model_type = tff.to_type(collections.OrderedDict(w=(tf.float32, [2, 3]), step=tf.int64))


@tff.tf_computation(model_type, tf.float32)
def reply(model, scale):
    return tf.reduce_sum(model["w"], axis=0) * scale


@tff.federated_computation(tff.type_at_server(model_type), tff.type_at_clients(tf.float32))
def one_round(model, scales):
    return tff.federated_sum(tff.federated_map(reply, (tff.federated_broadcast(model), scales)))


@tff.federated_computation(tff.type_at_clients(tff.TensorType(tf.string, [2])))
def lengths(names):
    return tff.federated_map(tff.tf_computation(lambda s: tf.strings.length(s)), names)


def report(factory):
    info = factory.get_size_info()
    show("broadcast history", list(info.broadcast_history.items()))
    show("aggregate history", list(info.aggregate_history.items()))
    print("bits:", [int(n) for n in info.broadcast_bits], [int(n) for n in info.aggregate_bits])


context = tff.backends.native.create_sizing_execution_context()
model = collections.OrderedDict(w=np.ones([2, 3], np.float32), step=0)
with tff.framework.get_context_stack().install(context):
    for _ in range(2):
        show("round", one_round(model, [1.0, 2.0]))
        report(context.executor_factory)
factory = tff.framework.sizing_executor_factory()
tff.framework.set_default_context(tff.framework.ExecutionContext(factory))
show("lengths", lengths([["ab", "c"], ["defgh", ""]]))
report(factory)
