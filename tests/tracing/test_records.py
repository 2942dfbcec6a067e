import asyncio

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.kernel import call_state
from fedlab.records.budget import Budget
from fedlab.records.footprint import EVENT_BYTES
from fedlab.records.model import Run
from fedlab.tracing import scopes
from fedlab.tracing.recorder import Recorder
from tests.support.programs import FLOATS, mean_root, one_round, root, total


def test_steps_have_the_users_names_lines_and_dataflow():
    @fl.federated_computation(FLOATS)
    def program(values):
        twice = fl.federated_map(root, fl.federated_map(root, values))
        return mean_root(fl.federated_map(fl.tf_computation(lambda x: x), twice)), twice

    with fl.trace() as trace:
        program([16.0])
    assert trace.steps == ["root", "root_2", "lambda_1", "mean_root", "root_3", "federated_mean"]
    steps = {step.name: step for step in trace.runs[0].steps}
    names = {step.id: step.name for step in steps.values()}
    assert [names[i] for i in steps["root_3"].inputs] == ["lambda_1"]
    assert [names[i] for i in steps["result"].inputs] == ["federated_mean", "root_2"]
    assert names[steps["root_3"].parent] == "mean_root"
    assert steps["root"].source.text.startswith("twice = ")
    assert [span.name for span in trace.runs[0].spans] == ["compile", "invoke"]


def test_events_know_clients_types_bytes_and_lines(every_stack):
    vectors = fl.type_at_clients((tf.int32, [None]))
    with fl.trace() as trace:
        fl.federated_computation(lambda v: v, vectors)({"ann": [1, 2], "bo": [1, 2, 3, 4, 5]})
    table = trace.to_dataframe()
    fetched = table[(table.kind == "EagerTFExecutor") & (table.op == "compute")]
    assert sorted(sum(fetched.clients, ())) == ["ann", "bo"]
    assert fetched.bytes.sum() == 8 + 20
    assert set(fetched.placement) == {"clients"}
    assert all(source.startswith("test_records.py, line") for source in table.source)
    assert len(table) == len(trace.events)


def test_rounds_count_the_calls_of_each_computation_in_each_trace():
    with fl.trace() as outer:
        total([1])
        with fl.trace() as inner:
            total([1, 2])
            mean_root([1.0])
    total([1])
    assert [(run.name, run.round) for run in outer.runs] == [
        ("total", 1),
        ("total", 2),
        ("mean_root", 1),
    ]
    assert [run.round for run in inner.runs] == [1, 1]
    assert "total, round 2" in outer.placements(round=2).text
    assert "total, round 1" in outer.tree(round=1, computation="total").text
    assert [run.name for run in fl.last_trace().runs] == ["mean_root"]
    with pytest.raises(ValueError, match="no round 3: it has rounds 1 to 2"):
        outer.calls(round=3)
    with pytest.raises(ValueError, match="only of total, mean_root"):
        outer.calls(computation="other")


def test_a_call_with_bad_arguments_is_recorded_too():
    with fl.trace() as trace, pytest.raises(TypeError):
        total(["one"])
    assert "expected int32" in trace.runs[0].error
    assert "expected int32" in repr(trace)


def test_tracing_changes_no_result(every_stack):
    data = list(np.random.default_rng(0).random(30))
    with fl.trace():
        traced = one_round(0.3, data)
    assert traced == one_round(0.3, data)


def test_one_huge_call_stops_keeping_events_but_keeps_counting():
    async def drive():
        executor = fl.framework.EagerTFExecutor()
        for number in range(10):
            await executor.create_value(number)

    recorder = Recorder(Run("many"), Budget(4 * 5 * EVENT_BYTES))
    with call_state.changed(scope=scopes.Scope(recorder)):
        asyncio.run(drive())
    assert (len(recorder.run.events), recorder.run.dropped_events) == (4, 6)
