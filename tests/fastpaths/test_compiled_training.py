"""Compiled training gives the plain path's results, and the trace says which of them ran."""

import gc
import os
import tracemalloc
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.fastpaths.compiled_training import schedule, shuffles
from fedlab.fastpaths.compiled_training.clients import _in_parallel
from fedlab.graphs.defining.batch_loop import BatchLoop
from fedlab.learning import seeds

BATCH = 4
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
layers = keras.layers


def plainly():
    return mock.patch.dict(os.environ, FEDLAB_NO_FAST_PATHS="compiled_training")


def network(*hidden):
    model = keras.Sequential([keras.Input([6]), *hidden, layers.Dense(3, use_bias=not hidden)])
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.5, weight.shape))
    return model


def arrays(sizes, seed=0, weighted=False):
    random, rows = np.random.default_rng(seed), sum(sizes)
    columns = {"x": random.normal(size=(rows, 6)).astype("f"), "y": random.integers(0, 3, rows)}
    return columns | ({"sample_weight": random.random(rows, "f")} if weighted else {})


def clients(columns, sizes):
    ends = np.cumsum(sizes)
    return {
        f"c{at}": tf.data.Dataset.from_tensor_slices(
            {name: column[end - size : end] for name, column in columns.items()}
        )
        for at, (size, end) in enumerate(zip(sizes, ends, strict=True))
    }


def one_round(algorithm, data, step="train_client", **options):
    """Each client's outputs, and the paths that made them."""
    with fl.trace() as trace:
        fl.learning.train(algorithm, data, rounds=1, progress=False, **options)
    run = next(run for run in trace.runs if any(one.name == step for one in run.steps))
    found = next(one for one in run.steps if one.name == step)
    return [series.stack for series in run.step_values[found.id].output.series], found.paths


def assert_as_plain(algorithm, data, **options):
    fast, paths = one_round(algorithm, data, **options)
    with plainly():
        plain, plain_paths = one_round(algorithm, data, **options)
    assert plain_paths == ("plain, because FEDLAB_NO_FAST_PATHS is set",)
    for got, wanted in zip(fast, plain, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-3, atol=2e-5)
    return paths


@pytest.fixture(scope="module")
def sgd():
    data = clients(arrays([1]), [1])
    return fl.learning.fed_avg(network(), data, loss=LOSS, metrics=["accuracy"], batch_size=BATCH)


def dense():
    return layers.Dense(6, "tanh", use_bias=False)


CASES = {
    "Adam and BatchNormalization": (
        lambda: [dense(), layers.BatchNormalization(epsilon=0.1, center=False)],
        lambda: {"client_optimizer": keras.optimizers.Adam(0.01, epsilon=1e-3)},
        "compiled by XLA",
    ),
    "momentum with an average, dropout and epochs": (
        lambda: [layers.Dropout(0.5)],
        lambda: {"client_optimizer": keras.optimizers.SGD(0.1, 0.9, use_ema=True), "epochs": 2},
        "compiled by XLA",
    ),
    "a recurrent layer": (
        lambda: [layers.Reshape([3, 2]), layers.SimpleRNN(2, use_bias=False)],
        dict,
        "compiled without XLA",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_random_cohorts_get_the_results_of_the_plain_path(case):
    """With sample weights, shuffles, an empty client and short last batches."""
    hidden, options, path = CASES[case]
    first = clients(arrays([1], weighted=True), [1])
    algorithm = fl.learning.fed_avg(
        network(*hidden()), first, loss=LOSS, batch_size=BATCH, **options()
    )
    for seed, others in enumerate([2, 14]):
        sizes = [0, 8 * BATCH + 1, *np.random.default_rng(seed).integers(0, 30, others)]
        data = clients(arrays(sizes, seed, weighted=True), sizes)
        (ran,) = assert_as_plain(algorithm, data, seed=seed)
        assert ran.startswith(path)


def test_clients_of_a_table_and_their_evaluation(sgd):
    sizes = [40, 3, 17]
    data = fl.datasets.from_arrays(arrays(sizes), client_ids=np.repeat(["a", "b", "c"], sizes))
    assert assert_as_plain(sgd, data) == ("compiled by XLA",)
    in_batches = data.batches(5, label="y", features="x")
    paths = assert_as_plain(sgd, data, test_data=in_batches, step="evaluate_client")
    assert paths == ("compiled by XLA",)


def test_a_client_with_more_batches_than_one_call_has_room_for(sgd):
    sizes = [(schedule._MOST_BATCHES + 5) * BATCH + 1, 2]
    assert assert_as_plain(sgd, clients(arrays(sizes), sizes)) == ("compiled by XLA",)


@pytest.mark.parametrize(("rows", "thread"), [(40, "MainThread"), (2000, "fedlab-runtime")])
def test_only_a_brief_training_runs_on_the_calling_thread(sgd, rows, thread):
    data = fl.datasets.from_arrays(arrays([rows]), client_ids=np.arange(rows) % 2)
    with fl.trace() as trace:
        fl.learning.train(sgd, data, rounds=2, progress=False)
    assert {event.thread for event in trace.runs[-1].events} == {thread}


def test_the_round_that_compiles_leaves_the_calling_thread_free_for_an_interrupt():
    data = fl.datasets.from_arrays(arrays([40]), client_ids=np.arange(40) % 2)
    new = fl.learning.fed_avg(network(), data, loss=LOSS, batch_size=BATCH)
    with fl.trace() as trace:
        fl.learning.train(new, data, rounds=2, progress=False)
    threads = [{event.thread for event in run.events} for run in trace.runs[-2:]]
    assert threads == [{"fedlab-runtime"}, {"MainThread"}]


@given(
    batches=st.lists(st.integers(0, 50), min_size=1, max_size=60),
    room=st.tuples(st.integers(1, 16), st.integers(1, 200)),
    work=st.sampled_from([0, 10**8, 10**10]),
)
def test_blocks_hold_each_client_once_and_keep_their_limits(batches, room, work):
    within = schedule.Limits(*room, None, False)
    blocks = list(schedule.blocks(batches, within, work))
    assert [at for block in blocks for at in block] == list(range(len(batches)))
    for block in blocks:
        assert 0 < len(block) <= within.clients
        assert len(block) == 1 or sum(batches[block.start : block.stop]) <= within.batches


def test_one_thread_does_all_blocks_when_pools_refuse_work(monkeypatch):
    """As in an `atexit` handler, or a thread that outlives the main one."""
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    done = []
    _in_parallel(done.append, [1, 2, 3], threads=2)
    assert done == [1, 2, 3]


def test_a_nan_or_an_error_stays_with_its_client(sgd):
    sizes = [20, 20, 20]
    columns = arrays(sizes)
    columns["x"][25, 0] = np.nan
    with pytest.warns(UserWarning, match="loss is nan"):
        outputs, paths = one_round(sgd, clients(columns, sizes))
    assert np.isnan(outputs[0]).any((1, 2)).tolist() == [False, True, False]
    assert paths[1] == "plain for some clients, because a client failed or gave a NaN or an Inf"

    columns = arrays(sizes)
    columns["y"][45] = 3
    with pytest.raises(fl.ClientError, match="label value of 3") as caught:
        one_round(sgd, clients(columns, sizes))
    assert list(caught.value.clients) == ["c2"]


def test_an_assert_that_xla_would_ignore_fails():
    sizes = [20, 20]
    columns = arrays(sizes) | {"y": np.zeros(40, "f")}
    columns["y"][30] = 2
    data, model = clients(columns, sizes), keras.Sequential([layers.Dense(1, "sigmoid")])
    algorithm = fl.learning.fed_sgd(model, data, loss="binary_crossentropy", batch_size=BATCH)
    with pytest.raises(fl.ClientError, match="labels from 0 to 1") as caught:
        one_round(algorithm, data)
    assert list(caught.value.clients) == ["c1"]


def test_an_index_from_the_data_is_checked():
    def loss(y, logits):
        return LOSS(tf.gather([0, 1, 1], tf.cast(y, tf.int32)), logits)

    sizes = [20, 20]
    columns = arrays(sizes)
    columns["y"][30] = 99
    data = clients(columns, sizes)
    with pytest.raises(fl.ClientError, match=r"99 is not in \[0, 3\)") as caught:
        fl.learning.fed_eval(network(), data, loss=loss, batch_size=BATCH)(
            network().get_weights(), data
        )
    assert list(caught.value.clients) == ["c1"]


def test_clients_whose_batches_have_sizes_of_their_own_are_not_compiled_for():
    everyone = (30,), (31,), (32,)
    assert schedule.limits(everyone, BatchLoop((0, 1), None, epochs=10), 1, 1).full_size is None


def test_the_tree_and_the_summary_show_each_client_and_each_path(sgd):
    data = clients(arrays([20] * 3), [20] * 3)
    with fl.trace() as trace:
        fl.learning.train(sgd, data, rounds=1, test_data={"c0": data["c0"]}, progress=False)
    assert "- c0\n" in trace.tree(computation="fed_avg").text.replace("   ", "")
    assert ">c1<" in trace.tree(computation="fed_avg").svg
    assert "train_client ran compiled by XLA.\nevaluate_client ran plain, because" in repr(trace)


def test_keras_splits_a_tables_batches_as_it_splits_any():
    data = fl.datasets.from_arrays(arrays([100]), client_ids=["a"] * 100).batches(32)
    parts = keras.utils.split_dataset(data["a"], 0.8)
    assert [sum(len(y) for _, y in part) for part in parts] == [80, 20]


def test_the_trace_says_why_the_plain_path_ran(sgd):
    data = clients(arrays([40, 4]), [40, 4])
    assert one_round(sgd, {"c1": data["c1"]})[1] == (
        "plain, because there are fewer than 8 batches",
    )
    (path,) = one_round(sgd, {"c0": data["c0"].shuffle(9)})[1]
    assert path.startswith("plain, because a client's dataset shuffles")


def test_a_pipeline_that_reads_a_variable_is_read_in_every_round(sgd):
    scale = tf.Variable(1.0)
    data = {"a": clients(arrays([40]), [40])["c0"].map(lambda r: r | {"x": r["x"] * scale})}
    before, _ = one_round(sgd, data)
    scale.assign(0.0)
    after, _ = one_round(sgd, data)
    assert before[0].any()
    assert not after[0].any()


@pytest.mark.parametrize("name", ["deep", "localhost"])
def test_trees_and_workers_use_it_too(sgd, shared_contexts, name):
    sizes = [40, 32, 36, 44]
    data = clients(arrays(sizes), sizes)
    usual, _ = one_round(sgd, data)
    with fl.framework.get_context_stack().install(shared_contexts(name)):
        outputs, paths = one_round(sgd, data)
    assert paths == ("compiled by XLA",)
    for got, wanted in zip(outputs, usual, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-7)


def test_replay_and_a_resumed_run_agree_with_it(sgd, tmp_path):
    sizes = [40, 33, 35, 41]
    data, options = clients(arrays(sizes), sizes), {"clients_per_round": 2, "progress": False}
    with fl.trace() as trace:
        whole = fl.learning.train(sgd, data, rounds=4, **options)
    client = whole.cohorts[-1][0]
    replayed = trace.replay("train_client", client=client)
    recorded = trace.client_values("train_client")
    np.testing.assert_allclose(replayed["update"][0], recorded[client]["update"][0], atol=1e-6)

    for rounds in (2, 4):
        resumed = fl.learning.train(sgd, data, rounds=rounds, checkpoint=tmp_path / "c", **options)
    for got, wanted in zip(resumed.state.weights, whole.state.weights, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_changing_cohorts_do_not_compile_again(sgd):
    sizes = np.random.default_rng(0).integers(30, 60, 40).tolist()
    data = clients(arrays(sizes), sizes)
    fl.learning.train(sgd, data, rounds=3, clients_per_round=9, progress=False)
    with mock.patch("tensorflow.function", side_effect=AssertionError("It compiled.")):
        for size in range(2, 12):
            fl.learning.train(sgd, data, rounds=1, clients_per_round=size, progress=False)


def test_a_round_of_many_rows_and_epochs_takes_little_memory_and_keeps_none():
    sizes, epochs = [2000] * 4 + [2250], 20
    assert sum(sizes) * epochs > schedule.MOST_CACHED_ROWS
    data = fl.datasets.from_arrays(arrays(sizes), client_ids=np.repeat(list("abcde"), sizes))
    algorithm = fl.learning.fed_avg(network(), data, loss=LOSS, batch_size=250, epochs=epochs)
    fl.learning.train(algorithm, data, cohorts=[["a", "b"]], progress=False)
    tracemalloc.start()
    try:
        fl.learning.train(algorithm, data, rounds=1, progress=False)
        gc.collect()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 4 * sum(sizes) * epochs
    assert peak < 100 * sum(sizes) * epochs


@pytest.mark.parametrize("most_packed", [0, 200])
def test_numpy_draws_the_orders_that_tensorflow_draws(most_packed, monkeypatch):
    monkeypatch.setattr(shuffles, "_MOST_PACKED", most_packed)
    monkeypatch.setattr(shuffles, "_layout", shuffles._Layout)
    random, window, epochs = np.random.default_rng(0), 12, 2
    starts, counts = random.integers(-(2**63), 2**63, (6, 2)), (0, 1, 5, 12, 13, 30)
    wanted, first = [], 0
    for seed, count in zip(starts, counts, strict=True):
        for state in tf.random.split(tf.random.split(seed)[1], epochs):
            for start in range(0, count, window):
                state, draw = tf.random.split(state)
                numbers = tf.random.stateless_uniform([min(window, count - start)], draw)
                wanted += (first + start + np.argsort(numbers, stable=True)).tolist()
        first += count
    assert shuffles.orders(starts, counts, epochs, window).tolist() == wanted


@pytest.mark.parametrize("seed", [0, 7, 2**32, 2**130 + 1])
def test_the_clients_seeds_are_those_of_a_seed_sequence(seed):
    positions = [0, 1, 999_999]
    wanted = [
        np.random.SeedSequence(seed, spawn_key=(3, 2, at)).generate_state(2) for at in positions
    ]
    np.testing.assert_array_equal(seeds.for_clients(seed, 3, positions), wanted)
