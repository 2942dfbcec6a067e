import collections
import contextlib
import dataclasses
import gc
import os
import shutil
import sys
import tempfile
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import fedlab as fl
from fedlab.records import footprint
from fedlab.records.captured.values import map_series
from fedlab.records.log import RunLog
from tests.support.systems import full_disk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MIB = 2**20
SMALL = {"max_bytes": 4 * MIB, "max_disk_bytes": 2**30}


def anns(trace, round):
    return trace.client_values("train", round=round, clients=["ann"])["ann"]["update"]


def is_right(update, round):
    return np.array_equal(update, np.arange(40_000) + round + 1)


def test_disk_is_used_unless_a_small_trace_is_asked_for():
    limits = [{}, {"max_bytes": 2**30}, {"max_bytes": 2**22}, {"max_disk_bytes": 0}]
    assert [RunLog(**given).budget.disk for given in limits] == [2**34, 2**34, 0, 0]


def test_a_trace_on_disk_answers_as_one_in_memory(spread, tmp_path):
    with fl.trace() as whole, fl.trace(**SMALL) as small:
        for round in range(1, 25):
            with contextlib.suppress(fl.ClientError):
                spread(round, {3: -1.0, 5: 13.0}.get(round, 4.0))
            assert small.held_bytes <= 4 * MIB
    assert whole.disk_bytes == 0 and small.disk_bytes > 10 * MIB
    assert all(is_right(anns(small, round), round) for round in range(1, 25))
    assert is_right(small.replay("train", "ann", round=2)["update"], 2)
    assert small.server_value("federated_mean", round=2)["update"][0] == 3.5
    assert small.diff(whole) is None and small.events == whole.events
    assert repr(small.first_nonfinite()) == repr(whole.first_nonfinite())
    assert small.server_view(round=1).text == whole.server_view(round=1).text
    for ask in (
        fl.Trace.traffic,
        lambda trace: trace.outliers(round=2),
        lambda trace: trace.statistics("train"),
    ):
        pd.testing.assert_frame_equal(ask(small), ask(whole))
    small.save(tmp_path / "run")
    assert fl.load_trace(tmp_path / "run").diff(whole) is None


def test_events_move_to_disk_with_their_own_labels():
    site = dataclasses.make_dataclass("Site", ["name"], frozen=True)
    add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(np.int32))
    with fl.trace() as whole, fl.trace(max_bytes=2 * MIB, max_disk_bytes=MIB) as small:
        while not small.disk_bytes:
            add({site(number): number for number in range(12)})
    assert small.events == whole.events and small.dropped_events == 0


def test_at_the_cap_the_oldest_values_go_and_that_is_said_at_once(spread):
    said = []
    with fl.trace(max_bytes=4 * MIB, max_disk_bytes=3 * MIB) as trace:
        for round in range(1, 17):
            with warnings.catch_warnings(record=True, action="always") as caught:
                spread(round, -1.0 if round == 2 else 4.0)
            said += [str(warning.message) for warning in caught]
            assert trace.disk_bytes <= 3 * MIB
            assert said or is_right(anns(trace, 1), 1)
    [message] = said
    assert "values of round 1 of one_round to stay within max_disk_bytes" in message
    with pytest.raises(fl.MissingValueError, match="max_disk_bytes"):
        anns(trace, 1)
    assert is_right(anns(trace, 11), 11)
    assert np.isnan(trace.replay("train", "bo", round=2)["update"]).all()
    table = trace.statistics("train", field="update").set_index(["round", "client"])
    assert table.loc[1, "ann"][["min", "max", "nonfinite"]].tolist() == [2, 40_001, 0]
    assert table.loc[2, "bo"]["nonfinite"] == 40_000
    with pytest.warns(UserWarning, match="max_disk_bytes"):
        trace.max_disk_bytes = 0
    assert trace.disk_bytes == 0


def test_a_full_disk_keeps_what_is_on_it_and_the_run_goes_on(spread):
    with (
        fl.trace(**SMALL) as trace,
        pytest.warns(UserWarning, match=r"temporary file failed \(File too large\)") as said,
        full_disk(2 * MIB),
    ):
        results = [spread(round)["update"][0] for round in range(1, 13)]
    assert len(said) == 1 and results == [round + 1.5 for round in range(1, 13)]
    assert is_right(trace.replay("train", "ann", round=1)["update"], 1)
    assert is_right(anns(trace, 12), 12) and trace.held_bytes <= 4 * MIB


def test_some_free_space_is_left_for_checkpoints(spread, monkeypatch):
    usage = collections.namedtuple("usage", "free")
    with fl.trace(**SMALL) as trace, pytest.warns(UserWarning, match="disk has no room"):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(4 * MIB - trace.disk_bytes))
        for round in range(1, 13):
            spread(round)
    assert 2 * MIB < trace.disk_bytes < 3.3 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists files that have no name.")
def test_temporary_files_are_private_shared_by_nested_traces_and_go_with_them(
    spread, tmp_path, monkeypatch
):
    def open_files():
        links = [link.path for link in os.scandir("/proc/self/fd") if os.path.exists(link.path)]
        links = [link for link in links if os.path.exists(link)]
        return [os.stat(link) for link in links if os.readlink(link).startswith(str(tmp_path))]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with fl.trace(**SMALL) as outer, fl.trace(**SMALL) as inner:
        for round in range(1, 9):
            spread(round)
    [file] = open_files()
    assert (file.st_mode & 0o777, file.st_nlink, os.listdir(tmp_path)) == (0o600, 0, [])
    assert file.st_size == outer.disk_bytes == inner.disk_bytes < 8 * 650_000
    del inner
    assert is_right(anns(outer, 1), 1)
    del outer
    with fl.trace():  # `last_trace` has the latest call.
        spread(9)
    gc.collect()
    assert open_files() == []


ROWS = fl.SequenceType(fl.TensorType(np.float32, [None]))
KINDS = {
    "table": lambda array: fl.datasets.from_arrays(
        {"x": array, "y": array}, client_ids=["a"] * len(array)
    )["a"].batch(2**17),
    "pipeline": lambda array: tf.data.Dataset.from_tensors({"x": array, "y": array}),
    "list": lambda array: [{"x": array[:5], "y": array}, {"x": array[5:], "y": array}],
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_round_replays_on_a_dataset_that_the_program_has_let_go_of(kind):
    rows = fl.SequenceType({"x": ROWS.element, "y": ROWS.element})

    @fl.python_computation(rows, returns=np.float32)
    def total(data):
        return np.float32(sum(batch["x"].sum() for batch in data))

    totals = fl.federated_computation(
        lambda data: fl.federated_map(total, data), fl.type_at_clients(rows)
    )
    references = []
    with fl.trace(**SMALL) as trace:
        for round in range(1, 7):
            array = np.full(2**17, round, np.float32)
            references.append(weakref.ref(array))
            totals([KINDS[kind](array)])
    assert references[0]() is None and trace.held_bytes <= 4 * MIB
    assert [trace.replay("total", 0, round=round) for round in (1, 2)] == [2**17, 2**18]
    assert trace.disk_bytes > 2 * MIB


def test_a_dataset_is_copied_once_however_often_it_takes_part():
    data = [KINDS["table"](np.full(2**17, number, np.float32)) for number in range(4)]
    rows = fl.SequenceType({"x": ROWS.element, "y": ROWS.element})
    first = fl.python_computation(lambda data: next(iter(data))["x"][0], rows, returns=np.float32)
    firsts = fl.federated_computation(
        lambda data: fl.federated_map(first, data), fl.type_at_clients(rows)
    )
    with fl.trace(**SMALL) as trace:
        for round in range(16):
            firsts([data[round % 4]])
    assert 4 * MIB <= trace.disk_bytes < 4.1 * MIB


def test_client_data_costs_nothing_until_the_program_lets_go_of_it(spread):
    numbers = np.arange(8, dtype=np.float32).repeat(2**18)
    data = fl.datasets.from_arrays({"x": numbers}, client_ids=numbers.astype(int))
    rows = fl.SequenceType(data.element_type)
    first = fl.python_computation(lambda data: next(iter(data))["x"], rows, returns=np.float32)
    firsts = fl.federated_computation(
        lambda data: fl.federated_map(first, data), fl.type_at_clients(rows)
    )
    column = weakref.ref(data.sequence_of("0").table.arrays[0])
    with fl.trace(**SMALL) as trace:
        for client in data.client_ids:
            firsts(data.select([client]))
        assert trace.disk_bytes == 0 and trace.held_bytes < MIB
        del data, numbers
        for round in range(1, 5):
            spread(round)
            assert trace.disk_bytes > 4 * MIB and trace.held_bytes <= 4 * MIB
        trace.max_bytes = MIB
    assert column() is None
    assert trace.replay("lambda_1", "2", round=3, computation=firsts) == 2


@pytest.mark.parametrize("is_exiting", [False, True])
def test_a_large_call_keeps_its_statistics_when_its_file_goes(is_exiting):
    vector = fl.TensorType(np.float32, [2**19])
    double = fl.python_computation(lambda x: 2 * x, vector, returns=vector)
    call = fl.federated_computation(
        lambda values: fl.federated_map(double, values), fl.type_at_clients(vector)
    )
    with fl.trace(max_bytes=32 * MIB, max_disk_bytes=2**30) as trace:
        if is_exiting:  # As in an `atexit` handler, or a thread that outlives the main one.
            trace._log._store.disk.spill._writer.shutdown()
        for round in range(1, 5):
            call([np.full(2**19, round + client, np.float32) for client in range(2)])
    assert trace.disk_bytes == 16 * MIB
    assert trace.client_values("lambda_1", round=1)[1][0] == 4
    with pytest.warns(UserWarning, match="max_disk_bytes"):
        trace.max_disk_bytes = 0
    assert trace.statistics("lambda_1")["max"].tolist() == [2, 4, 4, 6, 6, 8, 8, 10]


@pytest.fixture(scope="module")
def runs(spread, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts("flat")), fl.trace() as trace:
        for second in (4.0, -1.0, 13.0):
            with contextlib.suppress(fl.ClientError):
                spread(1, second)
    return trace.runs


@settings(max_examples=12)
@given(
    kinds=st.lists(st.sampled_from([0] * 8 + [1, 2]), min_size=10, max_size=60),
    memory=st.sampled_from([2, 3, 8]),
    disk=st.sampled_from([1, 4, 100]),
)
def test_any_history_stays_within_both_caps_and_loses_nothing_silently(runs, kinds, memory, disk):
    log = RunLog(memory * MIB, max_disk_bytes=disk * MIB)
    with warnings.catch_warnings(record=True, action="always") as said:
        for kind in kinds:
            copies = map_series(runs[kind].step_values, dataclasses.replace)
            log.add(dataclasses.replace(runs[kind], step_values=copies))
            assert log.held_bytes <= memory * MIB and log.disk_bytes <= disk * MIB
    trace = fl.Trace(log)
    assert log.counts.total() == sum(len(runs[kind].events) for kind in kinds)
    assert not log.dropped_events or said
    for round in range(1, len(kinds) + 1):
        try:
            assert is_right(anns(trace, round), 1)
        except (fl.MissingValueError, ValueError):
            assert said and round < len(kinds)
    if 1 in kinds:
        assert trace.first_nonfinite().round == kinds.index(1) + 1


@pytest.mark.parametrize("cap", [1000, -1, "1GB", True, float("nan")])
def test_a_disk_cap_that_is_no_size_is_refused(cap):
    with pytest.raises((TypeError, ValueError), match="max_disk_bytes"):
        RunLog(max_disk_bytes=cap)


@pytest.fixture(scope="module")
def deep():
    """A round of a model with 40 small tensors. Client bo's first has the root of its number."""
    model = [fl.TensorType(np.float32, [500])] * 40

    @fl.python_computation(model, fl.SequenceType(np.float32), returns=model)
    def train(weights, data):
        with np.errstate(invalid="ignore"):
            return [weights[0] + np.sqrt(sum(data)), *(weight * 2 for weight in weights[1:])]

    @fl.federated_computation(
        fl.type_at_server(model), fl.type_at_clients(fl.SequenceType(np.float32))
    )
    def one_round(weights, data):
        return fl.federated_map(train, (fl.federated_broadcast(weights), data))

    return lambda number, second=4.0: one_round(
        [np.full(500, number + at, np.float32) for at in range(40)], {"ann": [1.0], "bo": [second]}
    )


def test_the_summaries_of_a_deep_model_move_to_disk_and_no_round_goes(deep, tmp_path):
    with fl.trace() as whole, fl.trace(max_bytes=MIB, max_disk_bytes=2**30) as small:
        for round in range(1, 16):
            deep(round, -1.0 if round in (3, 5) else 4.0)
            assert small.held_bytes <= MIB
    assert sum(map(footprint.of_summaries, whole.runs)) > MIB
    assert len(small.runs) == 15 and small.diff(whole) is None
    assert small.replay("train", "bo", round=2)[0][0] == 4
    assert repr(small.first_nonfinite(round=5)) == repr(whole.first_nonfinite(round=5))
    for ask in (fl.Trace.traffic, lambda trace: trace.statistics("train")):
        pd.testing.assert_frame_equal(ask(small), ask(whole))
    small.save(tmp_path / "run")
    assert fl.load_trace(tmp_path / "run").diff(whole) is None


def test_summaries_on_disk_outlast_the_tensors_and_go_only_with_the_cap(deep):
    with (
        pytest.warns(UserWarning, match="dropped the (values|events) of") as said,
        fl.trace() as whole,
        fl.trace(max_bytes=MIB, max_disk_bytes=2 * MIB) as small,
    ):
        for round in range(1, 16):
            deep(round)
            assert small.disk_bytes <= 2 * MIB
    assert not any("altogether" in str(warning.message) for warning in said)
    pd.testing.assert_frame_equal(small.statistics("train"), whole.statistics("train"))
    with pytest.raises(fl.MissingValueError, match="was dropped"):
        small.client_values("train", round=1)
    with pytest.warns(UserWarning) as said:
        small.max_disk_bytes = 0
    assert any("round 1 of one_round altogether" in str(warning.message) for warning in said)
    assert small.disk_bytes == 0 and small.traffic().attrs == whole.traffic().attrs
