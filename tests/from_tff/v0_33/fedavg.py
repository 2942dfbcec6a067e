"""Federated averaging of a linear model, from scratch, as an IterativeProcess."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import show


def client_data(xs):
    x = np.array(xs, np.float32).reshape(-1, 1)
    rows = collections.OrderedDict(x=x, y=3 * x - 1)
    return tf.data.Dataset.from_tensor_slices(rows).batch(2)


data = [client_data([0, 1, 2]), client_data([-1, 0.5]), client_data([1.5])]
data_type = tff.SequenceType(data[0].element_spec)
zeros = tff.tf_computation(lambda: collections.OrderedDict(w=tf.zeros([1, 1]), b=tf.zeros([1])))
model_type = zeros.type_signature.result


@tff.tf_computation(model_type, data_type)
def train(start, batches):
    model = tf.nest.map_structure(lambda t: tf.Variable(tf.zeros(t.shape)), start)

    @tf.function
    def epoch():
        tf.nest.map_structure(lambda v, t: v.assign(t), model, start)
        seen = 0
        for batch in batches:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((batch["x"] @ model["w"] + model["b"] - batch["y"]) ** 2)
            for name, gradient in tape.gradient(loss, model).items():
                model[name].assign_sub(0.1 * gradient)
            seen += tf.shape(batch["x"])[0]
        return model, tf.cast(seen, tf.float32)

    return epoch()


@tff.federated_computation(tff.type_at_server(model_type), tff.type_at_clients(data_type))
def one_round(model, datasets):
    models, seen = tff.federated_map(train, (tff.federated_broadcast(model), datasets))
    return tff.federated_mean(models, seen), tff.federated_sum(seen)


initialize = tff.federated_computation(lambda: tff.federated_eval(zeros, tff.SERVER))
process = tff.templates.IterativeProcess(initialize, one_round)
print(process.initialize.type_signature)
print(process.next.type_signature.formatted_representation())
print(process.state_type)
state = process.initialize()
for number in range(3):
    state, examples = process.next(state, data[: 3 - number])
    show(f"round {number}", (state, examples))
