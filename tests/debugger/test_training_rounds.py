"""A trace of `train` has the rounds of the training's history."""

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.tracing import training

DATA = {label: tf.data.Dataset.from_tensors(x) for label, x in (("ann", 9.0), ("bo", 2.5))}
DATASETS = fl.type_at_clients(fl.SequenceType(tf.float32))


@fl.tf_computation(tf.float32, fl.SequenceType(tf.float32))
def root_of_rest(done, dataset):
    return tf.sqrt(dataset.reduce(0.0, tf.add) - done)


@fl.federated_computation(fl.type_at_server(tf.float32), DATASETS)
def count_up(done, data):
    """Client bo has a NaN from round 4 on."""
    roots = fl.federated_map(root_of_rest, (fl.federated_broadcast(done), data))
    state = fl.federated_map(fl.tf_computation(lambda x: x + 1.0, tf.float32), done)
    return {"state": state, "metrics": fl.federated_mean(roots)}


@fl.federated_computation(fl.type_at_server(tf.float32), DATASETS)
def score(done, data):
    roots = fl.federated_map(root_of_rest, (fl.federated_broadcast(done), data))
    return {"root": fl.federated_mean(roots)}


PROCESS = fl.templates.IterativeProcess(
    fl.federated_computation(lambda: fl.federated_value(0.0, fl.SERVER)), count_up
)


def train(rounds, checkpoint=None):
    fl.learning.train(PROCESS, DATA, rounds=rounds, checkpoint=checkpoint, progress=False)


def score_after_round(state, data, after_round):
    with training.marked(score, after_round=after_round):
        score(state, data)


def rounds_in(trace):
    return [run.round for run in trace.runs if run.name == "count_up"]


def reopened(trace, folder):
    trace.save(folder / "run.fedtrace")
    return fl.load_trace(folder / "run.fedtrace")


def test_a_resumed_training_counts_on_from_its_checkpoint(tmp_path):
    train(2, tmp_path / "run.npz")
    with fl.trace() as live:
        train(5, tmp_path / "run.npz")
    for trace in (live, reopened(live, tmp_path)):
        found = trace.first_nonfinite()
        assert found.round == 4 and repr(found).startswith("NaN in round 4 of count_up, on")
        assert list(trace.client_table("root_of_rest").index) == [3, 4, 5]
        assert trace.server_value("done", round=4) == 3


def test_a_stop_at_a_nan_has_that_round_and_the_resumed_round_replaces_it(tmp_path):
    train(2, tmp_path / "run.npz")
    with fl.trace() as trace:
        with pytest.raises(fl.NonFiniteError) as stop, fl.trace(stop_at_nonfinite=True):
            train(5, tmp_path / "run.npz")
        train(5, tmp_path / "run.npz")
    assert stop.value.finding.round == 4 and rounds_in(trace) == [3, 4, 4, 5]
    assert list(trace.client_table("root_of_rest").index) == [3, 4, 5]
    assert np.isnan(trace.server_value("federated_mean", round=4))
    assert "round=4 picks the later call" in repr(trace.first_nonfinite())


def test_a_second_training_counts_on_and_also_says_its_own_round(tmp_path):
    with fl.trace() as trace:
        train(3)
        train(2, tmp_path / "run.npz")
        train(4, tmp_path / "run.npz")
    assert rounds_in(trace) == [1, 2, 3, 4, 5, 6, 7]
    assert "NaN in round 7 (round 4 of its training) of" in repr(trace.first_nonfinite())


def test_another_run_that_is_resumed_hides_no_earlier_round(tmp_path):
    train(1, tmp_path / "run.npz")
    with fl.trace() as trace:
        train(3)
        train(3, tmp_path / "run.npz")
    assert rounds_in(trace) == [1, 2, 3, 4, 5]
    assert trace.runs[-1].round_text == "round 5 (round 3 of its training)"


def test_a_lost_round_keeps_its_number(tmp_path):
    train(1, tmp_path / "run.npz")
    with fl.trace() as trace:
        with fl.faults(dropout=["ann", "bo"]):
            train(2, tmp_path / "run.npz")
        train(3, tmp_path / "run.npz")
    assert [(run.round, bool(run.error)) for run in trace.runs] == [(2, True), (3, False)]


def test_a_resumed_trace_is_compared_with_the_same_rounds_of_a_whole_one(tmp_path):
    with fl.trace() as whole:
        train(3)
    train(1, tmp_path / "run.npz")
    with fl.trace() as resumed:
        train(3, tmp_path / "run.npz")
    with pytest.warns(UserWarning, match="before one trace's checkpoint"):
        assert whole.diff(resumed) is None


def evaluations(*done):
    with fl.trace() as trace:
        for index, state in enumerate(done, 1):
            score_after_round(state, DATA, after_round=3 * index)
    return trace


def test_an_evaluation_is_named_by_the_round_before_it_and_picked_by_its_count(tmp_path):
    live = evaluations(1.0, 3.0, 2.0)
    for trace in (live, reopened(live, tmp_path)):
        assert trace.server_value("done", round=2) == 3
        found = trace.first_nonfinite()
        assert (found.round, found.after_round) == (2, 6)
        different = trace.diff(evaluations(1.0, 2.0))
        assert (different.round, different.after_round) == (2, 6)
        views = (trace.tree, trace.placements, trace.calls, trace.timeline, trace.server_view)
        shown = [found, different, trace, trace.heatmap("root_of_rest"), trace.outliers(round=2)]
        for text in map(repr, shown + [view(round=2) for view in views]):
            assert "after round 6" in text and "round 2" not in text
        table = trace.client_table("root_of_rest")
        assert (table.index.name, list(table.index)) == ("after round", [3, 6, 9])
        for table in (trace.traffic(), trace.to_dataframe()):
            assert set(table[table["round"] == 2].after_round) == {6}
    with pytest.raises(ValueError, match="score after round 6, pass round=2"):
        live.tree(round=6)
    with pytest.raises(ValueError, match="The call of score after round 6 has no client 'cy'"):
        live.client_values("root_of_rest", round=2, clients=["cy"])


def test_an_evaluation_after_a_later_round_does_not_hide_a_round():
    with fl.trace() as trace:
        train(3)
        score_after_round(1.0, DATA, after_round=3)
    assert "after round 3" in trace.tree().text and "round 1" in trace.tree(round=1).text
    assert trace.server_value("done", round=1) == 0
    assert "after round 3" in trace.tree(round=1, computation=score).text


def test_an_evaluation_by_hand_is_not_taken_for_one_of_the_training():
    with fl.trace() as trace:
        score_after_round(1.0, DATA, after_round=3)
        score(1.0, DATA)
    assert list(trace.client_table("root_of_rest").index) == ["after round 3", "round 2"]
    assert "after round 3: from" in repr(trace.heatmap("root_of_rest"))
