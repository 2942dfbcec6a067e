import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS, mean_root, one_round


@fl.federated_computation(fl.type_at_clients((tf.float32, [50])), FLOATS)
def average(updates, weights):
    return fl.federated_mean(updates, weights), fl.federated_sum(weights)


def test_a_flipped_update_stands_out_though_its_norm_does_not():
    updates = 1 + 0.1 * np.random.default_rng(0).normal(size=(40, 50))
    updates[17] *= -1
    updates[3, 0] = np.nan
    with fl.trace() as trace:
        average(updates, [1e6] + [1.0] * 39)
    ranked = trace.outliers()
    assert list(ranked.index[:2]) == [3, 17] and ranked.score[17] > 15 > 2 > ranked.score.iloc[2]
    median = np.median(np.delete(updates, 3, 0), axis=0)
    assert ranked.distance[17] == pytest.approx(np.linalg.norm(updates[17] - median), rel=1e-5)
    assert trace.outliers("weights").index[0] == 0


@pytest.mark.parametrize(
    ("readings", "scores"),
    [
        ([5, 5, 5], [0, 0, 0]),
        ([0.1, 0.2, 0.3], [1, 0, 1]),
        ([1, 1, 2], [0, 0, 1e6]),
        ([1, 1, 1 + 2**-23], [0, 0, 2**-23 * 1e6]),
        ([0, 0, 1], [0, 0, np.inf]),
    ],
)
def test_a_score_is_a_multiple_of_the_typical_distance(readings, scores):
    with fl.trace() as trace:
        fl.federated_computation(lambda x: fl.federated_sum(x), FLOATS)(readings)
    table = trace.outliers()
    assert table.score.sort_index().tolist() == pytest.approx(scores, rel=1e-5)
    assert table.columns.name == "federated_sum, round 1 of lambda"


def traced(program, *calls):
    with fl.trace() as trace:
        for arguments in calls:
            try:
                program(*arguments)
            except fl.ClientError:
                continue
    return trace


def test_every_context_agrees_and_one_changed_client_is_found(every_way):
    same = (2.0, {"a": 1.0, "b": 2.0, "c": 3.0, "d": 4.0})
    mine = traced(one_round, same, same)
    with fl.contexts.reference():
        reordered = traced(one_round, same, (2.0, {"d": 4.0, "a": 1.0, "b": 2.0, "c": 3.0}))
        changed = traced(one_round, same, (2.0, {"a": 1.0, "b": 2.0, "c": 3.5, "d": 4.0}))
    assert mine.diff(reordered) is None
    found = mine.diff(changed)
    assert (found.round, found.step, found.client) == (2, "data", "c")
    assert "it is 3.0 here, and 3.5 in the other" in repr(found)
    assert mine.diff(changed, rtol=0.5) is None


def test_two_versions_of_a_step_part_at_that_step_and_field():
    def version(limit):
        @fl.tf_computation(tf.float32)
        def clip(x):
            return {"raw": x, "clipped": tf.minimum([0.0, x], limit)}

        return fl.federated_computation(lambda v: fl.federated_map(clip, v), FLOATS)

    found = traced(version(5.0), [[1.0, 3.0, 4.0]]).diff(traced(version(2.0), [[1.0, 3.0, 4.0]]))
    assert (found.step, found.clients, found.field) == ("clip", (1, 2), "clipped")
    assert "element [1] is 3.0 here, and 2.0" in found.reason


@pytest.mark.parametrize(
    ("calls", "client", "reason"),
    [
        ([[[4.0, 1.0]]] * 2, None, "only the other trace has this call"),
        ([[[4.0]]], 1, "only this trace has that client"),
    ],
)
def test_traces_of_different_shape_part_where_they_differ(calls, client, reason):
    found = traced(mean_root, [[4.0, 1.0]]).diff(traced(mean_root, *calls))
    assert (found.client, found.reason) == (client, reason)


def test_a_failure_in_one_trace_alone_is_a_difference_and_equal_nans_are_none():
    def version(floor):
        @fl.tf_computation(tf.float32)
        def step(x):
            tf.Assert(x > floor, ["too low"])
            return x * np.nan

        return traced(
            fl.federated_computation(lambda v: fl.federated_map(step, v), FLOATS), [[3, 1]]
        )

    assert version(0.0).diff(version(0.5)) is None
    found = version(0.0).diff(version(2.0))
    assert (found.client, "only in the other trace" in found.reason) == (1, True)
