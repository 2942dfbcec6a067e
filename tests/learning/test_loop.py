"""The round loop and its checkpoints, on processes small enough to follow by hand."""

import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import learning
from fedlab.learning.training import curves

TEN = {f"c{n}": float(n) for n in range(10)}
COHORTS = [("a", "b"), ("b", "c"), ("b", "a")]
LISTED = {"rounds": None, "clients_per_round": None}
SEED = (tf.int64, [2])
TAKEN = fl.type_at_server(tf.float32), fl.type_at_clients(tf.float32)


@fl.federated_computation
def zero():
    return fl.federated_value(0.0, fl.SERVER)


@fl.tf_computation(SEED)
def noise(seed):
    return tf.random.stateless_normal([], seed)


@fl.federated_computation(*TAKEN, fl.type_at_clients(SEED))
def noisy(state, data, client_seeds):
    return state + fl.federated_mean(data + fl.federated_map(noise, client_seeds))


@fl.federated_computation(*TAKEN, fl.type_at_clients({"turns": tf.int32}))
def counting(state, data, client_states):
    count = fl.tf_computation(lambda own: {"turns": own["turns"] + 1})
    total = fl.federated_sum(data)
    return {
        "state": state + total,
        "client_states": fl.federated_map(count, client_states),
        "metrics": {"sum": total, "most": {"data": fl.federated_max(data)}},
    }


def run_noisy(data=TEN, **options):
    options = {"rounds": 4, "clients_per_round": 3, "progress": False} | options
    return learning.train(fl.templates.IterativeProcess(zero, noisy), data, **options)


def run_counting(**options):
    options = {"cohorts": COHORTS, "client_state": {"turns": 0}, "progress": False} | options
    process = fl.templates.IterativeProcess(zero, counting)
    return learning.train(process, {"a": 1.0, "b": 2.0, "c": 4.0}, **options)


def turns(training):
    return {label: state["turns"] for label, state in training.client_states.items()}


def test_one_seed_decides_the_sample_and_the_noise():
    def draws(seed):
        with fl.trace() as trace:
            run_noisy(seed=seed)
        return [trace.client_values("noise", round=n) for n in (1, 2, 3, 4)]

    first = draws(1)
    assert first == draws(1) != draws(2)
    assert len({value for round in first for value in round.values()}) == 12
    assert len({tuple(round) for round in first}) > 1


def test_clients_count_their_own_rounds():
    with fl.trace() as trace:
        training = run_counting()
    assert turns(training) == {"a": 2, "b": 3, "c": 1}
    assert list(trace.client_values("data", round=2)) == ["b", "c"]
    assert training.history.to_dict("list") == {"sum": [3, 6, 3], "most.data": [2, 4, 2]}


def test_a_client_that_drops_out_keeps_its_state():
    with fl.faults(dropout=["b", "c"]):
        assert turns(run_counting()) == {"a": 2}
    with fl.faults(dropout=["b"], min_clients="all"), pytest.raises(fl.ClientError, match="'b'"):
        run_counting()


def test_client_states_resume(tmp_path):
    run_counting(rounds=2, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="other clients in round 2"):
        run_counting(cohorts=COHORTS[:1] * 3, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="saved with client_state"):
        run_counting(client_state={"turns": 5}, checkpoint=tmp_path / "run")
    resumed = run_counting(checkpoint=tmp_path / "run")
    assert (turns(resumed), resumed.state) == ({"a": 2, "b": 3, "c": 1}, 12)


@pytest.fixture
def saved(tmp_path):
    run_noisy(rounds=2, checkpoint=tmp_path / "run.npz")
    return tmp_path / "run.npz"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "saved with seed 0, and this run has 1"),
        ({"clients_per_round": 2}, "clients_per_round 3"),
        ({"data": TEN | {"new": 1.0}}, "clients 10"),
        ({"rounds": 1}, "at round 2"),
        ({"data": dict.fromkeys(TEN, 0.5)}, r"the data of 'c\d' has changed"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(saved, change, message):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match=message):
        run_noisy(checkpoint=saved, **change)
    assert saved.read_bytes() == before


def test_a_changed_learning_rate_is_named(network, data, tmp_path, monkeypatch):
    options = {"rounds": 1, "checkpoint": tmp_path / "run", "progress": False}
    learning.train(network, data, **options)
    monkeypatch.setitem(network._settings["server_optimizer"], "learning_rate", 0.5)
    with pytest.raises(ValueError, match=r"server_optimizer learning_rate 1\.0, and this run"):
        learning.train(network, data, **options)


def test_an_option_that_a_new_keras_adds_is_no_change(network, data, tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "run", "progress": False}
    learning.train(network, data, rounds=1, **options)
    monkeypatch.setitem(network._settings["server_optimizer"], "novelty", None)
    with fl.trace() as trace:
        assert len(learning.train(network, data, rounds=2, **options).history) == 2
    assert len(trace.runs) == 1


@pytest.mark.parametrize("blocks", [[[2, 6]], [[2], [2], [6]]], ids=["one block", "three"])
def test_a_resumed_run_meets_the_same_faults(tmp_path, blocks):
    with fl.faults(dropout=0.5):
        unbroken = run_noisy(rounds=6)
    for block in blocks:
        with fl.faults(dropout=0.5):
            for rounds in block:
                resumed = run_noisy(rounds=rounds, checkpoint=tmp_path / "run")
    assert resumed.state == unbroken.state != run_noisy(rounds=6).state


def test_damaged_foreign_and_newer_files_are_refused(saved):
    whole, archive = saved.read_bytes(), np.load(saved)
    state, header = archive["state/0"].tobytes(), json.loads(archive["header.json"])
    archive.close()
    for content in (b"", b"notes", whole[: len(whole) // 2], whole.replace(state, bytes(4))):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is no fedlab checkpoint"):
            run_noisy(checkpoint=saved)
    for version, message in ((2, "version 2"), (1, "allow_pickle")):
        with zipfile.ZipFile(saved, "w") as rewritten:
            rewritten.writestr("header.json", json.dumps(header | {"version": version}))
            with rewritten.open("state/0.npy", "w") as member:
                np.save(member, np.array(None))
        with pytest.raises(ValueError, match=message):
            run_noisy(checkpoint=saved)


def test_an_interrupted_save_leaves_the_last_checkpoint(saved, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(np.lib.format, "write_array", interrupt)
        run_noisy(checkpoint=saved)
    assert os.listdir(saved.parent) == [saved.name]
    assert run_noisy(checkpoint=saved).state == run_noisy().state


def test_the_bar_and_the_live_plot_show_the_metrics(capsys, monkeypatch):
    shown = []
    monkeypatch.setattr(curves, "get_ipython", object)
    monkeypatch.setattr(curves.display, "display", lambda image, **_: shown.append(image))
    training = run_counting(progress=True, plot=True)
    last_line = capsys.readouterr().out.split("\r")[-1]
    assert "3/3" in last_line and "sum=3" in last_line
    assert shown[0].data.startswith(b"\x89PNG") and shown[0].data != shown[-1].data
    assert list(training.plot().axes[0].lines[0].get_ydata()) == [3, 6, 3]


def test_the_plot_marks_a_nan_but_not_a_round_that_was_lost_or_not_tested():
    tested = {"loss": 1.0, "examples": 2, "test_loss": 1.0, "test_examples": 2}
    rows = [{"loss": 2.0, "examples": 2}, {}, tested, tested | {"test_loss": np.nan}]
    history = pd.DataFrame(rows, index=[1, 2, 3, 4])
    for rounds, marks in ((3, []), (4, ["NaN or inf in round 4"])):
        lines = curves.figure(history[:rounds], 4).axes[0].lines
        assert [line.get_label() for line in lines] == ["training", "test", *marks]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounds": None}, "`rounds` must be a whole number"),
        ({"clients_per_round": 0.1}, "`clients_per_round` must be a whole number"),
        ({"clients_per_round": 11}, "number of clients, 10; got 11"),
        ({"cohorts": [["c1"]]}, "not both"),
        ({"cohorts": [["zoe"]], "clients_per_round": None}, "'zoe'"),
        ({"cohorts": ["c1"], "clients_per_round": None}, "a list of different labels"),
        ({"client_state": 0}, "`next` takes client_states"),
        ({"test_data": TEN}, "no evaluate"),
        ({"stop_when": 0.9}, "`stop_when` must be a function"),
        ({"data": TEN | {"c9": "nine"}, "cohorts": [["c1"], ["c9"]], **LISTED}, "was round 2"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_noisy(**options)
