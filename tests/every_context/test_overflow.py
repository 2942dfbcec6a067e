"""A sum of integers that overflows keeps its wrapped value, and warns."""

import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fedlab as fl
from tests.fastpaths.test_chunks import limit

DTYPES = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
EVERY = {dtype.name: dtype for dtype in DTYPES}
MOST = 2**31 - 1

sum_of_each = fl.federated_computation(fl.federated_sum, fl.type_at_clients(EVERY))
sum_in_fields = fl.federated_computation(
    fl.federated_sum, fl.type_at_clients({"loss": np.float32, "n": [(np.int32, [2])]})
)
sum_at_clients = fl.federated_computation(
    fl.sequence_sum, fl.type_at_clients(fl.SequenceType(np.int32))
)
sum_of_sequence = fl.federated_computation(fl.sequence_sum, fl.SequenceType(EVERY))


def heard(program, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = program(*arguments)
    assert {warning.filename for warning in caught} <= {__file__}
    return result, [str(warning.message) for warning in caught]


@pytest.fixture
def everywhere(context_name, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts(context_name)):
        yield


def test_a_federated_sum_warns_each_time_and_not_if_it_comes_back_into_range(everywhere):
    def rows(*counts):
        return [{"loss": 1.0, "n": [[1, count]]} for count in counts]

    for counts in [(MOST, 1, 0, 0), (0, 0, MOST, 1), (MOST, 0, 0, 1), (MOST, 0, 0, 1)]:
        total, (message,) = heard(sum_in_fields, rows(*counts))
        assert total["n"][0].tolist() == [4, -MOST - 1]
        assert "federated_sum overflowed in field n[0]" in message and "fit in int32" in message
    total, messages = heard(sum_in_fields, rows(MOST, MOST, -MOST, 0))
    assert (total["n"][0][1], messages) == (MOST, [])


def test_a_sequence_sum_names_its_clients(everywhere, capfd):
    data = {"a": [1, 2], "b": [MOST, 1], "c": [MOST, 1, -1], "d": [-MOST, -2]}
    for _ in range(2):
        with fl.trace() as trace:
            totals, (message,) = heard(sum_at_clients, data)
        assert totals == {"a": 3, "b": -MOST - 1, "c": MOST, "d": MOST}
        assert message.startswith("On clients 'b', 'd', sequence_sum overflowed.")
    assert not any(step.printed for step in trace.runs[0].steps)
    assert "overflow" not in "".join(capfd.readouterr())
    assert heard(sum_at_clients, [[1], [2], [3], [MOST]]) == ([1, 2, 3, MOST], [])


def near_the_limits(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return st.sampled_from([0, 0, 1, max(low, -1), high // 2, high, low]) | st.integers(low, high)


ROWS = st.lists(
    st.fixed_dictionaries({dtype.name: near_the_limits(dtype) for dtype in DTYPES}), max_size=5
)


def assert_as_pythons_integers(program, rows):
    typed = [{name: EVERY[name].type(row[name]) for name in EVERY} for row in rows]
    total, messages = heard(program, typed)
    for dtype in DTYPES:
        exact = sum(row[dtype.name] for row in rows)
        assert (int(total[dtype.name]) - exact) % 2 ** (8 * dtype.itemsize) == 0
        has_warned = any(f"field {dtype.name}." in message for message in messages)
        assert has_warned == (int(total[dtype.name]) != exact)


@given(ROWS)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_it_warns_exactly_when_the_result_is_not_the_true_sum(every_way, rows):
    assert_as_pythons_integers(sum_of_each, rows)
    assert_as_pythons_integers(sum_of_sequence, rows)


def test_a_sum_in_chunks_warns_once(monkeypatch):
    widen = fl.tf_computation(lambda x: tf.fill([300], x), np.int32)
    program = fl.federated_computation(
        lambda x: fl.federated_sum(fl.federated_map(widen, x)), fl.type_at_clients(np.int32)
    )
    limit(monkeypatch, 1000, 5000)
    with fl.contexts.local(clients_per_thread=2), fl.trace() as trace:
        assert len(heard(program, [MOST, 1] + [0] * 18)[1]) == 1
        assert heard(program, [MOST, 1] + [0] * 17 + [-1])[1] == []
    assert "chunks" in trace.tree().text
