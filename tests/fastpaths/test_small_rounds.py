"""The speed-ups for a round of a few clients with short steps."""

import operator
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_np

import fedlab as fl
from fedlab.fastpaths import small_arithmetic, switches
from fedlab.graphs.running import loader
from fedlab.language import structure
from fedlab.records.model import INTERRUPTED

add = fl.tf_computation(lambda a, b: a + b, np.float32, np.float32)


def small_round(step=add):
    @fl.federated_computation(fl.type_at_server(np.float32), fl.type_at_clients(np.float32))
    def one_round(offset, values):
        moved = fl.federated_map(step, (fl.federated_broadcast(offset), values))
        return fl.federated_mean(moved), fl.federated_sum(moved)

    return one_round


def kinds_in(run):
    return {executor.kind for executor in run.executors.values()}


def test_bare_leaves_change_no_value_and_each_client_keeps_its_leaf(monkeypatch):
    one_round, values = small_round(), np.random.default_rng(0).random(10, np.float32)
    with fl.contexts.local(), fl.trace() as trace:
        fast = one_round(0.1, list(values))
        monkeypatch.setenv(switches.VARIABLE, "bare_leaves,small_arithmetic")
        assert one_round(0.1, list(values)) == fast
    bare, whole = trace.runs
    assert kinds_in(whole) - kinds_in(bare) == {"ThreadDelegatingExecutor"}
    assert len(bare.events) < len(whole.events) / 2
    calls = {e.executor: e.clients for e in bare.events if e.op == "create_call" and e.clients}
    assert sorted(c for c in calls.values() if len(c) == 1) == [(client,) for client in range(10)]
    for round in (1, 2):
        np.testing.assert_array_equal(
            list(trace.client_values("lambda_1", round=round).values()), values + np.float32(0.1)
        )


def test_a_short_round_stays_on_the_calling_thread_unless_it_must_wait():
    one_round = small_round()
    with fl.contexts.local(), fl.trace() as trace:
        with tf.device("CPU:0"):
            assert one_round(1.0, [1.0] * 8) == (2, 16)
        with fl.faults(stragglers=[0], delay=0.01):
            assert one_round(1.0, [1.0] * 8) == (2, 16)
        draw = fl.tf_computation(lambda a, b: tf.random.uniform([], a, b), np.float32, np.float32)
        assert small_round(draw)(1.0, [1.0] * 8) == (1, 8)
    threads = [{event.thread for event in run.events} for run in trace.runs]
    assert threads == [{"MainThread"}, {"fedlab-runtime"}, {"fedlab-runtime"}]


def test_short_rounds_of_several_threads_share_a_stack():
    one_round, context = small_round(), fl.contexts.local()

    def totals(offset):
        with fl.framework.get_context_stack().install(context):
            return {one_round(offset, [1.0] * 8)[1] for _ in range(20)}

    with context, ThreadPoolExecutor(3) as threads:
        assert list(threads.map(totals, [0.0, 1.0, 2.0])) == [{8}, {16}, {24}]


def test_a_short_round_can_be_interrupted_or_closed():
    one_round = small_round()
    with fl.contexts.local() as context, fl.trace() as trace:
        with (
            mock.patch.object(small_arithmetic, "call", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            one_round(1.0, [1.0] * 8)
        assert one_round(1.0, [1.0] * 8) == (2, 16)
        with (
            mock.patch.object(small_arithmetic, "call", side_effect=lambda *_: context.close()),
            pytest.raises(RuntimeError, match="closed while this call ran"),
        ):
            one_round(1.0, [1.0] * 8)
    assert [run.error for run in trace.runs[:2]] == [INTERRUPTED, None]


@pytest.mark.parametrize("clients", [5, 17])
def test_a_smaller_or_larger_round_keeps_the_whole_stack(clients):
    with fl.contexts.local(), fl.trace() as trace:
        small_round()(0.0, [1.0] * clients)
    assert "ThreadDelegatingExecutor" in kinds_in(trace.runs[0])


def test_a_long_step_keeps_its_threads():
    @fl.tf_computation(np.float32, np.float32)
    def count_up(a, b):
        return tf.data.Dataset.range(3).reduce(a + b, lambda total, _: total + 1)

    pairs = fl.type_at_clients(count_up.type_signature.parameter)
    given_a_step = fl.federated_computation(
        lambda step, values: fl.federated_map(step, values), count_up.type_signature, pairs
    )
    with fl.contexts.local(), fl.trace() as trace:
        assert small_round(count_up)(0.0, [1.0] * 8) == (4, 32)
        assert given_a_step(count_up, [(0.0, 1.0)] * 8) == [4] * 8
    assert all("ThreadDelegatingExecutor" in kinds_in(run) for run in trace.runs)


def test_no_result_shares_memory_with_an_argument_a_constant_or_the_trace():
    vector = fl.TensorType(np.float32, [20])
    step = fl.tf_computation(lambda x: (x, tf.constant([1.0] * 20)), vector)
    call = fl.federated_computation(lambda x: fl.federated_map(step, x), fl.type_at_clients(vector))
    values = [np.ones(20, np.float32) for _ in range(6)]
    with fl.contexts.local(), fl.trace() as trace:
        for array in [array for pair in call(values) for array in pair]:
            array[:] = 0
        np.testing.assert_array_equal(call(values), 1)
    values[0][:] = 0
    np.testing.assert_array_equal(trace.client_values("lambda_1")[0], 1)


def test_a_failure_on_a_bare_leaf_names_the_client_and_the_line():
    @fl.tf_computation(np.float32, np.float32)
    def checked(a, b):
        return tf.debugging.check_numerics(a / b, "no number")

    values = {name: float(name != "g") for name in "abcdefgh"}
    with fl.contexts.local(), pytest.raises(fl.ClientError, match="check_numerics") as raised:
        small_round(checked)(1.0, values)
    assert raised.value.clients == ["g"]


def divide(a, b):
    return a / b if a.dtype.is_floating else a // b


def divide_no_nan(a, b):
    return tf.math.divide_no_nan(a, b) if a.dtype.is_floating else a - b


def in_a_variable(a, b):
    variable = tf.Variable(a + b)
    before = variable.read_value()
    variable.assign_sub(before * b)
    variable.assign_add(before)
    return before - variable


def by_way_of(dtype):
    return lambda a: tf.cast(tf.cast(a, dtype), a.dtype)


_DTYPES = ["float32", "float64", "int32", "int64"]
_OPERATORS = [operator.add, operator.sub, operator.mul, divide, divide_no_nan, in_a_variable]
_FORMULAS = st.recursive(
    st.sampled_from(["a", "b", 0, 1, 3, -7]),
    lambda inner: (
        st.tuples(st.sampled_from(_OPERATORS), inner, inner)
        | st.tuples(st.sampled_from([tf.negative, tf.square, *map(by_way_of, _DTYPES)]), inner)
    ),
    max_leaves=6,
)


@given(_FORMULAS, st.sampled_from(_DTYPES), st.data())
def test_numpy_gives_the_bits_of_tensorflow(formula, dtype, data):
    def evaluate(part, names):
        if not isinstance(part, tuple):
            return names[part] if part in names else tf.constant(part, dtype)
        return part[0](*(evaluate(operand, names) for operand in part[1:]))

    step = fl.tf_computation(
        lambda a, b: evaluate(formula, {"a": a, "b": b}), fl.TensorType(dtype, [5]), np.dtype(dtype)
    )
    node = step.to_building_block()
    assert small_arithmetic.suits(node)
    for _ in range(4):
        arrays = [data.draw(st_np.arrays(dtype, shape)) for shape in (5, ())]
        argument = structure.Struct.unnamed(*arrays)
        if (quick := small_arithmetic.call(node, argument)) is not None:
            expected = loader.call(node, argument).numpy()
            np.testing.assert_array_equal(quick, expected, strict=True)


def test_an_assert_that_fails_is_left_to_tensorflow_which_names_the_line():
    @fl.tf_computation(np.float32, np.float32)
    def above(a, b):
        tf.Assert(b > a, ["too small"])
        return b

    assert small_arithmetic.suits(above.to_building_block())
    with fl.contexts.local():
        assert small_round(above)(0.0, [1.0] * 8) == (1, 8)
        with pytest.raises(fl.ClientError, match=r"(?s)too small.*b > a") as raised:
            small_round(above)(0.0, [1.0] * 7 + [-1.0])
    assert raised.value.clients == [7]


def test_a_graph_that_broadcasts_to_many_numbers_is_not_short():
    step = fl.tf_computation(
        lambda a, b: a * b, fl.TensorType(np.float32, [999, 1]), fl.TensorType(np.float32, [999])
    )
    assert not small_arithmetic.suits(step.to_building_block())


def test_a_subnormal_number_gives_what_tensorflow_gives(monkeypatch):
    one_round = small_round(fl.tf_computation(lambda a, b: a * b, np.float32, np.float32))
    with fl.contexts.local():
        fast = one_round(1e30, [1e-40] * 8)
        monkeypatch.setenv(switches.VARIABLE, "small_arithmetic")
        assert one_round(1e30, [1e-40] * 8) == fast
