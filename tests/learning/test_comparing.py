"""Tests of a process of the user's, and comparisons of several."""

import numpy as np
import pytest

import fedlab as fl
from fedlab import learning
from tests.learning import linear

DATA, TEST = {f"c{n}": float(n) for n in range(6)}, {"c0": 10.0, "new": 20.0}
STATE, NUMBERS = fl.type_at_server({"weights": np.float32}), fl.type_at_clients(np.float32)
start = fl.federated_computation(lambda: fl.federated_value({"weights": 0.0}, fl.SERVER))
distance = fl.python_computation(lambda a, b: abs(a - b), np.float32, np.float32)


@fl.federated_computation(fl.type_at_server(np.float32), NUMBERS)
def score(weights, data):
    return {
        "loss": fl.federated_mean(
            fl.federated_map(distance, (fl.federated_broadcast(weights), data))
        )
    }


@fl.federated_computation(STATE, NUMBERS, fl.type_at_server(np.int32))
def average(state, data, round):
    metrics = {"loss": score(state.weights, data)["loss"], "number": round}
    return {"state": fl.federated_zip({"weights": fl.federated_mean(data)}), "metrics": metrics}


def make_process():
    return fl.templates.IterativeProcess(start, average)


def run(process, **options):
    return learning.train(process, DATA, rounds=2, test_data=TEST, progress=False, **options)


def test_a_process_of_ones_own_is_tested():
    process = make_process()
    of_the_state = fl.federated_computation(lambda s, d: score(s.weights, d), STATE, NUMBERS)
    for evaluate in (score, of_the_state, lambda state, data: score(state["weights"], data)):
        assert run(process, evaluate=evaluate).history.test_loss.tolist() == [12.5, 12.5]
    with pytest.warns(UserWarning, match="new state is thrown away"):
        training = run(process)
    assert training.history.test_loss.tolist() == [12.5, 12.5] and training.state["weights"] == 2.5
    process.evaluate = score
    with fl.trace() as trace:
        history = run(process, test_every=2).history
    assert history.number.tolist() == [1, 2] and history.test_loss.isna().tolist() == [True, False]
    assert [call.after_round for call in trace.runs if call.name == "score"] == [2]
    with pytest.raises(TypeError, match="no effect without `test_data`"):
        learning.train(process, DATA, rounds=1, evaluate=score)


def test_compare_gives_a_process_its_client_state_and_its_evaluation():
    @fl.federated_computation(STATE, NUMBERS, NUMBERS)
    def keeping(state, data, client_states):
        return {"state": state, "client_states": fl.federated_map(distance, (data, client_states))}

    keeper = fl.templates.IterativeProcess(start, keeping)
    three = {"a": keeper, "b": keeper, "plain": make_process()}

    def compare(**options):
        return learning.compare(three, DATA, rounds=1, seeds=1, progress=False, **options)

    for given, wanted in ((1.0, [4, 4]), ({"a": 1.0, "b": 3.0}, [4, 2])):
        compared = compare(client_state=given, test_data=TEST, evaluate=score)
        assert [compared.trainings[name][0].client_states["c5"] for name in "ab"] == wanted
        assert compared.table.test_loss.tolist() == [15, 15, 12.5]
    each = dict.fromkeys(three, score) | {"b": lambda state, data: {"loss": 7.0}}
    table = compare(client_state=0.0, test_data=TEST, evaluate=each).table
    assert table.test_loss.tolist() == [15, 7, 12.5]
    with pytest.raises(TypeError, match=r"(?s)needs three things.*the run of 'b'"):
        compare(client_state={"a": 1.0})


def test_client_states_that_are_one_value_for_all_are_refused():
    @fl.federated_computation(STATE, NUMBERS, NUMBERS)
    def sharing(state, data, client_states):
        return {"state": state, "client_states": fl.federated_broadcast(state)}

    process = fl.templates.IterativeProcess(start, sharing)
    with pytest.raises(TypeError, match="'client_states' must have a value for each client"):
        learning.train(process, DATA, rounds=1, client_state=0.0)


def test_a_metric_cannot_take_a_column_of_the_comparison():
    @fl.federated_computation(STATE, NUMBERS)
    def counting(state, data):
        return {"state": state, "metrics": {"bytes": fl.federated_sum(data)}}

    process = fl.templates.IterativeProcess(start, counting)
    with pytest.raises(ValueError, match="its own column 'bytes'"):
        learning.compare({"a": process}, DATA, rounds=1, progress=False)


@pytest.fixture(scope="module")
def algorithms(plain, top_k):
    return {"FedAvg": plain, "<$top$>": top_k}


TEST_DATA = {label: linear.DATA[label] for label in "ab"}
OPTIONS = {"rounds": 4, "clients_per_round": 3, "test_data": TEST_DATA, "test_every": 2}


@pytest.fixture(scope="module")
def compared(algorithms):
    return learning.compare(algorithms, linear.DATA, seeds=[4, 7], progress=False, **OPTIONS)


def test_it_gives_what_train_and_a_trace_give(algorithms, compared):
    for name, algorithm in algorithms.items():
        with fl.trace() as trace:
            alone = [linear.train(algorithm, seed=seed, **OPTIONS) for seed in (4, 7)]
        losses, row = [one.history.test_loss[4] for one in alone], compared.table.loc[name]
        assert (row.test_loss, row.test_loss_std) == pytest.approx(
            (np.mean(losses), np.std(losses, ddof=1))
        )
        traffic = trace.traffic().query("computation == 'fed_avg'")
        assert (row.bytes_up, row.bytes_down) == (
            traffic.bytes_up.sum() / 2,
            traffic.bytes_down.sum() / 2,
        )
        assert compared.trainings[name][7].cohorts == compared.trainings["FedAvg"][7].cohorts
        assert compared.trainings[name][7].cohorts == alone[1].cohorts != alone[0].cohorts


def test_the_plot_has_the_mean_and_the_spread(compared):
    own = compared.history.query("algorithm == 'FedAvg'").dropna().groupby("round")
    for x, places in (("round", [2, 4]), ("bytes", own.bytes.mean().tolist())):
        (axes,) = compared.plot(x=x).axes
        assert axes.lines[0].get_xdata().tolist() == places
        np.testing.assert_allclose(axes.lines[0].get_ydata(), own.test_loss.mean())
        low, high = axes.get_xlim()
        assert sum(low <= tick <= high for tick in axes.get_xticks()) >= 2
        band = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert set(band) == {*own.test_loss.min(), *own.test_loss.max()}
    assert "&lt;$top$&gt;" in compared._repr_html_() and "2 seeds" in repr(compared)
    with pytest.raises(ValueError, match="one of loss, test_loss; got 'acc'"):
        compared.plot("acc")


def test_all_meet_the_same_faults_and_a_nan_is_not_averaged_away():
    both = {"one": make_process(), "other": make_process()}
    with fl.faults(dropout=0.6):
        compared = learning.compare(
            both, DATA, rounds=5, seeds=2, clients_per_round=2, progress=False
        )
    one, other = (
        runs.drop(columns="algorithm").reset_index(drop=True)
        for _, runs in compared.history.groupby("algorithm")
    )
    assert one.equals(other) and one.loss.isna().any() and one.bytes.notna().all()

    data = DATA | {"c0": np.nan}
    compared = learning.compare(both, data, rounds=1, seeds=6, clients_per_round=3, progress=False)
    assert compared.history.loss.notna().any() and compared.table.loss.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": [make_process()]}, "must be a dict"),
        ({"algorithms": {"a": make_process(), "b": learning.fed_avg}}, "must be an algorithm"),
        ({"seeds": 0}, "`seeds` must be at least 1"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"client_state": 0}, "`next` takes client_states"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learning.compare(
            **{"algorithms": {"a": make_process()}, "data": DATA, "rounds": 1} | options
        )
