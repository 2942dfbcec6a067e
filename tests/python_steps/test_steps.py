"""A Python function as a step, in every context."""

import asyncio
import collections
import dataclasses
import io
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl

VECTOR = fl.TensorType(np.float32, [2])
Batch = collections.namedtuple("Batch", "x y")
BATCHES = fl.SequenceType(Batch((np.float32, [None, 2]), (np.float32, [None])))
FLOATS = fl.type_at_clients(np.float32)


@dataclasses.dataclass
class Update:
    weights: np.ndarray
    examples: int


@fl.python_computation(VECTOR, BATCHES)
def train(weights, batches):
    examples = 0
    for batch in batches:
        weights -= 0.1 * batch.x.T @ (batch.x @ weights - batch.y)
        examples += len(batch.y)
        batch.x[:] = np.nan
    return Update(weights, examples)


halve = fl.tf_computation(lambda weights: weights / 2, VECTOR)


@fl.federated_computation(fl.type_at_server(VECTOR), fl.type_at_clients(BATCHES))
def one_round(weights, data):
    updates = fl.federated_map(train, (fl.federated_broadcast(weights), data))
    mean = fl.federated_mean(fl.federated_map(halve, updates.weights), updates.examples)
    return mean, fl.federated_sum(updates.examples), updates


def batches_of(seed):
    draw = np.random.default_rng(seed).normal
    return [Batch(np.float32(draw(size=(n, 2))), np.float32(draw(size=n))) for n in (3, 1 + seed)]


def trained_by_hand(seed):
    weights = np.ones(2)
    for x, y in batches_of(seed):
        weights = weights - 0.1 * x.T @ (x @ weights - y)
    return weights


@pytest.fixture(
    params=["flat", "deep", "batched", "debug", "eager", "caching", "reference", "localhost"]
)
def everywhere(request, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts(request.param)):
        yield request.param


def test_a_round_beside_a_graph_in_which_no_change_in_place_is_seen(everywhere):
    start, data = np.ones(2, np.float32), {name: batches_of(at) for at, name in enumerate("abcd")}
    data["d"] = tf.data.Dataset.from_tensors(data["d"][0]).concatenate(
        tf.data.Dataset.from_tensor_slices(data["d"][1]).batch(4)
    )
    with fl.trace() as trace:
        mean, examples, updates = one_round(start, data)
    expected = [trained_by_hand(seed) for seed in range(4)]
    np.testing.assert_allclose([one.weights for one in updates.values()], expected, rtol=1e-5)
    np.testing.assert_allclose(mean, np.average(expected, 0, [4, 5, 6, 7]) / 2, rtol=1e-5)
    assert examples == 22 and type(updates["a"]) is Update
    assert start.tolist() == [1, 1] and np.isfinite(data["a"][0].x).all()
    data["b"][0].x[:] = 7
    assert trace.client_values("train", inputs=True)["b"]["weights"].tolist() == [1, 1]
    np.testing.assert_array_equal(trace.replay("train", "b").weights, updates["b"].weights)


def test_every_operator_takes_one(everywhere):
    python = fl.python_computation
    square, add = python(lambda x: x * x), python(lambda a, b: a + b)
    some = fl.TensorType(np.int32, [None])
    append = python(lambda seen, x: np.append(seen, x), some, np.int32, returns=some)
    join = python(lambda a, b: np.concatenate([a, b]), some, some, returns=some)
    negate = fl.tf_computation(lambda x: -x, np.int32)

    @python(np.int32)
    def count_to(n):
        yield from range(n + 1)

    @fl.federated_computation(fl.type_at_clients(np.int32))
    def program(numbers):
        sequences = fl.federated_map(count_to, numbers)
        mixed = fl.federated_computation(lambda x: negate(square(x)) + x, np.int32)
        table = fl.federated_eval(python(lambda: np.arange(10) * 10), fl.SERVER)
        keys = fl.federated_map(python(lambda n: np.int32([n, 0])), numbers)
        most, pick = fl.federated_value(9, fl.SERVER), python(lambda rows, key: rows[key])
        return [
            fl.sequence_sum(fl.sequence_map(square, sequences)),
            fl.sequence_reduce(fl.sequence_map(mixed, sequences), 100, add),
            fl.federated_aggregate(numbers, np.int32([]), append, join, python(lambda a: a[::-1])),
            fl.federated_eval(python(lambda: "hé"), fl.CLIENTS),
            fl.sequence_sum(fl.federated_select(keys, most, table, pick)),
        ]

    squares, reduced, gathered, texts, selected = program([1, 2, 3, 0])
    assert (squares, reduced) == ([1, 5, 14, 0], [100, 98, 92, 100])
    assert (gathered.tolist(), texts) == ([0, 3, 2, 1], ["hé".encode()] * 4)
    assert selected == [10, 20, 30, 0] and square(3) == 9


@pytest.mark.parametrize("name", ["xla", "sizing", "test"])
def test_it_runs_as_python_in_the_other_contexts(shared_contexts, name):
    with fl.framework.get_context_stack().install(shared_contexts(name)):
        mean, examples, _ = one_round([1, 1], [batches_of(0)])
    np.testing.assert_allclose(mean, trained_by_hand(0) / 2, rtol=1e-5)
    assert examples == 4


def over_clients(function, returns=np.float32):
    step = fl.python_computation(function, np.float32, returns=returns)
    return fl.federated_computation(lambda x: fl.federated_map(step, x), FLOATS)


def test_errors_name_the_clients_and_the_line_and_prints_are_labelled(everywhere, capsys):
    def share(x):
        print("got", x)
        return 1 / int(x)

    with fl.trace() as trace, pytest.raises(fl.ClientError) as caught:
        over_clients(share)({"ann": 0.0, "bo": 2.0, "cy": 0.0})
    assert "share failed on clients 'ann', 'cy': ZeroDivisionError" in str(caught.value)
    assert caught.value.source.text == "return 1 / int(x)"
    said = "[client 'ann'] got 0.0\n[client 'bo'] got 2.0\n[client 'cy'] got 0.0\n"
    assert "".join(sorted(capsys.readouterr().out.splitlines(keepends=True))) == said
    assert [line.text for step in trace.runs[0].steps for line in step.printed][1] == "got 2.0"
    assert trace.client_values("share")["bo"] == 0.5
    with pytest.raises(ZeroDivisionError):
        trace.replay("share", "cy")
    assert capsys.readouterr().out == "[client 'cy'] got 0.0\n"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"n": 1, "w": [1.0]}, r"field 'w': expected float32\[2\], but got a value of shape \[1\]"),
        ({"n": 1.5, "w": [1, 2]}, "field 'n': expected int32, but got 1.5"),
        ({"w": [1, 2]}, "'n' is missing"),
        (None, "expected a struct .* but got None"),
    ],
)
def test_a_wrong_result_names_the_client_and_the_field(result, message):
    program = over_clients(
        lambda x: result if x else {"w": np.zeros(2), "n": 0}, {"n": np.int32, "w": VECTOR}
    )
    with pytest.raises(fl.ClientError, match=f"on client 'bo': its result.*{message}"):
        program({"ann": 0.0, "bo": 1.0})


def test_what_a_step_returned_does_not_change_afterwards(everywhere):
    buffer = np.zeros(2, np.float32)

    def fill(x):
        buffer[:] = x
        return buffer

    assert np.array(over_clients(fill, VECTOR)([1.0, 2.0, 3.0]))[:, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("clients", [10, 40])
def test_steps_take_turns_on_the_callers_thread_and_are_never_cached(clients):
    seen = []
    program = over_clients(lambda x: seen.append((x, threading.current_thread())) or x)
    with fl.contexts.local():
        program(np.arange(clients))
    assert seen == [(x, threading.current_thread()) for x in range(clients)]
    with fl.contexts.local(caching=True, clients_per_thread=2):
        program([1.0, 1.0])
    assert len(seen) == clients + 2


def test_an_async_context_runs_it_and_an_interrupt_leaves_a_context_usable():
    def stop(x):
        if x:
            raise KeyboardInterrupt
        return x

    with fl.backends.native.create_local_async_python_execution_context():
        assert asyncio.run(over_clients(stop)([0.0, 0.0])) == [0, 0]
    with pytest.raises(KeyboardInterrupt):
        over_clients(stop)([0.0, 1.0, 1.0])
    assert over_clients(stop)([0.0]) == [0]
    with pytest.raises(fl.ClientError, match="SystemExit: 3"):
        over_clients(lambda x: sys.exit(3))([0.0])


def test_breakpoint_stops_in_the_step_but_not_in_its_trial(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("p int(x) * 7\nc\n"))
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    monkeypatch.setenv("PYTHONBREAKPOINT", "pdb.set_trace")
    monkeypatch.setattr("pdb.set_trace", lambda: _plain_pdb().set_trace(sys._getframe(1)))

    def look(x):
        print("before")
        breakpoint()
        return x

    assert over_clients(look, returns=None)([6.0]) == [6]
    shown = capsys.readouterr().out
    assert shown.startswith("[client 0] before\n> ") and "(Pdb) 42\n" in shown


def _plain_pdb():
    """pytest puts a debugger of its own behind `pdb.set_trace`."""
    import pdb

    return pdb.Pdb(nosigint=True, readrc=False)


def test_a_trial_finds_open_sizes_and_leaves_no_mark(capsys):
    rows = fl.TensorType(np.float32, [None, 3])
    np.random.seed(0)

    @fl.python_computation(rows, BATCHES)
    def summary(x, batches):
        print(np.random.rand())
        return {"x": x.T / 0, "positive": x[x > 0], "n": len(batches), "rest": batches}

    expected = f"<x=float32[3,?],positive=float32[?],n=int32,rest={BATCHES}>"
    assert str(summary.type_signature.result) == expected
    assert not capsys.readouterr().out and np.random.rand() == np.random.RandomState(0).rand()
    with pytest.raises(TypeError, match=r"LinAlgError.*\n.*line \d+: .*linalg.inv.*\n.*`returns=`"):
        fl.python_computation(lambda m: np.linalg.inv(m), (np.float32, [2, 2]))
    with pytest.raises(fl.ComputationError, match="came from a trial on zeros"):
        fl.python_computation(lambda n: np.ones(n + 1), np.int32)(4)


def test_a_step_calls_local_computations_and_a_graph_cannot_call_a_step():
    double = fl.python_computation(lambda w: 2 * w, VECTOR)
    outer = fl.python_computation(lambda w: halve(double(w)) + 1, VECTOR)
    with fl.trace() as trace:
        assert outer([1, 2]).tolist() == [2, 3]
    assert len(trace.runs) == 1 and repr(outer).startswith("<python_computation lambda")
    with pytest.raises(TypeError, match="python_computation, so TensorFlow or JAX code"):
        fl.tf_computation(lambda w: double(w), VECTOR)
    with pytest.raises(TypeError, match="federated_map"):
        fl.python_computation(lambda x: x, FLOATS)


def test_a_sequence_can_be_read_twice_or_at_once_and_an_endless_one_is_not_mapped():
    data = fl.datasets.from_arrays({"v": [1, 2, 5], "t": list("xyz")}, client_ids=list("aab"))

    @fl.python_computation(fl.SequenceType(data.element_type))
    def read(rows):
        return sum(row["v"] for _ in range(2) for row in rows), rows.stacked()["t"]

    total, texts = read(data["a"])
    assert (total, texts.tolist()) == (6, [b"x", b"y"])
    same = fl.python_computation(lambda x: x, np.int64)
    mapped = fl.federated_computation(lambda s: fl.sequence_map(same, s), fl.SequenceType(np.int64))
    assert list(mapped([1, 2]).as_numpy_iterator()) == [1, 2]
    with pytest.raises(fl.ComputationError, match="never ends"):
        mapped(tf.data.Dataset.range(2).repeat())
