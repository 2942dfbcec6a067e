import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.graphs.data import buffers

COUNT = buffers.LARGE_BYTES


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_a_large_argument_is_copied_in_whatever_its_layout(dtype):
    given = np.arange(2 * COUNT).astype(dtype).reshape(2, -1).T
    tensor = buffers.to_tensor(given, tf.as_dtype(dtype))
    expected, given[0] = given.copy(), 99
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_results_from_a_worker_share_memory_with_nothing(localhost):
    @fl.federated_computation(fl.type_at_server((tf.float32, [COUNT])), fl.type_at_clients(int))
    def program(model, clients):
        everywhere = fl.federated_broadcast(model)
        return fl.federated_map(fl.tf_computation(lambda x: x + 1), everywhere), everywhere, model

    given = np.ones(COUNT, np.float32)
    with fl.trace() as trace:
        added, *others = program(given, [0, 0, 0])
    for index, array in enumerate([given, *added, *others]):
        assert (array == (2 if 1 <= index <= 3 else 1)).all()
        array[:] = -index
    assert (trace.client_values("lambda_1")[2] == 2).all()
