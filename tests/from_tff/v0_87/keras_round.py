"""Trains a Keras model on clients and averages its weights."""

import tensorflow_federated as tff

import numpy as np
import tensorflow as tf

from show import show


def build():
    return tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])


def client_data(rows):
    x = np.array(rows, np.float32)
    return tf.data.Dataset.from_tensor_slices((x, x @ np.float32([[1], [-2]]))).batch(2)


data = [client_data([[1, 0], [0, 1], [1, 1]]), client_data([[2, 1]])]
weights = [np.float32([[0.5], [0.5]]), np.float32([0])]
weights_type = tff.to_type([tff.TensorType(w.dtype, w.shape) for w in weights])
data_type = tff.SequenceType(tff.types.tensorflow_to_type(data[0].element_spec))


@tf.function
def fit(model, start, batches):
    for variable, value in zip(model.trainable_variables, start):
        variable.assign(value)
    for x, y in batches:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - y))
        gradients = tape.gradient(loss, model.trainable_variables)
        for variable, gradient in zip(model.trainable_variables, gradients):
            variable.assign_sub(0.05 * gradient)
    return [tf.identity(variable) for variable in model.trainable_variables]


@tff.tensorflow.computation(weights_type, data_type)
def train(start, batches):
    return fit(build(), start, batches)


@tff.federated_computation(
    tff.FederatedType(weights_type, tff.SERVER), tff.FederatedType(data_type, tff.CLIENTS)
)
def one_round(start, datasets):
    return tff.federated_mean(tff.federated_map(train, (tff.federated_broadcast(start), datasets)))


print(one_round.type_signature)
for _ in range(2):
    weights = one_round(weights, data)
    show("weights", weights)
model = build()
model.set_weights(weights)
show("prediction", model(np.float32([[1, 1]])).numpy())
