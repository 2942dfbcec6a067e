import numpy as np
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS, INTS

MODEL = fl.TensorType(tf.float32, [10])


@fl.federated_computation(fl.type_at_server(MODEL), fl.type_at_clients((tf.float32, [500])))
def reply(model, data):
    update = fl.tf_computation(lambda w, x: w * tf.reduce_sum(x))
    return fl.federated_sum(fl.federated_map(update, (fl.federated_broadcast(model), data)))


def test_forty_bytes_go_each_way_in_each_call_and_a_clients_own_data_is_no_traffic(every_way):
    with fl.trace() as trace:
        for _ in range(2):
            reply(np.ones(10), {name: np.ones(500) for name in "abc"})
    table = trace.traffic()
    assert table[["round", "client", "bytes_down", "bytes_up"]].values.tolist() == [
        [round, client, 40, 40] for round in (1, 2) for client in "abc"
    ]
    assert table.attrs == {"bytes_down": 240, "bytes_up": 240, "bytes_returned": 0}
    assert len(trace.traffic(round=2)) == 3


def test_vectors_of_unknown_length_count_as_long_as_they_are(main_ways):
    vector = fl.TensorType(tf.int32, [None])
    join = fl.tf_computation(lambda a, b: tf.concat([a, b], 0), vector, vector)

    @fl.federated_computation(fl.type_at_clients(vector))
    def collect(vectors):
        same = fl.tf_computation(lambda x: x, vector)
        return fl.federated_aggregate(vectors, np.zeros(0, np.int32), join, join, same)

    with fl.trace() as trace:
        collect([[1, 2], [1, 2, 3, 4, 5]])
    assert trace.traffic().bytes_up.tolist() == [8, 20]


def test_weights_and_keys_go_up_parts_come_down_and_a_constant_is_free(main_ways):
    pick = fl.tf_computation(lambda rows, key: rows[key], (tf.float32, [4, 3]), tf.int32)

    @fl.federated_computation(
        fl.type_at_server((tf.float32, [4, 3])), fl.type_at_clients((tf.int32, [2])), FLOATS
    )
    def program(table, keys, x):
        parts = fl.federated_select(keys, fl.federated_value(3, fl.SERVER), table, pick)
        return parts, fl.federated_mean(x, fl.federated_value(1.0, fl.CLIENTS))

    with fl.trace() as trace:
        program(np.ones((4, 3)), [[0, 1], [2, 2]], [1.0, 2.0])
    assert trace.traffic().iloc[1][["bytes_down", "bytes_up", "bytes_returned"]].tolist() == [
        24,
        8 + 4 + 4,
        24,
    ]


def test_the_wire_carries_a_clients_data_too_but_not_what_the_trace_reads(localhost):
    large = fl.tf_computation(lambda x: tf.fill([100_000], x))
    size = fl.tf_computation(tf.size, fl.TensorType(tf.int32, [100_000]))
    program = fl.federated_computation(
        lambda v: fl.federated_sum(fl.federated_map(size, fl.federated_map(large, v))), INTS
    )
    with fl.trace() as trace:
        reply(np.ones(10), [np.ones(500)] * 3)
        program([1, 2])
    first, second = (trace.traffic(computation=name) for name in ("reply", "lambda"))
    assert first.worker.tolist() == ["worker 0", "worker 0", "worker 1"]
    assert (first.wire_bytes_down > 2040).all() and (first.wire_bytes_up > 20).all()
    assert trace.client_values("lambda_1")[1].shape == (100_000,)
    assert second.wire_bytes_up.max() < 1000
