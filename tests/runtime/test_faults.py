import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import framework
from tests.support.programs import FLOATS, INTS, root, total


@fl.federated_computation(FLOATS)
def mean(values):
    return fl.federated_mean(values)


@fl.federated_computation(FLOATS)
def roots(values):
    return fl.federated_map(root, values)


def test_the_third_client_drops_out_and_the_call_is_recorded_as_two_of_three(every_way):
    with fl.faults(dropout=[2]), fl.trace() as trace:
        assert mean([1.0, 2.0, 9.0]) == 1.5
    assert (trace.runs[0].clients, trace.runs[0].dropped_out) == ((0, 1), (2,))
    assert "2 of 3 clients" in trace.placements().text
    assert mean([1.0, 2.0, 9.0]) == 4


def test_it_is_an_error_if_all_were_asked_for_or_too_few_are_left(every_way):
    with fl.faults(dropout=["cy"], min_clients="all"), pytest.raises(fl.ClientError) as raised:
        mean({"ann": 1.0, "bo": 2.0, "cy": 9.0})
    assert raised.value.clients == ["cy"]
    assert "dropped out. 2 of 3 are left, but min_clients is 'all'" in str(raised.value)
    with fl.faults(dropout=1.0), pytest.raises(fl.ClientError, match="0 of 2 are left"):
        total([1, 2])
    with fl.faults(dropout=1.0, min_clients=0):
        assert total([1, 2]) == 0


def test_the_clients_that_are_left_keep_their_labels(every_way):
    with fl.faults(dropout=[0, "ann"]), fl.trace() as trace:
        assert roots([-1.0, 4.0, 9.0]) == [None, 2, 3]
        assert trace.client_values("root") == {1: 2, 2: 3}
        assert roots({"ann": -1.0, "bo": 4.0}) == {"bo": 2}
        with pytest.raises(fl.ClientError) as raised:
            roots([1.0, 4.0, -9.0])
    assert raised.value.clients == [2]
    with pytest.raises(ValueError, match="client 0 dropped out"):
        trace.client_values("root", clients=[0])


def absentees(**options):
    with fl.faults(**options), fl.trace() as trace:
        for _ in range(5):
            root(1.0)  # A call with no clients takes no draw.
            assert total([1] * 200) == 200 - len(trace.runs[-1].dropped_out)
    return [run.dropped_out for run in trace.runs if run.name == "total"]


def test_a_seed_gives_the_same_faults_in_any_context_and_new_ones_each_round():
    first = absentees(dropout=0.3, seed=1)
    with fl.contexts.reference():
        assert absentees(dropout=0.3, seed=1) == first != absentees(dropout=0.3, seed=2)
    assert len(set(first)) == 5 and 250 < sum(map(len, first)) < 350


def test_the_server_waits_for_stragglers_before_it_aggregates_but_not_past_the_deadline(every_way):
    with fl.faults(stragglers={"bo": 0.01, "cy": 1e6}, deadline=0.02), fl.trace() as trace:
        assert mean({"ann": 1.0, "bo": 2.0, "cy": 9.0}) == 1.5
    (run,) = trace.runs
    wait = run.spans[-1]
    assert (wait.name, run.dropped_out) == ("waiting for clients 'cy', 'bo'", ("cy",))
    assert run.steps[0].end <= wait.start <= wait.end - 0.019 <= run.steps[1].start


def test_clients_drop_out_of_a_default_count_and_of_a_descriptor():
    count = fl.federated_computation(lambda: fl.federated_sum(fl.federated_value(1, fl.CLIENTS)))
    backend = framework.DataBackendExample({"a": 1, "b": 10, "c": 100})
    factory = framework.local_executor_factory(
        4, leaf_executor_fn=lambda _: framework.DataExecutor(framework.EagerTFExecutor(), backend)
    )
    with fl.faults(dropout=[1]), framework.ExecutionContext(factory):
        assert (count(), fl.tf_computation(lambda: tf.constant(1))()) == (3, 1)
        assert total(framework.CreateDataDescriptor(list("abc"), INTS)) == 101


def test_a_label_that_no_call_had_is_reported():
    with pytest.warns(UserWarning, match="names client 'Cy'"), fl.faults(dropout=["Cy"]):
        assert mean({"cy": 1.0}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"dropout": 1},
        {"dropout": 1.5},
        {"dropout": "cy"},
        {"stragglers": {"bo": -1}},
        {"delay": float("nan")},
        {"min_clients": 0.5},
        {"seed": None},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with (
        pytest.raises((TypeError, ValueError), match=r"^`.*` must be .* got "),
        fl.faults(**options),
    ):
        pass


def test_too_few_clients_are_refused_though_none_dropped_out():
    with fl.faults(min_clients=5), pytest.raises(fl.CardinalityError, match="with 3 clients"):
        total([1, 2, 3])
