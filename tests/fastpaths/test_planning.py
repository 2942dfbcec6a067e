"""A planned call gives the results, the errors and the recorded steps of the whole stack."""

import contextlib
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, given, settings

import fedlab as fl
from fedlab.fastpaths import switches
from fedlab.fastpaths.chunking import sections
from fedlab.fastpaths.compiled_training import one_leaf
from fedlab.records.captured.values import all_series
from tests.support.random_programs import PLANNED_STEPS, programs

PLANNED = "PlannedFederatingExecutor"
FLOATS = fl.type_at_clients(np.float32)


@pytest.fixture
def on_one_leaf(monkeypatch):
    """Otherwise only a training is planned."""
    monkeypatch.setattr(one_leaf, "is_faster", lambda *_: True)


def recorded(run):
    """All that a trace says of the steps, apart from ids and times."""
    names = {step.id: step.name for step in run.steps}
    series = all_series(run.step_values)

    def side(captured):
        kind = captured and (str(captured.type), captured.type.python_containers)
        return captured and [kind, [series.index(one) for one in captured.series]]

    def rows(one):
        return [
            row if isinstance(row, np.ndarray) else type(row)
            for row in map(one.row, range(one.count))
        ]

    steps = []
    for step in run.steps:
        values = run.step_values[step.id]
        fields = {name: getattr(step, name) for name in step.__slots__}
        fields |= {"id": 0, "start": 0, "end": 0, "inputs": [names[one] for one in step.inputs]}
        fields["parent"] = names.get(step.parent)
        steps.append([fields, side(values.input), side(values.output), str(values.function)])
    return steps, [[one.shared, rows(one), one.summary.norms] for one in series]


def both_ways(call, **options):
    """Checks that they agree, and gives the outcome and the planned calls."""
    seen = []
    for off in ("0", "planning"):
        with (
            pytest.MonkeyPatch.context() as patch,
            warnings.catch_warnings(record=True) as heard,
            fl.trace(**options) as trace,
        ):
            patch.setenv(switches.VARIABLE, off)
            warnings.simplefilter("always", UserWarning)
            try:
                outcome = call()
            except (fl.ComputationError, fl.NonFiniteError) as error:
                outcome = f"{type(error).__name__}: {error}"
        planned = [r for r in trace.runs if PLANNED in {e.kind for e in r.executors.values()}]
        messages = [str(one.message) for one in heard if one.category is UserWarning]
        seen.append((planned, [outcome, messages, list(map(recorded, trace.runs))]))
    (planned, fast), (unplanned, plain) = seen
    assert not unplanned
    np.testing.assert_equal(fast, plain)
    return fast[:2], planned


def test_random_programs(on_one_leaf):
    were_planned = []

    @settings(
        max_examples=settings().max_examples // 2,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(programs(ends_in_a_sum=True, clients=[3, 2, 7], steps=PLANNED_STEPS))
    def check(drawn):
        program, arguments = drawn
        were_planned.append(bool(both_ways(lambda: program(*arguments))[1]))

    check()
    assert np.mean(were_planned) > 0.5


@fl.tf_computation(np.float32)
def root(x):
    tf.print("at", x)
    tf.debugging.assert_less(x, 100.0, "too large")
    return {"root": tf.sqrt(x), "count": tf.cast(x, tf.int32) * 2**24}


@fl.tf_computation(np.float32)
def at_most_five(x):
    tf.debugging.assert_less_equal(x, 5.0, "the server refuses")
    return x


@fl.federated_computation(FLOATS, FLOATS)
def roots(values, weights):
    sent = fl.federated_map(root, values)
    mean = fl.federated_map(at_most_five, fl.federated_mean(sent.root, weights))
    return mean, fl.federated_sum(sent["count"]), sent.root


@pytest.mark.parametrize(
    ("values", "weights", "options", "told"),
    [
        ([1, 4, 9], [1, 2, 3], {}, "2.33"),
        ([1, 400, 900], [1, 1, 1], {}, "ClientError"),
        ([400, 400], [1, 1], {}, "too large"),
        ([81, 0], [1, 0], {}, "the server refuses"),
        ([1, 4], [1, -1], {}, "the weights add up to 0"),
        ([99, 99, 0], [0, 0, 1], {}, "federated_sum overflowed"),
        ([1, -4], [1, 1], {"stop_at_nonfinite": True}, "NonFiniteError"),
    ],
)
def test_errors_warnings_and_prints(on_one_leaf, values, weights, options, told):
    outcome, planned = both_ways(lambda: roots(values, weights), **options)
    assert planned and told in str(outcome)


def test_one_struct_as_the_argument_with_a_value_that_all_clients_share(on_one_leaf):
    shared = fl.type_at_clients(np.float32, all_equal=True)
    program = fl.federated_computation(
        lambda both: (both["shared"], fl.federated_zip(both), fl.federated_max(both["own"])),
        {"shared": shared, "own": FLOATS},
    )
    (result, _), planned = both_ways(lambda: program({"shared": 1, "own": {"a": 2, "b": 3}}))
    assert planned and result == (
        1,
        {"a": {"shared": 1, "own": 2}, "b": {"shared": 1, "own": 3}},
        3,
    )


def test_a_trace_with_little_room_keeps_the_same_evidence(on_one_leaf):
    spread = fl.tf_computation(lambda x: tf.fill([30_000], tf.sqrt(x)), np.float32)
    program = fl.federated_computation(
        lambda x, weights: fl.federated_mean(fl.federated_map(spread, x), weights), FLOATS, FLOATS
    )
    (_, messages), (run,) = both_ways(lambda: program([1] * 9 + [-1], [1] * 10), max_bytes=2**20)
    (series,) = run.step_values[run.steps[2].id].output.series
    assert list(series.rows) == [9] and "left out some values" in messages[0]


def test_a_call_that_needs_chunks_or_another_operator_gets_the_whole_stack(
    on_one_leaf, monkeypatch
):
    add = fl.tf_computation(lambda a, b: a + b, np.float32, np.float32)
    own = fl.federated_computation(
        lambda x, _: fl.federated_aggregate(x, 0.0, add, add, at_most_five), FLOATS, FLOATS
    )
    assert both_ways(lambda: own([1, 2], [0, 0])) == ([3, []], [])
    monkeypatch.setattr(sections, "MAX_HELD_BYTES", 8)
    with fl.trace() as trace:
        roots([1, 4], [1, 1])
    assert PLANNED not in {one.kind for one in trace.executors.values()}


@pytest.mark.parametrize("faults", [{}, {"dropout": 0.3, "seed": 1}])
@pytest.mark.parametrize("make", [fl.learning.fed_avg, fl.learning.scaffold])
def test_a_training_and_its_evaluation(make, faults):
    random = np.random.default_rng(0)
    columns = {
        "x": random.normal(size=(96, 3)).astype("f"),
        "y": random.normal(size=96).astype("f"),
    }
    data = fl.datasets.from_arrays(columns, client_ids=np.arange(96) % 8)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    algorithm = make(model, data, loss="mse", batch_size=4)

    def train():
        with fl.faults(**faults) if faults else contextlib.nullcontext():
            done = fl.learning.train(algorithm, data, rounds=2, test_data=data, progress=False)
        return [done.state.weights, done.history.to_numpy()]

    _, planned = both_ways(train)
    assert len(planned) == 4
    at_leaves = [(e.op, e.label, e.clients) for e in planned[0].events if e.placement == "clients"]
    assert at_leaves == [("create_call", "train_client", tuple(planned[0].clients))]
