"""`tf_computation`, as TensorFlow Federated 0.87 spells it."""

from fedlab.frontend.decorators import tf_computation as computation

__all__ = [
    "computation",
]
