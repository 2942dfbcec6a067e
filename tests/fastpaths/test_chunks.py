"""Chunks change what is held at once, and nothing else. Here a few bytes count as large."""

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.fastpaths.chunking import chunked_aggregation, sections
from tests.support.programs import FLOATS

MODEL = fl.TensorType(tf.float32, [100])


def limit(monkeypatch, held, chunk):
    """Each test makes a context after this, so that no plan is left from other limits."""
    monkeypatch.setattr(sections, "MAX_HELD_BYTES", held)
    monkeypatch.setattr(chunked_aggregation, "CHUNK_BYTES", chunk)


@fl.tf_computation(MODEL, tf.float32)
def train(model, x):
    tf.Assert(x != 13, ["unlucky"])
    return {"delta": model * tf.sqrt(x), "weight": tf.cast(x > 2, tf.float32), "loss": 1 / x}


@fl.tf_computation(MODEL)
def clip(delta):
    tf.Assert(delta[-1] != 7, ["too lucky"])
    return tf.minimum(delta, 3.3)


@fl.tf_computation(MODEL)
def announce(total):
    tf.print("report")
    return total


@fl.federated_computation(fl.type_at_server(MODEL), FLOATS)
def one_round(model, data):
    results = fl.federated_map(train, (fl.federated_broadcast(model), data))
    mean = fl.federated_mean(fl.federated_map(clip, results.delta), results.weight)
    updated = fl.federated_map(clip, mean)
    add = fl.tf_computation(lambda a, b: a + b)
    total = fl.federated_aggregate(results.delta, np.ones(100, np.float32), add, add, announce)
    return updated, total, fl.federated_max(results.loss), results.loss


def call(data, **options):
    with fl.contexts.local(**options), fl.trace() as trace:
        try:
            return one_round(np.linspace(0, 1, 100), data), trace
        except fl.ClientError as error:
            return error, trace


def stacks_in(trace):
    return sum(record.kind == "FederatingExecutor" for record in trace.executors.values())


def by_name(trace):
    return {step.name: step for step in trace.runs[0].steps}


@pytest.mark.parametrize("per_chunk", [7, 20])
def test_results_values_and_traffic_have_the_same_bits(monkeypatch, capfd, per_chunk):
    data = {f"c{i}": 1.0 + i // 30 * (1.1 + i) for i in range(45)}  # Early chunks weigh nothing.
    expected, whole = call(data)
    limit(monkeypatch, 10_000, 808 * per_chunk)
    result, trace = call(data)
    assert (stacks_in(whole), stacks_in(trace)) == (1, 1 + -(-45 // per_chunk))
    np.testing.assert_equal(result, expected)
    assert sorted(trace.steps) == sorted(whole.steps)
    for step in ("train", "clip", "federated_mean", "federated_aggregate", "result"):
        np.testing.assert_equal(trace.client_values(step), whole.client_values(step))
    np.testing.assert_equal(
        trace.server_value("federated_mean"), whole.server_value("federated_mean")
    )
    np.testing.assert_allclose(trace.replay("clip", "c44"), whole.client_values("clip")["c44"])
    assert trace.traffic().equals(whole.traffic())
    assert capfd.readouterr().err == "report\n" * 2
    ids = {step.id for step in trace.runs[0].steps}
    assert all(set(step.inputs) <= ids for step in trace.runs[0].steps)
    assert "train" in trace.placements().svg and "c44" in trace.tree().svg + trace.timeline().svg


def test_the_earliest_step_that_fails_names_its_clients_from_every_chunk(monkeypatch):
    limit(monkeypatch, 10_000, 808 * 7)
    data = [4.0] * 45
    data[2], data[20], data[44] = 49.0, 13.0, 13.0
    error, trace = call(data)
    assert (error.step, error.clients) == ("train", [20, 44])
    assert (trace.steps[-1], by_name(trace)["train"].failed_clients) == ("train", (20, 44))
    assert len(trace.client_values("train")) == 43


def test_a_nan_in_a_late_chunk_keeps_its_evidence_though_nothing_else_fits(monkeypatch):
    limit(monkeypatch, 10_000, 808 * 300)
    data = [4.0] * 2000
    data[1700] = -1.0
    with fl.contexts.local(), fl.trace(max_bytes=2**20) as trace:
        one_round(np.ones(100), data)
    found = trace.first_nonfinite()
    assert (found.client, found.step, found.field, found.operation) == (
        1700,
        "train",
        "delta",
        "Sqrt",
    )
    with fl.contexts.local(), fl.trace(stop_at_nonfinite=True):
        data[1700], data[400] = 4.0, -1.0
        with pytest.raises(fl.NonFiniteError, match="on client 400"):
            one_round(np.ones(100), data)


def test_only_a_chunk_is_alive_at_a_time(monkeypatch):
    alive, most = set(), []
    large = fl.tf_computation(lambda x: tf.fill([1000], x), tf.float32)
    original = fl.framework.EagerValue.__init__

    def noting(value, held, type_spec):
        original(value, held, type_spec)
        if str(type_spec) == "float32[1000]":
            alive.add(id(value))
            most.append(len(alive))

    monkeypatch.setattr(fl.framework.EagerValue, "__init__", noting)
    monkeypatch.setattr(
        fl.framework.EagerValue, "__del__", lambda value: alive.discard(id(value)), raising=False
    )
    limit(monkeypatch, 10_000, 4000 * 4)
    program = fl.federated_computation(
        lambda x: fl.federated_mean(fl.federated_map(large, x)), FLOATS
    )
    with fl.contexts.local(clients_per_thread=1), fl.trace():
        assert program([1.0] * 60)[0] == 1
    assert 4 <= max(most) <= 16


def test_values_that_are_needed_later_are_held(monkeypatch):
    limit(monkeypatch, 100, 100)
    widen = fl.tf_computation(lambda x: tf.fill([100], x), tf.float32)
    gap = fl.tf_computation(lambda a, b: tf.reduce_sum(a - b))

    @fl.federated_computation(FLOATS)
    def centred(data):
        wide = fl.federated_map(widen, data)
        return fl.federated_map(gap, (wide, fl.federated_broadcast(fl.federated_mean(wide))))

    with fl.contexts.local(), fl.trace() as trace:
        assert centred([1.0, 3.0]) == [-100, 100]
    assert stacks_in(trace) == 1


def test_an_aggregation_in_a_computation_of_its_own_folds_in_chunks_too(monkeypatch):
    limit(monkeypatch, 10_000, 400 * 15)
    widen = fl.tf_computation(lambda x: tf.fill([100], x), tf.float32)
    make = fl.federated_computation(lambda x: fl.federated_map(widen, x), FLOATS)

    @fl.federated_computation(fl.type_at_clients(MODEL), FLOATS)
    def average(x, weights):
        return fl.federated_mean(x, weights)

    program = fl.federated_computation(lambda x: (average(make(x), x), fl.federated_sum(x)), FLOATS)
    with fl.contexts.local(), fl.trace() as trace:
        mean, total = program([1.0, 3.0] * 15)
    assert (mean[0], total, stacks_in(trace)) == (2.5, 60, 3)


def test_a_stop_comes_at_the_earliest_step_of_any_chunk_and_names_all_its_clients(monkeypatch):
    limit(monkeypatch, 10_000, 400 * 8)
    one = fl.tf_computation(lambda x: tf.fill([100], tf.sqrt(x)), tf.float32)
    two = fl.tf_computation(lambda v: tf.math.log(v - 0.5), MODEL)
    program = fl.federated_computation(
        lambda x: fl.federated_sum(fl.federated_map(two, fl.federated_map(one, x))), FLOATS
    )
    data = [1.0] * 40
    data[3], data[20], data[35] = 0.0, -1.0, -1.0
    with fl.contexts.local(), fl.trace(stop_at_nonfinite=True) as trace:
        with pytest.raises(fl.NonFiniteError) as raised:
            program(data)
        assert (raised.value.finding.clients, trace.steps) == ((20, 35), ["lambda_1"])
        assert len(trace.client_values("lambda_1")) == 40


def test_a_tree_keeps_its_groups_for_an_aggregation_of_the_users(monkeypatch):
    expected, _ = call([4.0] * 45, max_fanout=4)
    limit(monkeypatch, 10_000, 808 * 7)
    np.testing.assert_equal(call([4.0] * 45, max_fanout=4)[0], expected)


@pytest.mark.parametrize("name", ["deep", "localhost"])
def test_trees_and_workers_fold_in_chunks_too(monkeypatch, shared_contexts, name):
    @fl.federated_computation(fl.type_at_server(MODEL), FLOATS)
    def average(model, data):
        results = fl.federated_map(train, (fl.federated_broadcast(model), data))
        return fl.federated_mean(results.delta, results.weight), fl.federated_sum(results.loss)

    limit(monkeypatch, 2_000, 408 * 4)
    data = np.arange(20.0, 41.0)
    with fl.framework.get_context_stack().install(shared_contexts(name)), fl.trace() as trace:
        mean, loss = average(np.ones(100), list(data))
        with pytest.raises(fl.ClientError) as raised:
            average(np.ones(100), [13.0, *data, 13.0])
    np.testing.assert_allclose([mean[0], loss], [np.sqrt(data).mean(), sum(1 / data)], rtol=1e-6)
    assert raised.value.clients == [0, 22]
    assert max(len(event.clients) for event in trace.runs[0].events if event.label == "train") <= 4
    deltas = [one["delta"][0] for one in trace.client_values("train", round=1).values()]
    np.testing.assert_allclose(deltas, np.sqrt(data), rtol=1e-6)
