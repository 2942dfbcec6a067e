"""Checkpoints, aggregators and the trace's questions, with a PyTorch model."""

import numpy as np
import pytest
import torch
from torch import nn

import fedlab as fl
from tests.learning.pytorch import by_hand
from tests.learning.pytorch.by_hand import CROSS_ENTROPY, assert_close, loaders, network, sgd, train

USUAL = {"loss": CROSS_ENTROPY, "client_optimizer": sgd}


@pytest.fixture(scope="module")
def run():
    data = loaders()
    fed_avg = fl.learning.fed_avg(network(), data, metrics=["accuracy"], **USUAL)
    with fl.trace() as trace:
        training = train(fed_avg, data, test_data=data)
    return fed_avg, training, trace


def test_metrics_and_layers_have_the_models_words(run):
    _, training, trace = run
    table = trace.metrics().set_index(["round", "client"])
    assert table.examples[2].to_dict() == by_hand.SIZES
    for name in ("loss", "accuracy", "test_loss", "test_accuracy"):
        pooled = np.average(table[name][2], weights=table.examples[2])
        assert pooled == pytest.approx(training.history[name][2], 1e-5)

    alone, losses = by_hand.fed_avg(network(), {"bo": loaders()["bo"]}, 1)
    change = trace.client_values("train_client", field="update.last.bias", round=1)["bo"]
    np.testing.assert_allclose(change, alone["last.bias"] - network().last.bias.detach(), 0, 1e-6)
    assert table.loss[1, "bo"] == pytest.approx(losses[0], 1e-5)

    summary = trace.runs[0].summary
    trained = ["first.weight", "norm.weight", "norm.bias", "last.bias"]
    assert [layer.name for layer in summary.layers] == [
        *trained,
        "norm.running_mean",
        "norm.running_var",
    ]
    assert list(summary.frozen) == ["first.bias"]


def test_batches_are_those_of_a_loop(run):
    table, model = run[2].batches(client="ann", round=1), network()
    optimizer, wanted = sgd(model.parameters()), []
    for x, y in loaders()["ann"]:
        optimizer.zero_grad()
        (loss := CROSS_ENTROPY(model(x), y)).backward()
        wanted.append((loss.item(), nn.utils.clip_grad_norm_(model.parameters(), np.inf).item()))
        optimizer.step()
    np.testing.assert_allclose(table[["loss", "gradient_norm"]], wanted, 1e-5)


def test_what_if_is_the_round_without_that_client(run):
    data = loaders()
    state = run[2].what_if(round=1, without=["bo"])
    influence = run[2].influence(round=1, test_data=data)
    assert len(influence) == 3 and np.isfinite(influence).all(axis=None)
    del data["bo"]
    assert_close(state.weights, by_hand.fed_avg(network(), data, 1)[0])
    network().load_state_dict(state.weights)


def test_a_nan_is_followed_to_its_row_and_layer():
    arrays = by_hand.rows()
    arrays["cy"][0][7, 2] = np.nan
    data = loaders(arrays, shuffle=True)
    with fl.trace() as trace, pytest.warns(UserWarning, match="nan in round 1"):
        train(fl.learning.fed_avg(network(), data, **USUAL), data)
    finding = trace.diagnose()[0]
    assert (finding.kind, finding.round, list(finding.clients)) == ("nonfinite", 1, ["cy"])
    text = str(trace.batches(client="cy", round=1))
    assert "the layer 'first'" in text and "row 7 of this client, column 2" in text


def test_an_error_names_the_client_and_the_users_line():
    def picky(output, y):
        assert len(y) != 1, "only one"
        return CROSS_ENTROPY(output, y)

    data = loaders(by_hand.rows() | {"di": [part[:5] for part in by_hand.rows()["bo"]]})
    with pytest.raises(fl.ClientError, match=r"(?s)'di'.*only one") as caught:
        train(fl.learning.fed_avg(nn.Linear(3, 3), data, loss=picky), data)
    assert "assert len(y) != 1" in str(caught.value)


def test_a_checkpoint_resumes_on_the_same_bits_and_refuses_another_run(tmp_path):
    def run(rounds, model=None, data=None, checkpoint=tmp_path / "run.npz", **changes):
        data, options = data or loaders(shuffle=True), USUAL | {"server_optimizer": "adam"}
        fed_avg = fl.learning.fed_avg(model or network(0.5), data, **options | changes)
        return train(fed_avg, data, rounds, checkpoint=checkpoint).state

    run(2)
    resumed, whole = run(4), run(4, checkpoint=None)
    assert_close(resumed.weights, whole.weights, 0)
    network().load_state_dict(run(4).weights)

    other = by_hand.rows()
    other["bo"][0][3] += 1
    for reason, change in {
        "client_optimizer lr 0.1": {"client_optimizer": "sgd"},
        "layer drop": {"model": network(0.25)},
        "label_smoothing": {"loss": nn.CrossEntropyLoss(label_smoothing=0.1)},
        "data of 'bo' has changed": {"data": loaders(other, shuffle=True)},
    }.items():
        with pytest.raises(ValueError, match=reason):
            run(5, **change)


@pytest.mark.parametrize(
    "aggregator",
    [fl.learning.QuantizedMean(16), fl.learning.SimulatedSecureMean(bound=2.0)],
    ids=lambda aggregator: type(aggregator).__name__,
)
def test_a_count_of_batches_passes_no_aggregator(aggregator):
    """The count of ann's is 4, which is out of the secure mean's bound."""
    model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3, affine=False))
    nn.init.eye_(model[0].weight)
    data = loaders()
    training = train(fl.learning.fed_avg(model, data, aggregator=aggregator, **USUAL), data, 1)
    assert_close(training.state.weights, by_hand.fed_avg(model, data, 1)[0], 1e-4)


def test_noise_reaches_no_constant_and_keeps_weights_tied():
    model, data = network(), loaders()

    def run():
        private = fl.learning.PrivateMean(clip_norm=1.0, noise_multiplier=3.0)
        return train(fl.learning.fed_avg(model, data, aggregator=private, **USUAL), data, 1)

    weights = run().state.weights
    same = [name for name, old in model.state_dict().items() if np.array_equal(old, weights[name])]
    assert same == ["shift", "first.bias", "norm.num_batches_tracked"]
    assert np.array_equal(weights["first.weight"], weights["last.weight"])
    assert (weights["norm.running_var"] >= 0).all()
    assert_close(run().state.weights, weights, 0)


def test_a_teacher_gets_no_gradient():
    teacher, data = nn.Linear(3, 3), loaders()

    def loss(output, y):
        return (output - teacher(torch.eye(3)[y])).square().mean()

    weights = train(fl.learning.fed_avg(network(), data, loss=loss, client_optimizer=sgd), data)
    assert teacher.weight.grad is None
    assert_close(weights.state.weights, by_hand.fed_avg(network(), data, 2, loss=loss)[0])


def test_six_clients_share_a_leaf_and_each_keeps_its_update(monkeypatch):
    data = {f"{name}{copy}": own for copy in (1, 2) for name, own in loaders().items()}
    fed_avg = fl.learning.fed_avg(network(), data, **USUAL)
    found = []
    for setting in ("0", "bare_leaves"):
        monkeypatch.setenv("FEDLAB_NO_FAST_PATHS", setting)
        with fl.contexts.local(), fl.trace() as trace:
            train(fed_avg, data, rounds=1)
        most = max(len(e.clients) for e in trace.runs[0].events if e.op == "create_call")
        found.append((most, trace.metrics().update_norm.tolist()))
    (together, norms), (alone, expected) = found
    assert (together, alone) == (len(data), 1)
    assert norms == pytest.approx(expected)
