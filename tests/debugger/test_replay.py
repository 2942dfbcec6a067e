"""Eager mode and replays."""

import bdb
import sys
import threading
import traceback

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS, INTS, mean_root, one_round


@pytest.fixture
def stops(monkeypatch):
    """What `x` was, and the thread, at each `breakpoint()`."""
    seen = []

    def stop():
        seen.append((sys._getframe(1).f_locals["x"], threading.current_thread()))

    monkeypatch.setattr(sys, "breakpointhook", stop)
    return seen


@pytest.fixture
def eager(shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts("eager")):
        yield


@tf.function
def helper(x):
    if tf.executing_eagerly() and x == 2:
        breakpoint()
    return x * 10


inner = fl.tf_computation(lambda x: helper(x), tf.int32)


@fl.tf_computation(tf.int32)
def tenfold(x):
    return inner(x)


@fl.federated_computation(INTS)
def tenfolds(values):
    return fl.federated_map(tenfold, values)


def test_eager_mode_stops_once_on_the_calling_thread_with_a_real_tensor(stops, eager):
    assert tenfolds([1, 2, 3]) == [10, 20, 30]
    ((x, thread),) = stops
    assert (x.numpy(), thread) == (2, threading.current_thread())
    assert not tf.config.functions_run_eagerly()


def test_a_replay_stops_once_too(stops, every_way):
    with fl.trace() as trace:
        tenfolds({"a": 1, "b": 2, "c": 3})
    assert (trace.replay("tenfold", client="a"), stops) == (10, [])
    assert trace.replay("tenfold", client="b") == 20
    ((x, thread),) = stops
    assert (x.numpy(), thread) == (2, threading.current_thread())


def test_a_replay_takes_its_rounds_input_and_returns_numpy(main_ways):
    with fl.trace() as trace:
        one_round(2.0, [1.0, 5.0])
        one_round(3.0, [1.0, 7.0])
    result = trace.replay("scale", 1, round=1)
    assert (result, type(result["scaled"])) == ({"scaled": 10, "weight": 5}, np.float32)


def test_a_dataset_that_an_earlier_step_made_can_be_replayed(main_ways):
    count = fl.tf_computation(lambda n: tf.data.Dataset.range(tf.cast(n, tf.int64)), tf.int32)

    @fl.tf_computation(fl.SequenceType(tf.int64))
    def add_up(numbers):
        total = tf.constant(0, tf.int64)
        for number in numbers:
            total += number
        return total

    program = fl.federated_computation(
        lambda n: fl.federated_map(add_up, fl.federated_map(count, n)), INTS
    )
    with fl.trace() as trace:
        program([2, 5])
    assert trace.replay("add_up", client=1) == 10


def test_a_mapped_federated_function_is_replayed_with_what_it_closed_over(stops, main_ways):
    @fl.federated_computation(tf.int32, INTS)
    def program(offset, values):
        shifted = fl.federated_computation(lambda x: tenfold(x + offset), tf.int32)
        return fl.federated_map(shifted, values)

    with fl.trace() as trace:
        assert program(1, [1, 5]) == [20, 60]
    assert (trace.replay("lambda_1", client=0), len(stops)) == (20, 1)


def frames_of(error):
    return [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]


def test_the_traceback_of_a_failed_replay_ends_in_the_users_function(main_ways):
    with fl.trace() as trace, pytest.raises(fl.ClientError):
        mean_root([4.0, -1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative reading") as raised:
        trace.replay("root", client=1)
    assert frames_of(raised.value)[-1] == "root"


def test_so_does_that_of_an_eager_call_which_names_every_client(eager):
    with pytest.raises(fl.ClientError, match="negative reading") as raised:
        mean_root([-4.0, 1.0, -1.0])
    assert (raised.value.clients, frames_of(raised.value)[-1]) == ([0, 2], "root")
    assert raised.value.source.text.startswith("tf.Assert")
    assert raised.traceback[-1].locals["x"] == -4


@pytest.mark.parametrize("ending", [bdb.BdbQuit, KeyboardInterrupt])
def test_quitting_the_debugger_ends_the_call_and_the_context_lives_on(eager, monkeypatch, ending):
    quits = []

    def stop():
        quits.append(1)
        raise ending

    monkeypatch.setattr(sys, "breakpointhook", stop)
    with pytest.raises(ending):
        tenfolds([2, 2])
    assert (tenfolds([1]), len(quits)) == ([10], 1)


def test_a_replay_that_differs_from_the_record_says_so():
    settings = {"rate": 1.0}
    step = fl.tf_computation(lambda x: x * settings["rate"], tf.float32)
    with fl.trace() as trace:
        fl.federated_computation(lambda v: fl.federated_map(step, v), FLOATS)([1.0])
    settings["rate"] = 2.0
    with pytest.warns(UserWarning, match="differs from what round 1 recorded.*has changed"):
        assert trace.replay("lambda_1", client=0) == 2


def test_jax_code_gets_real_arrays():
    seen = []

    @fl.jax_computation(np.float32)
    def double(x):
        seen.append(x)
        return {"twice": 2 * x}

    with fl.trace() as trace:
        double(3.0)
    assert (trace.replay("double"), float(seen[-1])) == ({"twice": 6}, 3)


@pytest.mark.parametrize(
    ("step", "client", "message"),
    [
        ("root", None, "Say on which to replay it, as in client='ann'"),
        ("federated_mean", "ann", "has no replay. These steps do: root"),
    ],
)
def test_what_cannot_be_replayed_says_why(step, client, message):
    with fl.trace() as trace:
        mean_root({"ann": 4.0})
    with pytest.raises(ValueError, match=message):
        trace.replay(step, client)


def test_eager_mode_says_when_a_setting_has_changed_since_the_definition(eager):
    rate = 0.5
    step = fl.tf_computation(lambda x: x * rate, tf.float32)
    rate = 2.0
    with pytest.warns(UserWarning, match=r"defined with rate = 0.5, but .* now reads 2.0") as heard:
        fl.federated_computation(lambda v: fl.federated_map(step, v), FLOATS)([1.0, 2.0])
    assert len(heard) == 1
