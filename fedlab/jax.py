"""`jax_computation`, as TensorFlow Federated 0.87 spells it."""

from fedlab.frontend.jax import jax_computation as computation

__all__ = [
    "computation",
]
