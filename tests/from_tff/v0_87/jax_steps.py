"""The types of JAX computations, alone and under the operators."""

import tensorflow_federated as tff

import collections

import jax
import jax.numpy as jnp
import numpy as np

vector = tff.TensorType(np.float32, [2])


@tff.jax.computation(np.int32, np.int32)
def gap(a, b):
    return jnp.abs(a - b)


@tff.jax.computation(vector, collections.OrderedDict(x=vector, y=np.float32))
def gradient(weights, example):
    def loss(w):
        return (jnp.dot(w, example["x"]) - example["y"]) ** 2

    value, slope = jax.value_and_grad(loss)(weights)
    return collections.OrderedDict(loss=value, slope=slope)


@tff.federated_computation(
    tff.FederatedType(vector, tff.SERVER),
    tff.FederatedType(gradient.type_signature.parameter[1], tff.CLIENTS),
)
def mean_gradient(weights, examples):
    local = tff.federated_map(gradient, (tff.federated_broadcast(weights), examples))
    return tff.federated_mean(local)


ramp = tff.jax.computation(lambda: jnp.arange(3, dtype=jnp.int32))
for comp in (gap, gradient, mean_gradient, ramp):
    print(comp.type_signature)
