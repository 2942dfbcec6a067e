import collections

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl

pytestmark = pytest.mark.usefixtures("every_context")


def on_clients(computation, values):
    placed = fl.type_at_clients(computation.type_signature.parameter)
    return fl.federated_computation(lambda v: fl.federated_map(computation, v), placed)(values)


def test_variables_are_fresh_for_each_client_and_call():
    @fl.tf_computation(tf.int32)
    def bump(x):
        counter = tf.Variable(10)
        tf.function(lambda: counter.assign_add(x))()
        counter.assign_add(1)
        return counter

    assert on_clients(bump, [1, 2, 3]) == on_clients(bump, [1, 2, 3]) == [12, 13, 14]


def test_autograph_constants_and_other_computations():
    outside = tf.constant([100, 200])
    square = fl.tf_computation(lambda x: x * x)

    @fl.tf_computation(tf.int32)
    def pick(x):
        if x == 0:
            return outside[1]
        return square(x)

    assert on_clients(pick, [0, 3, 4]) == [200, 9, 16]


def test_gradients_pass_through_another_computation():
    square = fl.tf_computation(lambda x: x * x, tf.float32)

    @fl.tf_computation(tf.float32)
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = square(x)
        return tape.gradient(y, x)

    assert on_clients(slope, [1.0, 3.0]) == [2.0, 6.0]


def test_a_lookup_table_is_fresh_for_each_client():
    @fl.tf_computation(tf.int64)
    def look_up(x):
        contents = tf.lookup.KeyValueTensorInitializer(["key"], [x])
        return tf.lookup.StaticHashTable(contents, -1).lookup(tf.constant("key"))

    assert on_clients(look_up, [5, 6, 7]) == [5, 6, 7]


def test_a_keras_model_and_optimizer_made_inside():
    import keras

    @fl.tf_computation(tf.float32)
    def one_step(y):
        model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, None, False, "zeros")])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tf.ones([1, 1])) - y) ** 2)
        keras.optimizers.SGD(0.1, momentum=0.5).apply(
            tape.gradient(loss, model.trainable_variables), model.trainable_variables
        )
        return model.trainable_variables[0]

    assert np.ravel(on_clients(one_step, [2.0, 4.0])) == pytest.approx([0.4, 0.8])


Row = collections.namedtuple("Row", "y x")


@pytest.mark.parametrize("element", [Row(tf.int32, tf.int32), {"y": tf.int32, "x": tf.int32}])
def test_datasets_as_arguments(element):
    @fl.tf_computation(fl.SequenceType(element))
    def difference(rows):
        result = 0
        for row in rows:
            result += row.y - row.x if isinstance(element, Row) else row["y"] - row["x"]
        return result

    clients = [
        tf.data.Dataset.from_tensor_slices({"x": [1, 2], "y": [10, 20]}),
        tf.data.Dataset.range(3, output_type=tf.int32).map(lambda i: Row(y=5 * i, x=i)),
        [{"x": 1, "y": 2}],
        [],
    ]
    assert on_clients(difference, clients) == [27, 12, 1, 0]


def test_datasets_as_results():
    outside = tf.data.Dataset.range(1000).repeat()

    @fl.tf_computation(tf.int64)
    def rows(n):
        return outside.map(lambda i: Row(y=i * n, x=i))

    results = on_clients(rows, [2, 3])
    assert [list(d.take(2).as_numpy_iterator())[1].y for d in results] == [2, 3]


def test_a_list_of_uneven_batches_is_a_dataset():
    count = fl.tf_computation(
        lambda batches: batches.reduce(0, lambda n, batch: n + tf.size(batch)),
        fl.SequenceType((tf.float32, [None])),
    )
    assert on_clients(count, [[[1, 2], [3, 4], [5]], [[1]]]) == [5, 1]


def test_functions_with_one_name_and_different_bodies_stay_apart():
    def adding(amount):
        return fl.tf_computation(lambda x: tf.function(lambda v: v + amount)(x), tf.int32)

    assert [on_clients(adding(amount), [0, 0]) for amount in (1, 2)] == [[1, 1], [2, 2]]
