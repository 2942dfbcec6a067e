"""A student's own client update, aggregator and server update."""

import dataclasses
import re

import keras
import numpy as np
import pytest

import fedlab as fl
from fedlab import learning
from tests.learning import linear
from tests.learning.linear import BATCH, DATA, RATE, ROWS, SIZE, assert_close, vector


def test_plain_fed_avg_has_no_step_and_no_argument_for_parts(plain):
    with fl.trace() as trace:
        training = linear.train(plain, rounds=1)
    assert type(training.state) is learning.ServerState and not training.client_states
    taken = fl.structure.name_list(plain.next.type_signature.parameter)
    assert taken == ["state", "data", "client_seeds", "server_seed"]
    steps = [step.name for step in trace.runs[0].steps if step.kind == "map"]
    assert steps == ["train_client", "update_server", "finish_metrics"]


def test_a_client_update_that_just_trains_is_fed_avg(data):
    """With BatchNorm, dropout, shuffles, an empty client and two epochs."""
    hidden = [keras.layers.BatchNormalization(center=False), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input([3]), *hidden, keras.layers.Dense(1, use_bias=False)])

    def trained(**options):
        made = learning.fed_avg(model, data, loss="mse", epochs=2, batch_size=8, **options)
        return learning.train(made, data, cohorts=[["bo", "cy", "di"]], progress=False)

    own, usual = trained(client_update=lambda model: model.train(lambda g, w: g)), trained()
    assert_close(vector(own.state.weights), vector(usual.state.weights))
    assert_close(own.history.to_numpy(), usual.history.to_numpy())


class OwnBias:
    """Each client keeps its bias to itself, and starts from another."""

    def init(self, client):
        return {"bias": float(ord(client) - ord("a")), "turns": 0}

    def personalize(self, weights, state, layers):
        is_own = np.zeros(SIZE, np.float32)
        is_own[layers["line/dense/bias"]] = 1
        return (1 - is_own) * weights + is_own * state["bias"]

    def update(self, model, state, layers, round, boost):
        change = model.train(start=self.personalize(model.weights, state, layers))
        sent = {"update": boost * change / round, "loss": model.loss(), "steps": model.steps}
        return sent, {"bias": state["bias"] + change[-1], "turns": state["turns"] + 1}


@dataclasses.dataclass
class FairMean(learning.Aggregator):
    """Weighs by the loss, and clips to a norm that follows the share of clipped clients."""

    first_norm: float = 0.3

    def init(self):
        return self.first_norm

    def encode(self, update, server_state):
        length = np.linalg.norm(update)
        return {
            "update": update / max(1, length / server_state),
            "clipped": int(length > server_state),
        }

    def combine(self, updates, loss):
        return np.average(updates, 0, loss)

    def update(self, update, state, clipped):
        return update, state * 1.5 ** (clipped - 1)


def decayed(update, weights, steps, round, population):
    return update * steps / population - 0.1 * weights / round


def make_all_three(norm=0.3):
    return linear.make(
        client_update=OwnBias(),
        aggregator=FairMean(norm),
        server_update=decayed,
        client_settings=lambda round: {"boost": 2 if round == 2 else 1},
    )


@pytest.fixture(scope="module")
def all_three():
    return make_all_three()


def test_all_three_parts_get_what_they_name(all_three):
    training = linear.train(all_three, rounds=3)
    x, norm, biases = np.zeros(SIZE), 0.3, {label: at for at, label in enumerate(ROWS)}
    for round, cohort in enumerate(training.cohorts, 1):
        updates, steps = [], sum(len(ROWS[label][1]) / BATCH for label in cohort)
        for label in cohort:
            start = np.append(x[:-1], biases[label])
            change = linear.descend(start, label) - start
            biases[label] += change[-1]
            updates.append(change * (2 if round == 2 else 1) / round)
        lengths = np.linalg.norm(updates, axis=1, keepdims=True)
        losses = [linear.loss(x, *ROWS[label]) for label in cohort]
        mean = np.average(updates / np.maximum(1, lengths / norm), 0, losses)
        x = x + mean * steps / len(ROWS) - 0.1 * x / round
        norm *= 1.5 ** ((lengths > norm).sum() - 1)
    assert_close(vector(training.state.weights), x)
    assert_close(training.state.parts["fair_mean"], norm)

    shared = all_three.evaluate_clients(training.state.weights, DATA)
    own = all_three.evaluate_clients(training.state.weights, DATA, training.client_states)
    for label, rows in ROWS.items():
        bias = biases[label] if label in training.client_states else x[-1]
        assert_close(shared.loss[label], linear.loss(x, *rows))
        assert_close(own.loss[label], linear.loss(np.append(x[:-1], bias), *rows))


def test_a_round_by_hand_and_a_client_that_drops_out(all_three):
    data = {label: DATA[label] for label in "ab"}
    seeds, first = dict.fromkeys(data, (0, 0)), {c: all_three.initialize_client(c) for c in data}
    by_hand = all_three.next(all_three.initialize(), data, seeds, [0, 0], first, 1, len(DATA))
    with fl.faults(dropout=["c"]):
        training = learning.train(all_three, DATA, cohorts=[["a", "b", "c"]], progress=False)
    np.testing.assert_equal(by_hand["state"], training.state)
    np.testing.assert_equal(by_hand["client_states"], training.client_states)


def test_a_checkpoint_knows_the_settings_of_a_part(all_three, tmp_path):
    linear.train(all_three, rounds=1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match=r"aggregator first_norm 0\.3, and this run has 0\.5"):
        linear.train(make_all_three(0.5), checkpoint=tmp_path / "run")


class Remembering(learning.Aggregator):
    def __init__(self, memory, rate=1.0):
        self.memory, self.rate = memory, rate

    def update(self, update):
        self.memory += [update] if isinstance(self.memory, list) else self.memory + 1
        return self.rate * update


@pytest.mark.filterwarnings("ignore:Remembering")
def test_a_checkpoint_knows_the_numbers_of_a_plain_class(tmp_path):
    linear.train(linear.make(aggregator=Remembering([])), rounds=1, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match=r"aggregator rate 1\.0, and this run has 0\.5"):
        linear.train(linear.make(aggregator=Remembering([], 0.5)), checkpoint=tmp_path / "run")


class Feedback(learning.Aggregator):
    owed = 0

    def encode(self, update):
        self.owed = self.owed + update
        return self.owed


def noisy(update):
    return update + np.random.normal(size=SIZE).astype(np.float32) / 1000


MEMORIES = {"Number": 0, "Array": np.zeros(2), "List": []}


@pytest.fixture(scope="module")
def warned():
    """The warnings of two rounds in which parts keep states in `self` and draw their own noise."""
    stages = [type(name, (Remembering,), {})(memory) for name, memory in MEMORIES.items()]
    with pytest.warns(UserWarning, match="same numbers in all rounds"):
        algorithm = linear.make(
            client_update=lambda model: noisy(model.train()),
            aggregator=learning.chain(Feedback(), *stages),
            server_update=noisy,
        )
    with pytest.warns(UserWarning) as caught:
        learning.train(algorithm, DATA, cohorts=[["a", "b"]] * 2, progress=False)
    assert len(caught) == len(MEMORIES) + 2
    return lambda pattern: [one.filename for one in caught if re.search(pattern, str(one.message))]


@pytest.mark.parametrize("name", MEMORIES)
def test_a_state_that_is_kept_in_self_is_pointed_out_once(warned, name):
    assert warned(rf"{name}\.update changes self\.memory") == [__file__]


def test_the_trial_on_zeros_does_not_use_up_that_warning(warned):
    assert len(warned(r"changes self\.owed.*`init_client`")) == 1


def test_numbers_that_the_seed_does_not_decide_are_pointed_out(warned):
    assert len(warned("noisy draws from np.random.*`rng`")) == 1


class Shrunk(learning.Aggregator):
    def encode(self, update, round, examples):
        scale = (1 / round) * (1 / examples)
        return {"update": scale * update, "scale": scale}

    def decode(self, update, scale):
        return update / scale


class Large(learning.Aggregator):
    def encode(self, update):
        at = np.flatnonzero(abs(update) > 1e-9)
        return {"update": update[at], "at": at}

    def decode(self, update, at, size):
        return np.bincount(at, update, size)


def test_a_stage_may_divide_by_the_round_and_follow_a_code(plain):
    lossless = learning.chain(Shrunk(), learning.TopK(SIZE), Large(), learning.Clip(1e9))
    own, usual = (linear.train(one, rounds=2) for one in (linear.make(aggregator=lossless), plain))
    assert_close(vector(own.state.weights), vector(usual.state.weights))


def test_a_subclass_of_the_median_is_heeded():
    class Halved(learning.Median):
        def combine(self, updates):
            return super().combine(updates) / 2

    training = linear.train(linear.make(aggregator=Halved()), rounds=1)
    updates = [linear.descend(np.zeros(SIZE), label) for label in training.cohorts[0]]
    assert_close(vector(training.state.weights), np.median(updates, 0) / 2)


class SignedMean(learning.WeightedMean):
    def encode(self, update):
        return np.sign(update)


class ByLayer(learning.Aggregator):
    def encode(self, update, layers):
        return update


def test_a_gradient_step_of_ones_own_is_taken_and_the_unused_optimizer_is_pointed_out():
    with pytest.warns(UserWarning, match="`client_optimizer` has no effect"):
        algorithm = linear.make(client_update=lambda m: -RATE * m.gradient(m.weights + 1))
    training = linear.train(algorithm, rounds=1)
    steps = {c: -RATE * linear.gradient(np.ones(SIZE), *ROWS[c]) for c in training.cohorts[0]}
    assert_close(vector(training.state.weights), linear.by_examples(steps))


def test_a_private_chain_keeps_an_epsilon_and_its_bits(plain):
    def private(*stages):
        chain = learning.chain(*stages, learning.PrivateMean(1, 4))
        return linear.train(linear.make(aggregator=chain), rounds=2, clients_per_round=1)

    first, again = private(learning.Clip(0.5)), private(learning.Clip(0.5))
    np.testing.assert_equal(first.state, again.state)
    with pytest.warns(UserWarning, match="no bytes are saved"):
        with_state = private(learning.TopK(2))
    assert 0 < first.epsilon(1e-5) < with_state.epsilon(1e-5)  # Sampling no longer counts.

    with pytest.warns(UserWarning, match="also send 'steps'"):
        leaking = linear.make(
            client_update=lambda model: {"update": model.train(), "steps": model.steps},
            aggregator=learning.PrivateMean(1, 4),
            server_update=lambda update, steps: update / steps,
        )
    with pytest.raises(ValueError, match="no epsilon"):
        linear.train(leaking, rounds=1, clients_per_round=1).epsilon(1e-5)


class Keeping:
    def __init__(self, update, first=0):
        self.init, self.update = lambda: first, update


def branching(model, round):
    return model.weights if round > 2 else -model.weights


SCHEDULED = keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.1, 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"client_update": OwnBias}, "Add brackets"),
        ({"client_update": lambda model, state: 0}, "needs a method that gives the first one"),
        ({"client_update": lambda model: None}, "vector of 12 numbers, got a NoneType"),
        ({"client_update": lambda model: {"change": 0}}, "a dict of 'update'"),
        ({"client_update": lambda model: {"update": model.weights, "n": 1}}, "sends 'n', but"),
        ({"client_update": lambda model: model.weights, "epochs": 2}, "`epochs` has no effect"),
        ({"client_update": lambda model: model.mean_gradient}, "only after model.train"),
        ({"client_update": branching}, "use `client_settings`"),
        ({"client_update": Keeping(lambda model: 0)}, "no method of its part takes `state`"),
        ({"client_update": Keeping(lambda model, state: model.weights)}, "must return a pair"),
        ({"client_update": Keeping(lambda model, state: (0, 0.5))}, "must stay int64"),
        ({"client_settings": {"learning_rate": 1}}, "must be a function of the round"),
        ({"client_settings": lambda round: 0.1}, "must return a dict"),
        ({"client_settings": lambda round: {"lr": 1}}, "gives 'lr', but nothing takes it"),
        (
            {"client_settings": lambda r: {"learning_rate": 1}, "client_optimizer": SCHEDULED},
            "schedule",
        ),
        ({"aggregator": learning.TopK(13)}, "at most the size of an update, 12"),
        ({"aggregator": SignedMean()}, "must be a subclass of fl.learning.Aggregator"),
        ({"aggregator": learning.chain(learning.TopK(2), ByLayer())}, "needs all 12 numbers"),
        ({"aggregator": learning.chain(learning.TopK(1), learning.TopK(1))}, "Move it to the left"),
        ({"client_update": lambda model: model.train(model.weights)}, "Pass weights as `start=`"),
        ({"server_update": learning.Clip(1)}, "Pass it as `aggregator`"),
        ({"client_update": lambda model: (model.weights, 1)}, "a tuple, but takes no `state`"),
        ({"aggregator": learning.Aggregator()}, "must define one of"),
        ({"aggregator": learning.Krum}, "Add brackets"),
        ({"aggregator": [learning.Clip(1), learning.Median()]}, "pass fl.learning.chain"),
        ({"aggregator": lambda updates: updates[0]}, "subclass fl.learning.Aggregator"),
        ({"server_update": lambda weights: weights}, "has `weights` first"),
        ({"client_update": lambda model, client: 0}, "`init` gets its label"),
        ({"client_update": lambda model: model.weights.mean()}, "an Aggregator's `encode`"),
        ({"client_optimizer": lambda round: "sgd"}, "pass `client_settings`"),
        ({"algorithm": learning.scaffold, "server_update": abs}, "has its own `server_update`"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        linear.make(**options)


@pytest.mark.parametrize(
    ("factor", "message"), [(-1, "The loss has grown"), (0, "not changed"), (np.nan, "is nan")]
)
def test_train_points_to_the_diagnosis(factor, message, scaled):
    SCALE[0] = factor
    with pytest.warns(UserWarning, match=rf"{message}.*fl\.trace\(\).*trace\.diagnose\(\)"):
        linear.train(scaled, clients_per_round=6)


def test_compare_says_which_run_went_wrong(scaled):
    SCALE[0] = 0
    with pytest.warns(UserWarning, match="the run of 'idle' with seed 0: The weights have not"):
        learning.compare({"idle": scaled}, DATA, rounds=2, seeds=1, progress=False)


SCALE = [1.0]


@pytest.fixture(scope="module")
def scaled():
    return linear.make(server_update=lambda update: SCALE[0] * update)


@pytest.mark.parametrize(
    ("name", "meant"), [("combined", "combine"), ("aggregate", "combine"), ("decoder", "decode")]
)
def test_a_misspelt_method_is_pointed_out(name, meant):
    methods = dict.fromkeys(["encode", "scale", name], lambda self, update: update)
    with pytest.warns(UserWarning, match=f"Mine.{name}. Did you mean `{meant}`") as said:
        type("Mine", (learning.Aggregator,), methods)
    assert len(said) == 1
