"""Cases for what the body of a `tf_computation` may use."""

import collections
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.conformance.cases import case, expect, on_clients
from fedlab.graphs import tf

Row = collections.namedtuple("Row", "y x")


@case("variables")
def variables_are_fresh_for_each_client_and_call() -> None:
    @fl.tf_computation(np.int32)
    def bump(x: Any) -> Any:
        counter = tf.Variable(10)
        tf.function(lambda: counter.assign_add(x))()
        counter.assign_add(1)
        return counter

    expect([on_clients(bump, [1, 2, 3]) for _ in range(2)], [[12, 13, 14]] * 2)


@case()
def autograph_constants_and_other_computations() -> None:
    outside, square = tf.constant([100, 200]), fl.tf_computation(lambda x: x * x)

    @fl.tf_computation(np.int32)
    def pick(x: Any) -> Any:
        if x == 0:
            return outside[1]
        return square(x)

    expect(on_clients(pick, [0, 3, 4]), [200, 9, 16])


@case()
def gradients_pass_through_another_computation() -> None:
    square = fl.tf_computation(lambda x: x * x, np.float32)

    @fl.tf_computation(np.float32)
    def slope(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = square(x)
        return tape.gradient(y, x)

    expect(on_clients(slope, [1.0, 3.0]), [2.0, 6.0])


@case()
def functions_with_one_name_and_different_bodies_stay_apart() -> None:
    def adding(amount: int) -> Any:
        return fl.tf_computation(lambda x: tf.function(lambda v: v + amount)(x), np.int32)

    expect([on_clients(adding(amount), [0, 0]) for amount in (1, 2)], [[1, 1], [2, 2]])


def _table(keys: Any, values: Any) -> Any:
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), -1)


@case("tables")
def static_tables_from_inside_and_outside() -> None:
    outside = _table(["a", "b"], np.array([100, 200]))
    own = fl.tf_computation(lambda x: _table(["key"], [x]).lookup(tf.constant("key")), np.int64)

    @fl.tf_computation(np.int64)
    def look_up(x: Any) -> Any:
        nested = tf.function(lambda: _table(["k"], [2 * x]).lookup(tf.constant("k")))
        return own(x) + nested() + outside.lookup(tf.constant("b"))

    expect(on_clients(look_up, [5, 6, 7]), [215, 218, 221])


@case("tables")
def a_mutable_table_is_fresh_for_each_client_and_call() -> None:
    @fl.tf_computation(tf.string)
    def count(word: Any) -> Any:
        counts = []
        for table in (
            tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0),
            tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, 0, "", "deleted"),
        ):
            table.insert(word, table.lookup(word) + 1)
            counts.append(tf.ensure_shape(table.lookup(word), []))
        return counts

    expect([on_clients(count, ["a"] * 3) for _ in range(2)], [[[1, 1]] * 3] * 2)


@case("tables", "datasets")
def a_dataset_that_uses_a_table_is_a_result() -> None:
    @fl.tf_computation(fl.SequenceType(tf.string))
    def encode(words: Any) -> Any:
        return words.map(_table(["a", "b"], [0, 1]).lookup)

    results = on_clients(encode, [["b", "?"], ["a"]])
    expect([list(result.as_numpy_iterator()) for result in results], [[1, -1], [0]])


@case("datasets")
def datasets_are_arguments() -> None:
    @fl.tf_computation(fl.SequenceType(Row(np.int32, np.int32)))
    def difference(rows: Any) -> Any:
        result = 0
        for row in rows:
            result += row.y - row.x
        return result

    clients = [
        tf.data.Dataset.from_tensor_slices({"x": [1, 2], "y": [10, 20]}),
        tf.data.Dataset.range(3, output_type=tf.int32).map(lambda i: Row(y=5 * i, x=i)),
        [{"x": 1, "y": 2}],
        [],
    ]
    expect(on_clients(difference, clients), [27, 12, 1, 0])


@case("datasets")
def a_list_of_uneven_batches_is_a_dataset() -> None:
    batches = fl.SequenceType({"x": (np.float32, [None])})
    count = fl.tf_computation(
        lambda data: data.reduce(0, lambda n, b: n + tf.size(b["x"])), batches
    )
    expect(on_clients(count, [[([1, 2],), ([3, 4],), ([5],)], [([1],)]]), [5, 1])


@case("datasets")
def endless_datasets_go_in_and_come_out() -> None:
    outside = tf.data.Dataset.range(1000).repeat()

    @fl.tf_computation(fl.SequenceType(np.int64))
    def rows(numbers: Any) -> Any:
        return tf.data.Dataset.zip(numbers, outside).map(Row)

    results = on_clients(rows, [tf.data.Dataset.counter(start) for start in (5, 7)])
    expect([list(d.take(2).as_numpy_iterator())[1] for d in results], [Row(6, 1), Row(8, 1)])


@case("unknown_sizes")
def ragged_and_sparse_tensors() -> None:
    @fl.tf_computation(
        tf.RaggedTensorSpec([None, None], tf.int32), tf.SparseTensorSpec([3], tf.int32)
    )
    def double(ragged: Any, sparse: Any) -> Any:
        return ragged * 2, sparse.with_values(sparse.values * 2)

    sparse = tf.SparseTensor([[1]], [4], [3])
    given = [(tf.ragged.constant(rows), sparse) for rows in ([[1], [2, 3]], [[], [4]])]
    results = [(r.to_list(), tf.sparse.to_dense(s).numpy()) for r, s in on_clients(double, given)]
    expect(results, [([[2], [4, 6]], [0, 8, 0]), ([[], [8]], [0, 8, 0])])


@case("datasets")
def ragged_and_sparse_elements_of_datasets() -> None:
    ragged, sparse = tf.ragged.constant([[1], [2, 3]]), tf.SparseTensor([[1]], [4], [3])
    dataset = tf.data.Dataset.from_tensors({"r": ragged, "s": sparse})

    @fl.tf_computation(fl.SequenceType(dataset.element_spec))
    def add(rows: Any) -> Any:
        return rows.map(lambda row: row["r"] + tf.reduce_sum(row["s"].values))

    expect([next(iter(d)).to_list() for d in on_clients(add, [dataset] * 2)], [[[5], [6, 7]]] * 2)


@case("variables")
def a_keras_model_and_optimizer_made_inside() -> None:
    @fl.tf_computation(np.float32)
    def one_step(y: Any) -> Any:
        layer = tf.keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = tf.keras.Sequential([tf.keras.Input([1]), layer])
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tf.ones([1, 1])) - y) ** 2)
        weights = model.trainable_variables
        tf.keras.optimizers.SGD(0.1, momentum=0.5).apply(tape.gradient(loss, weights), weights)
        return weights[0]

    expect(on_clients(one_step, [2.0, 4.0]), [[[0.4]], [[0.8]]])


@case("variables", "random")
def keras_noise_differs_by_client_unless_it_is_seeded() -> None:
    def noise(seed: int | None) -> Any:
        return tf.keras.layers.GaussianNoise(1.0, seed=seed)(tf.zeros([2]), training=True)

    draws = on_clients(fl.tf_computation(lambda _: (noise(None), noise(1)), np.int32), [0, 0, 0])
    expect([len({tuple(draw[i]) for draw in draws}) for i in (0, 1)], [3, 1])
