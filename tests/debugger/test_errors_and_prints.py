import sys
import traceback

import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import INTS, mean_root


def test_three_of_twenty_clients_fail_in_one_short_error_with_the_failing_line(every_way):
    readings = {f"c{i}": -1.0 if i in (7, 11, 18) else 4.0 for i in range(20)}
    with fl.trace() as trace, pytest.raises(fl.ClientError) as raised:
        mean_root(readings)
    error = raised.value
    assert (error.clients, error.step) == (["c7", "c11", "c18"], "root")
    assert "negative reading" in str(error)
    assert 'tf.Assert(x >= 0, ["negative reading"])' in str(error)
    assert len(traceback.extract_tb(error.__traceback__)) <= 5
    assert trace.runs[0].steps[-1].error_source == error.source
    assert mean_root([4.0]) == 2


@tf.function
def look_up(index):
    return tf.gather([1, 2, 3], index)


@fl.tf_computation(tf.int32)
def checks(x):
    tf.debugging.assert_less(x, 100, "first")
    tf.debugging.assert_less(x, 50, "second")
    for _ in tf.data.Dataset.range(2):
        if x == 20:
            tf.Assert(False, ["in a loop"])
        x += 0
    return look_up(x)


def test_each_client_gets_the_line_at_which_it_failed(main_ways):
    with pytest.raises(fl.ClientError) as raised:
        fl.federated_computation(lambda v: fl.federated_map(checks, v), INTS)([100, 50, 20, 5, 0])
    assert [failure.source.text for failure in raised.value.failures] == [
        'tf.debugging.assert_less(x, 100, "first")',
        'tf.debugging.assert_less(x, 50, "second")',
        'tf.Assert(False, ["in a loop"])',
        "return tf.gather([1, 2, 3], index)",
    ]
    assert "__line" not in str(raised.value)


def test_a_failure_at_the_server_has_its_line_too(main_ways):
    program = fl.federated_computation(
        lambda v: fl.federated_map(checks, fl.federated_sum(v)), INTS
    )
    with pytest.raises(fl.ComputationError, match=r"at the server(.|\n)*It failed at .*tf.gather"):
        program([2, 3])


def test_the_same_code_on_another_line_is_the_same_graph_and_cites_its_own_line():
    def define(blank_lines):
        code = "\n" * blank_lines + "def f(x):\n    tf.Assert(x > 0, [x])\n    return x"
        scope = {"tf": tf}
        exec(compile(code, "cell", "exec"), scope)
        return fl.tf_computation(scope["f"], tf.int32)

    first, second = define(0), define(5)
    assert first.to_building_block().graph.digest == second.to_building_block().graph.digest
    for comp, line in ((first, 2), (second, 7)):
        with pytest.raises(fl.ComputationError) as raised:
            comp(0)
        assert raised.value.source.line == line


@fl.tf_computation(tf.int32)
def loud(x):
    tf.print("saw", x)
    return x


@fl.federated_computation(INTS)
def loud_round(values):
    return fl.federated_map(loud, fl.federated_sum(fl.federated_map(loud, values)))


@pytest.mark.parametrize("name", ["flat", "batched", "debug", "eager", "localhost", "reference"])
def test_prints_are_labelled_and_in_order_with_or_without_a_trace(shared_contexts, name, capfd):
    expected = "[client 'a'] saw 1\n[client 'b'] saw 2\n[client 'c'] saw 3\nsaw 6\n"
    with fl.framework.get_context_stack().install(shared_contexts(name)):
        loud_round({"a": 1, "b": 2, "c": 3})
        assert capfd.readouterr() == ("", expected)
        with fl.trace() as trace:
            loud_round({"a": 1, "b": 2, "c": 3})
    assert capfd.readouterr() == ("", expected)
    assert [(p.position, p.text) for p in trace.runs[0].steps[1].printed] == [
        (0, "saw 1"),
        (1, "saw 2"),
        (2, "saw 3"),
    ]
    trace.replay("loud", client="b")
    assert capfd.readouterr().err == "[client 'b'] saw 2\n"


def test_prints_keep_their_stream_and_their_line_ends_and_outlive_a_failure(main_ways, capfd):
    @fl.tf_computation(tf.int32)
    def count(x):
        for i in tf.data.Dataset.range(2):
            tf.print(i, end=" ", output_stream=sys.stdout)
        tf.print("two\nlines", x)
        tf.Assert(x > 0, [x])
        return x

    with pytest.raises(fl.ClientError):
        fl.federated_computation(lambda v: fl.federated_map(count, v), INTS)([1, 0])
    out, err = capfd.readouterr()
    assert out == "[client 0] 0 1 \n[client 1] 0 1 \n"
    assert err == "[client 0] two\n[client 0] lines 1\n[client 1] two\n[client 1] lines 0\n"


def test_a_dataset_that_prints_can_still_leave_its_worker(localhost):
    @fl.tf_computation(tf.int32)
    def rows(x):
        tf.print("making")
        return tf.data.Dataset.from_tensors(x).map(lambda row: (tf.print(row), row)[1])

    (data,) = fl.federated_computation(lambda v: fl.federated_map(rows, v), INTS)([4])
    assert list(data.as_numpy_iterator()) == [4]
