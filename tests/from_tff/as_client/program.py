"""A TFF 0.33 program that knows nothing of fedlab. Its arguments are the ports of workers."""

import tensorflow_federated as tff

import collections
import sys

import grpc
import numpy as np
import tensorflow as tf

FLOATS = tff.type_at_clients(tf.float32)
INTS = tff.type_at_clients(tf.int32)
BATCH = collections.OrderedDict(
    x=tf.TensorSpec([None, 2], tf.float32), y=tf.TensorSpec([None], tf.float32)
)
MODEL = collections.OrderedDict(w=tf.TensorSpec([2], tf.float32), b=tf.TensorSpec([], tf.float32))


def maps():
    root = tff.tf_computation(lambda x: tf.sqrt(x), tf.float32)
    return tff.federated_computation(lambda x: tff.federated_map(root, x), FLOATS)([4.0, 9.0, 16.0])


def sums():
    return tff.federated_computation(lambda x: tff.federated_sum(x), INTS)([1, 2, 3, 4, 5])


def means():
    @tff.federated_computation(FLOATS, FLOATS)
    def both(x, weight):
        return tff.federated_mean(x), tff.federated_mean(x, weight)

    return both([1.0, 2.0, 6.0], [1.0, 1.0, 2.0])


def aggregates():
    @tff.federated_computation(INTS)
    def spread(x):
        add = tff.tf_computation(lambda t, v: (tf.minimum(t[0], v), tf.maximum(t[1], v)))
        merge = tff.tf_computation(lambda a, b: (tf.minimum(a[0], b[0]), tf.maximum(a[1], b[1])))
        report = tff.tf_computation(lambda low, high: high - low)
        return tff.federated_aggregate(x, (1000, -1000), add, merge, report)

    return spread([5, 3, 12])


def placed_values():
    @tff.federated_computation(tff.type_at_server(tf.int32), INTS)
    def program(k, x):
        ones = tff.federated_eval(tff.tf_computation(lambda: tf.constant(1)), tff.CLIENTS)
        zipped = tff.federated_zip(
            collections.OrderedDict(k=tff.federated_broadcast(k), x=x, one=ones)
        )
        return (
            zipped,
            tff.federated_sum(zipped.k),
            tff.federated_sum(tff.federated_value(2, tff.CLIENTS)),
        )

    return program(7, [1, 2, 3])


def variables_and_tables():
    @tff.tf_computation(tf.string)
    def count(word):
        table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), 0
        )
        total = tf.Variable(10)
        with tf.control_dependencies([total.assign_add(table.lookup(word))]):
            return total.read_value()

    program = tff.federated_computation(
        lambda w: tff.federated_map(count, w), tff.type_at_clients(tf.string)
    )
    return program(["a", "b", "c"]), program(["b"] * 18)[-2:]


def training():
    @tff.tf_computation(MODEL, tff.SequenceType(BATCH))
    @tf.function
    def train(model, data):
        w, b = model["w"], model["b"]
        for batch in data:
            error = tf.linalg.matvec(batch["x"], w) + b - batch["y"]
            w -= 0.125 * tf.reduce_mean(batch["x"] * error[:, None], 0)
            b -= 0.125 * tf.reduce_mean(error)
        return collections.OrderedDict(w=w, b=b)

    @tff.federated_computation(
        tff.type_at_server(MODEL), tff.type_at_clients(tff.SequenceType(BATCH))
    )
    def one_round(model, data):
        return tff.federated_mean(tff.federated_map(train, (tff.federated_broadcast(model), data)))

    def client(k):
        rows = collections.OrderedDict(
            x=np.float32([[k, 1], [0, k], [1, 1]]), y=np.float32([k, 1, 2])
        )
        return tf.data.Dataset.from_tensor_slices(rows).batch(2)

    model = collections.OrderedDict(w=np.zeros(2, np.float32), b=np.float32(0))
    for _ in range(2):
        model = one_round(model, [client(k) for k in (1, 2, 3, 4)])
    return np.round(model["w"], 4).tolist(), round(float(model["b"]), 4)


def unsorted_fields():
    element = collections.OrderedDict(z=tf.int32, a=tf.int32)
    first = tff.tf_computation(
        lambda ds: ds.reduce(0, lambda t, e: t + 10 * e["z"] + e["a"]), tff.SequenceType(element)
    )
    swap = tff.tf_computation(
        lambda ds: ds.map(lambda e: collections.OrderedDict(z=e["z"] + 1, a=e["a"])),
        tff.SequenceType(element),
    )

    @tff.federated_computation(tff.type_at_clients(tff.SequenceType(element)))
    def program(data):
        mapped = tff.federated_map(swap, data)
        return tff.federated_map(first, data), tff.federated_map(first, mapped), mapped

    data = tf.data.Dataset.from_tensor_slices(collections.OrderedDict(z=[1], a=[2]))
    a, b, mapped = program([data, data])
    return a, b, [dict(e) for e in mapped[0].as_numpy_iterator()]


def selects():
    @tff.federated_computation(tff.type_at_clients(tff.TensorType(tf.int32, [2])))
    def program(keys):
        table = tff.federated_value(np.float32([10, 20, 30]), tff.SERVER)
        pick = tff.tf_computation(lambda t, k: t[k])
        return tff.federated_select(keys, tff.federated_value(2, tff.SERVER), table, pick)

    return [list(ds.as_numpy_iterator()) for ds in program([[0, 2], [1, 1]])]


def keras_fedavg():
    def model_fn():
        model = tf.keras.Sequential(
            [tf.keras.layers.Dense(1, input_shape=(2,), kernel_initializer="zeros")]
        )
        return tff.learning.from_keras_model(
            model, input_spec=BATCH, loss=tf.keras.losses.MeanSquaredError()
        )

    process = tff.learning.algorithms.build_weighted_fed_avg(
        model_fn, lambda: tf.keras.optimizers.SGD(0.125, momentum=0.5)
    )
    data = [
        tf.data.Dataset.from_tensor_slices(
            collections.OrderedDict(x=np.float32([[k, 1], [0, k]]), y=np.float32([k, 1]))
        ).batch(1)
        for k in (1, 2, 3)
    ]
    state = process.initialize()
    for _ in range(2):
        out = process.next(state, data)
        state = out.state
    return [np.round(w, 4).tolist() for w in state.global_model_weights.trainable], round(
        float(out.metrics["client_work"]["train"]["loss"]), 4
    )


if sys.argv[1:]:
    channels = [grpc.insecure_channel(f"127.0.0.1:{port}") for port in sys.argv[1:]]
    tff.backends.native.set_remote_python_execution_context(channels)
else:
    tff.backends.native.set_local_python_execution_context()
for case in (
    maps,
    sums,
    means,
    aggregates,
    placed_values,
    variables_and_tables,
    training,
    unsorted_fields,
    selects,
    keras_fedavg,
):
    print(case.__name__, case(), flush=True)
