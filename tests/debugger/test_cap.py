import dataclasses
import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import fedlab as fl
from fedlab.records import footprint
from fedlab.records.captured.values import map_series
from fedlab.records.log import RunLog
from tests.support.programs import FLOATS, one_round

MIB = 2**20
SIZE = 10_000  # 40 kB.


@fl.tf_computation(tf.float32)
def widen(x):
    return tf.fill([SIZE], x)


@fl.tf_computation((tf.float32, [SIZE]))
def update(vector):
    tf.Assert(vector[0] != 13, ["unlucky"])
    return {"w": tf.sqrt(vector), "loss": -vector[0]}


@fl.federated_computation(FLOATS)
def training(data):
    return fl.federated_mean(fl.federated_map(update, fl.federated_map(widen, data)))


@pytest.mark.parametrize("every_way", ["flat", "batched", "localhost"], indirect=True)
def test_a_long_run_keeps_its_summaries_and_the_evidence_of_the_first_nan_and_failure(every_way):
    with fl.trace(max_bytes=2 * MIB) as trace:
        for round in range(1, 9):
            data = [float(round + 20)] * 4
            data[1] = {2: -1.0, 4: -2.0}.get(round, data[1])
            if round == 3:
                with pytest.raises(fl.ClientError):
                    training([*data[:3], 13.0])
            else:
                training(data)
            assert trace.held_bytes <= 2 * MIB
    found = trace.first_nonfinite()
    assert (found.round, found.client, found.field, found.operation) == (2, 1, "w", "Sqrt")
    assert np.isnan(found.replay()["w"]).all()
    assert trace.client_values("update", inputs=True, round=3, clients=[3])[3][0] == 13
    with pytest.raises(fl.MissingValueError, match=r"kept only for client 1.*max_bytes=2"):
        trace.client_values("update", round=2)
    assert trace.client_values("update")[0]["w"][0] == np.sqrt(np.float32(28))
    assert trace.traffic().attrs["bytes_up"] == 7 * 4 * (4 * SIZE + 4)


def test_dropped_values_leave_their_numbers_and_say_how_to_keep_more():
    with fl.contexts.local(clients_per_thread=10), fl.trace(max_bytes=4 * MIB) as trace:
        for round in range(1, 6):
            training([float(round + 20)] * 9 + [400.0])
    assert trace.client_table("update", field="loss")[0].tolist() == list(range(-21, -26, -1))
    assert trace.client_table("widen").loc[1, 9] == pytest.approx(400 * SIZE**0.5)
    with pytest.warns(UserWarning, match="their norms are compared"):
        assert trace.outliers(round=1, field="w").index[0] == 9
    for ask in (trace.client_values, lambda step, round: trace.replay(step, 0, round=round)):
        with pytest.raises(fl.MissingValueError, match=r"dropped.*fl.trace\(max_bytes="):
            ask("update", round=1)
    with pytest.warns(UserWarning, match="only the norms"):
        assert trace.diff(trace) is None
    trace.max_bytes = MIB
    assert trace.held_bytes <= MIB


@pytest.mark.parametrize(
    ("every_way", "culprit"),
    [
        *((way, -1.0) for way in ("flat", "batched", "localhost", "reference")),
        *((way, 13.0) for way in ("deep", "debug", "batched", "localhost")),
    ],
    indirect=["every_way"],
)
def test_a_call_that_is_larger_than_the_cap_still_keeps_its_culprit(every_way, culprit):
    data = [4.0] * 18
    data[11] = culprit
    with fl.trace(max_bytes=MIB) as trace:
        try:
            training(data)
        except fl.ClientError as error:
            assert error.clients == [11]
    assert trace.client_values("update", inputs=True, clients=[11])[11][0] == culprit
    assert trace.client_table("widen").loc[1, 0] == pytest.approx(4 * SIZE**0.5)
    if culprit < 0:
        assert trace.first_nonfinite().operation == "Sqrt"
    with pytest.raises(fl.MissingValueError):
        trace.client_values("widen")


ROWS = fl.type_at_clients(fl.SequenceType((tf.float32, [None])))
first_row = fl.tf_computation(lambda rows: next(iter(rows))[0], ROWS.member)
first_rows = fl.federated_computation(lambda data: fl.federated_map(first_row, data), ROWS)


def slices(array):
    return tf.data.Dataset.from_tensor_slices(array)


def filled(count):
    return tf.ones([count * 2**17])


def closing_over(array):
    def rows(at):
        return tf.constant(array)[at : at + 2]

    return slices([0]).map(rows)


@pytest.mark.parametrize(
    "make",
    [
        lambda array: slices(array).shuffle(4).batch(2).take(1),
        closing_over,
        lambda _: tf.data.Dataset.range(1, 3).map(filled).cache(),
        lambda array: fl.tf_computation(lambda a: slices(a).batch(2).take(1))(array),
        lambda array: tf.data.Dataset.from_generator(
            lambda: [array[:2]], output_signature=tf.TensorSpec([2], tf.float32)
        ),
    ],
    ids=["slices", "closure", "cache", "from a graph", "generator"],
)
def test_the_data_that_datasets_keep_alive_counts(make):
    first_rows([make(np.ones(2, np.float32))])  # Loading a graph holds on to its first caller.
    datasets = [make(np.ones(MIB // 4, np.float32)) for _ in range(4)]
    references = list(map(weakref.ref, datasets))
    with fl.trace(max_bytes=4 * MIB) as trace:
        while datasets:
            first_rows([datasets.pop()])
    gc.collect()
    assert len(trace.runs) == 4 and sum(ref() is not None for ref in references) <= 2


def test_a_dataset_that_every_round_uses_counts_once():
    base = slices(np.ones(MIB // 4, np.float32))
    with fl.trace(max_bytes=4 * MIB) as trace:
        for _ in range(4):
            first_rows([base.batch(2), base.batch(3)])
    assert trace.replay("lambda_1", client=1, round=1) == 1
    assert MIB < trace.held_bytes < 3 * MIB


def test_the_estimate_is_above_what_python_really_allocates():
    with fl.contexts.local():
        one_round(1.0, [1.0] * 8)
        tracemalloc.start()
        with fl.trace() as trace:
            for _ in range(4):
                one_round(1.0, {f"client {i}": 1.0 for i in range(8)})
        gc.collect()
        allocated, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert allocated < trace.held_bytes < 3 * allocated


@pytest.fixture(scope="module")
def runs():
    with fl.contexts.local(), fl.trace() as trace:
        training([4.0] * 2)
        training([4.0, -1.0])
        with pytest.raises(fl.ClientError):
            training([4.0, 13.0])
    return trace.runs


@settings(max_examples=15)
@given(kinds=st.lists(st.sampled_from([0] * 8 + [1, 2]), max_size=40), mebibytes=st.integers(1, 3))
def test_any_history_stays_within_its_cap_with_exact_totals(runs, kinds, mebibytes):
    log = RunLog(mebibytes * MIB)
    for kind in kinds:
        copies = map_series(runs[kind].step_values, dataclasses.replace)
        log.add(dataclasses.replace(runs[kind], step_values=copies))
        held = sum(
            footprint.merged(footprint.of_values(r.step_values)[0] for r in log.runs).values()
        )
        held += sum(footprint.of_events(run) + footprint.of_summaries(run) for run in log.runs)
        assert held == log.held_bytes <= mebibytes * MIB
    assert log.counts.total() == sum(len(runs[kind].events) for kind in kinds)
    listed = [run.round for run in log.runs]
    assert listed == sorted(listed) and len(listed) + log.dropped.runs == len(kinds)
    firsts = {kinds.index(kind) + 1 for kind in (1, 2) if kind in kinds}
    assert firsts | ({len(kinds)} - {0}) <= set(listed)
    if 1 in kinds:
        assert fl.Trace(log).first_nonfinite().round == kinds.index(1) + 1


@pytest.mark.parametrize("cap", [0, 1000, -1, "1GB", None, True, float("nan")])
def test_a_cap_that_is_no_size_is_refused(cap):
    with pytest.raises((TypeError, ValueError), match="max_bytes"), fl.trace(max_bytes=cap):
        pass


@pytest.mark.parametrize("make", [fl.contexts.local, fl.contexts.thread_debug])
def test_nothing_but_its_holder_keeps_a_trace_alive(make):
    with make():
        with fl.trace() as trace:
            training([4.0] * 3)
        log = weakref.ref(trace._log)
        del trace
        training([4.0] * 3)
        gc.collect()
        assert log() is None


def test_a_computation_that_is_replaced_is_freed_though_its_step_can_be_replayed():
    with fl.contexts.local(), fl.trace() as trace:
        double = fl.tf_computation(lambda x: 2 * x, tf.float32)
        traced = weakref.ref(double.to_building_block().graph.owner)
        fl.federated_computation(lambda v, f=double: fl.federated_map(f, v), FLOATS)([1.0])
        del double
        training([1.0])
        gc.collect()
        assert (traced(), trace.replay("lambda_1", client=0)) == (None, 2)
