"""The contexts, under the names that TensorFlow Federated gives them."""

from fedlab.backends import iree, native, reference, test, xla

__all__ = ["iree", "native", "reference", "test", "xla"]
