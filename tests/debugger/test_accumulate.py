"""A NaN that `accumulate` makes is blamed on the client whose value it was adding."""

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.fastpaths.test_chunks import limit
from tests.support.programs import FLOATS

READINGS = {"a": 4.0, "b": 9.0, "c": 1.0, "d": 4.0, "e": -1.0, "f": 4.0, "g": -4.0}


@fl.tf_computation(tf.float32, tf.float32)
def add_root(total, x):
    root = tf.sqrt(x)
    return total + root


add = fl.tf_computation(lambda a, b: a + b, tf.float32, tf.float32)
keep = fl.tf_computation(lambda total: total, tf.float32)


def aggregation(accumulate=add_root, merge=add, report=keep, zero=0.0):
    return fl.federated_computation(
        lambda x: fl.federated_aggregate(x, zero, accumulate, merge, report), FLOATS
    )


def found_in(program, readings=READINGS, **options):
    with fl.trace() as trace:
        program(readings)
    return trace.first_nonfinite(**options)


def test_in_every_context(context_name, shared_contexts, tmp_path):
    with fl.framework.get_context_stack().install(shared_contexts(context_name)):
        found = found_in(aggregation())
    assert (found.client, found.clients, found.step) == ("e", ("e",), "federated_aggregate")
    assert (found.operation, found.source.text) == ("Sqrt", "root = tf.sqrt(x)")
    assert "on client e, in" in repr(found.trace) and "accumulate" in repr(found)
    found.trace.save(tmp_path / "run.fedtrace", values=False)
    assert repr(fl.load_trace(tmp_path / "run.fedtrace").first_nonfinite()) == repr(found)


def test_one_of_report_or_merge_is_the_servers(every_way):
    undefined = fl.tf_computation(lambda total: tf.sqrt(-total), tf.float32)
    found = found_in(aggregation(report=undefined), [1.0] * 7)
    assert (found.client, "at the server" in repr(found)) == (None, True)
    found = found_in(aggregation(merge=fl.tf_computation(lambda a, b: tf.sqrt(-a - b))), [1.0] * 7)
    assert found is None or found.client is None
    assert (found is not None) == ("fanout" in repr(every_way) or "workers" in repr(every_way))


def test_a_stop_names_the_client_and_an_inf_in_zero_is_not_its_fault(main_ways):
    highest = fl.tf_computation(lambda best, x: tf.maximum(best, 0.0) + tf.sqrt(x))
    with fl.trace(stop_at_nonfinite=True), pytest.raises(fl.NonFiniteError, match="client 'e'"):
        aggregation(highest, zero=-np.inf)(READINGS)
    assert found_in(aggregation(zero=-np.inf), [1.0] * 7).client is None


def test_among_many_in_workers_and_in_chunks_whose_values_the_trace_cannot_hold(
    localhost, monkeypatch
):
    readings = [-1.0 if at == 27 else 1.0 for at in range(40)]
    assert found_in(aggregation(), readings).client == 27

    widen = fl.tf_computation(lambda x: tf.fill([10_000], x), tf.float32)
    add_first = fl.tf_computation(lambda total, row: total + tf.sqrt(row[0]))
    program = fl.federated_computation(
        lambda x: fl.federated_aggregate(fl.federated_map(widen, x), 0.0, add_first, add, keep),
        FLOATS,
    )
    limit(monkeypatch, 100_000, 800_000)
    with fl.contexts.local(), fl.trace(max_bytes=2**20) as trace:
        program(readings)
    assert "chunks" in trace.tree().text
    assert (trace.first_nonfinite().client, trace.first_nonfinite().operation) == (27, "Sqrt")


def test_looking_for_the_client_repeats_no_print_and_no_python(shared_contexts, capfd):
    seen = []

    def calling(total, x):
        tf.numpy_function(seen.append, [x], [])
        return total + tf.sqrt(x)

    def printing(total, x):
        tf.print("adding")
        return total + tf.sqrt(x)

    with fl.framework.get_context_stack().install(shared_contexts("batched")):
        found = [found_in(aggregation(fl.tf_computation(f))) for f in (calling, printing)]
    assert [each.client for each in found] == ["e", "e"]
    assert seen == list(READINGS.values()) and capfd.readouterr().err.count("adding") == 7
    assert "calls Python" in found[0].why_no_line and not found[1].why_no_line
