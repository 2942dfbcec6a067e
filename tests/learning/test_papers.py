"""Each algorithm that is made of the public parts agrees with its paper, written out in NumPy."""

import numpy as np
import pytest
import scipy.stats

import fedlab as fl
from fedlab import learning
from fedlab.fastpaths.compiled_training import variants
from tests.learning import linear
from tests.learning.linear import BATCH, RATE, ROWS, SIZE, assert_close, vector


def decay(round):
    return {"learning_rate": RATE if round < 3 else RATE / round}


@pytest.fixture(scope="module")
def scaffold():
    return linear.make(learning.scaffold, client_settings=decay)


def test_scaffold_is_algorithm_1_with_option_2(scaffold):
    training = linear.train(scaffold, rounds=5)
    x, c, own = np.zeros(SIZE), np.zeros(SIZE), {}
    for round, cohort in enumerate(training.cohorts, 1):
        rate, dys, dcs = decay(round)["learning_rate"], [], []
        for label in cohort:
            c_i, steps = own.get(label, 0), len(ROWS[label][1]) / BATCH
            y = linear.descend(x, label, rate, c - c_i)
            own[label] = c_i - c + (x - y) / (steps * rate)
            dys.append(y - x)
            dcs.append(own[label] - c_i)
        x, c = x + np.mean(dys, 0), c + len(cohort) / len(ROWS) * np.mean(dcs, 0)
    assert_close(vector(training.state.weights), x)
    assert_close(training.state.parts["server_update"], c)
    assert training.client_states.keys() == own.keys()
    for label, state in training.client_states.items():
        assert_close(state["client_update"], own[label])


def test_states_and_a_decaying_rate_are_traced_and_compiled_once(scaffold, monkeypatch):
    linear.train(scaffold, rounds=1)
    monkeypatch.setattr(variants, "_build", lambda *_: pytest.fail("It compiled again."))
    with fl.trace() as trace:
        training = linear.train(scaffold, seed=1)
    steps = [step for run in trace.runs for step in run.steps if step.name == "train_client"]
    assert [step.paths for step in steps] == [("compiled by XLA",)] * 4
    assert trace.server_value("client_settings", round=4) == {"learning_rate": np.float32(RATE / 4)}
    server = trace.server_value("server_update", round=4)["state"]
    np.testing.assert_equal(server, training.state.parts["server_update"])
    for label, sent in trace.client_values("train_client", round=4).items():
        np.testing.assert_equal(sent["state"], training.client_states[label]["client_update"])
    assert {run.name for run in trace.runs} == {"scaffold"}


def test_top_k_is_sgd_with_memory(top_k):
    with fl.trace() as trace:
        training = linear.train(top_k)
    x, memory = np.zeros(SIZE), {}
    for cohort in training.cohorts:
        sent = {}
        for label in cohort:
            owed = memory.get(label, 0) + linear.descend(x, label) - x
            sent[label] = np.where(abs(owed) >= np.sort(abs(owed))[-2], owed, 0)
            memory[label] = owed - sent[label]
        x = x + linear.by_examples(sent)
    assert_close(vector(training.state.weights), x)
    for label, state in training.client_states.items():
        assert_close(state["top_k"], memory[label])
    values_and_positions, size, examples, totals = 2 * (4 + 1), 4, 8, 8 + 4
    assert set(trace.traffic().bytes_up) == {values_and_positions + size + examples + totals}


@pytest.mark.parametrize("name", ["scaffold", "top_k"])
def test_a_resumed_run_ends_on_the_same_bits(name, request, tmp_path):
    algorithm = request.getfixturevalue(name)
    linear.train(algorithm, rounds=2, checkpoint=tmp_path / "run")
    resumed, unbroken = (
        linear.train(algorithm, checkpoint=tmp_path / "run"),
        linear.train(algorithm),
    )
    np.testing.assert_equal(resumed.state, unbroken.state)
    np.testing.assert_equal(resumed.client_states, unbroken.client_states)


def aggregate(aggregator, updates, examples=None):
    seed, update = (np.int64, [2]), [(np.float32, [2, 3]), (np.float32, [updates.shape[1] - 6])]
    call = fl.federated_computation(
        lambda u, n, c, s: aggregator(u, n, c, s),
        *map(fl.type_at_clients, (update, np.int64, seed)),
        fl.type_at_server(seed),
    )
    parts = [[row[:6].reshape(2, 3), row[6:]] for row in updates.astype(np.float32)]
    seeds = [[0, at] for at in range(len(parts))]
    return vector(call(parts, examples or [1] * len(parts), seeds, [0, 0]))


def krum(updates, f, m):
    def score(i):
        others = sorted(np.sum((updates[i] - v) ** 2) for j, v in enumerate(updates) if j != i)
        return sum(others[: len(updates) - f - 2])

    return np.mean([updates[i] for i in sorted(range(len(updates)), key=score)[:m]], 0)


@pytest.mark.parametrize("seed", range(6))
def test_krum_and_the_trimmed_mean(seed):
    generator = np.random.default_rng(seed)
    n = 5 + 2 * seed
    updates = generator.normal(size=(n, 8)) * generator.lognormal(size=(n, 1))
    f, m = generator.integers(0, (n - 3) // 2, endpoint=True), 1 + seed % 3
    with fl.contexts.local(max_fanout=3):
        assert_close(aggregate(learning.Krum(f, m), updates), krum(updates, f, m))
        trimmed = scipy.stats.trim_mean(updates, 0.25)
        assert_close(aggregate(learning.TrimmedMean(0.25), updates), trimmed)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, 1e38])
@pytest.mark.parametrize("aggregator", [learning.Krum(2), learning.TrimmedMean(2)], ids=repr)
def test_they_withstand_any_number_and_ignore_an_empty_client(aggregator, poison):
    updates = np.random.default_rng(0).uniform(1, 2, (8, 8))
    updates[:2], updates[7] = poison, 0
    result = aggregate(aggregator, updates, [9, 9, 1, 1, 1, 1, 1, 0])
    assert (result >= 1).all() and (result <= 2).all()


def test_too_few_clients_are_explained():
    with pytest.raises(fl.ComputationError, match="at least 5 clients in a round, got 4"):
        aggregate(learning.Krum(1), np.ones((4, 8)))
    with pytest.raises(fl.ComputationError, match="more than 4 clients in a round, got 4"):
        aggregate(learning.TrimmedMean(2), np.ones((4, 8)))
    with pytest.warns(UserWarning, match="leaves out nothing of 4 clients"):
        aggregate(learning.TrimmedMean(0.1), np.ones((4, 8)))


UPDATES = np.random.default_rng(0).normal(size=(3, 1200)) * [[1], [0.01], [10]]
CLIPPED = UPDATES / np.maximum(np.linalg.norm(UPDATES, axis=1, keepdims=True) / 2, 1)


@pytest.mark.parametrize("bits", [1, 3, 8, 16])
def test_clip_then_quantize_then_mean(bits):
    chain = learning.chain(learning.Clip(2), learning.Quantize(bits), learning.WeightedMean())
    with fl.contexts.local(max_fanout=2), fl.trace() as trace:
        error = aggregate(chain, UPDATES, [1, 2, 3]) - np.average(CLIPPED, 0, [1, 2, 3])
    step = np.ptp(CLIPPED) / (2**bits - 1)
    assert 0 < abs(error).max() < step and abs(error.mean()) < step / 30
    codes, ranges, size, examples = 1200 * bits // 8, 3 * 8, 4, 8
    assert set(trace.traffic().bytes_up) == {codes + ranges + size + examples}
    assert_close(trace.client_values("clip")[2]["update"], CLIPPED[2])


def test_any_aggregator_can_end_a_chain():
    clip, quantize = learning.Clip(2), learning.Quantize(16)
    with fl.trace() as trace:
        median = aggregate(
            learning.chain(learning.chain(clip, quantize), learning.Median()), UPDATES
        )
    assert_close(median, np.median(CLIPPED, 0))
    assert trace.traffic().bytes_up.max() < 2 * 1200 + 50

    def unweighted(updates, examples, client_seeds, server_seed):
        return fl.federated_mean(updates)

    with pytest.warns(UserWarning, match="no bytes are saved"):
        mean = aggregate(learning.chain(clip, quantize, unweighted), UPDATES, [1, 2, 3])
    assert_close(mean, CLIPPED.mean(0))


def test_a_code_may_have_any_length_and_a_nan_arrives():
    class Threshold(learning.Aggregator):
        def encode(self, update):
            (at,) = np.nonzero(~(abs(update) > 1))
            return {"update": update[at], "at": at}

        def decode(self, update, at, size):
            return np.bincount(at, update, size)

    chain = learning.chain(Threshold(), learning.Quantize(16))
    assert_close(aggregate(chain, UPDATES), np.where(abs(UPDATES) > 1, 0, UPDATES).mean(0))
    assert np.isnan(aggregate(chain, UPDATES * [[1], [np.nan], [1]])).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: learning.TopK(0), "`k` must be at least 1, got 0"),
        (lambda: learning.TopK(2.5), "a share above 0 and at most 1"),
        (lambda: learning.Krum(-1), "`f` must be at least 0"),
        (lambda: learning.TrimmedMean(0.5), "`trim` must be"),
        (lambda: learning.Quantize(0), "from 1 to 16"),
        (lambda: learning.Clip(0), "`norm` must be"),
        (lambda: learning.chain(), "at least one"),
        (lambda: learning.chain(learning.Krum(), learning.Clip(1)), "must come last"),
        (lambda: learning.chain(learning.Median(), learning.Clip(1)), "must come last"),
        (lambda: learning.chain(learning.Clip), "must be an aggregator"),
        (lambda: aggregate(learning.TopK(1), UPDATES), "needs `state`"),
        (
            lambda: aggregate(learning.chain(learning.Quantize(), learning.Clip(1)), UPDATES),
            "codes",
        ),
    ],
)
def test_mistakes_are_explained(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
