"""NumPy dtypes in signatures, and what Python arguments become."""

import tensorflow_federated as tff

import numpy as np

from show import show

identity = tff.tensorflow.computation(lambda x: x)
for dtype, value in (
    (np.bool_, True),
    (np.int8, -3),
    (np.uint8, 200),
    (np.int64, 2**40),
    (np.float16, 0.5),
    (np.float64, 0.1),
    (np.complex64, 1 + 2j),
    (np.str_, "café".encode()),
    (tff.TensorType(np.str_, [None]), ["a", "bc"]),
    (tff.TensorType(np.float32, [None, 2]), np.zeros([0, 2], np.float32)),
    (tff.TensorType(np.int32, None), [[1], [2]]),
):
    typed = tff.tensorflow.computation(lambda x: x, dtype)
    show(str(typed.type_signature), typed(value))
for value in (1, 2.5, False, "text", b"raw", np.float64(1), np.arange(2), (1, [2.0, "x"])):
    show("polymorphic", identity(value))


@tff.federated_computation
def constants():
    return 1, 2.0, True, "word", np.int64(5), np.ones([2], np.float64)


print(constants.type_signature)
show("constants", constants())
