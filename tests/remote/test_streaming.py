"""Pipelined operations give what a call for each operation gives."""

import asyncio
import collections
import threading

import grpc
import pytest

import fedlab as fl
from fedlab.framework import EagerTFExecutor, RemoteExecutor
from fedlab.remote import pipeline
from fedlab.remote.stubs import RPC_MODES
from tests.remote.hosts import assert_nested, hosted, over
from tests.remote.test_service import told
from tests.support.programs import FLOATS, mean_root, one_round
from tests.tracing.test_completeness import run_counted, traced_by_pid


class Methods(grpc.ServerInterceptor):
    def __init__(self):
        self.seen = collections.Counter()

    def intercept_service(self, continuation, details):
        self.seen[details.method.rpartition("/")[2]] += 1
        return continuation(details)


def test_each_mode_makes_the_calls_that_it_says(mode):
    methods = Methods()
    with hosted(interceptors=[methods]) as worker, over(worker.stub(mode)):
        assert mean_root([1.0, 9.0]) == 2.0
    assert methods.seen["Exchange"] == 1
    assert methods.seen["CreateCall"] == (0 if mode == "STREAMING" else 2)


def test_only_calls_and_results_are_waited_for():
    may_go_on = threading.Event()

    class Held(EagerTFExecutor):
        async def create_value(self, value, type_spec=None):
            assert may_go_on.wait(60)
            return await super().create_value(value, type_spec)

    async def drive(executor):
        async with pipeline.settled():
            placed = await executor.create_value([1.0, 2.0], FLOATS)
            picked = await executor.create_selection(await executor.create_struct([placed]), 0)
            may_go_on.set()
            return await picked.compute()

    with hosted(fl.framework.local_executor_factory(leaf_executor_fn=Held)) as worker:
        executor = RemoteExecutor(worker.stub("STREAMING"))
        executor.set_cardinalities({fl.CLIENTS: 2})
        with fl.trace() as trace:
            assert asyncio.run(drive(executor)) == [1.0, 2.0]
    assert any(executor.kind == "Held" for executor in trace.executors.values())
    assert_nested(trace)


ignoring = fl.federated_computation(lambda _: fl.federated_value(1, fl.SERVER), FLOATS)


def story(worker, mode, capsys):
    with over(worker.stub(mode), worker.stub(mode, "worker 1")), fl.trace() as trace:
        results = [one_round(2.0, [1.0, 2.0, 3.0]), told({"ann": 1.0, "bo": 2.0}), ignoring([1.0])]
        with pytest.raises(fl.ClientError) as caught:
            mean_root({"a": 4.0, "b": -1.0, "c": -1.0})
    assert_nested(trace)
    kinds = trace.executors
    events = collections.Counter(
        (kinds[e.executor].kind, e.op, e.clients, e.label, e.type, e.error) for e in trace.events
    )
    survivor = trace.client_values("root")["a"]
    return results, str(caught.value), survivor, capsys.readouterr().err, events


def test_results_errors_prints_and_events_are_the_same(worker, capsys):
    unary, streamed = (story(worker, mode, capsys) for mode in RPC_MODES)
    assert streamed == unary
    assert streamed[2] == 2.0
    assert "[client 'bo'] secret 2" in streamed[3]


def test_every_operation_is_recorded_once():
    with hosted() as worker:
        trace, counted = run_counted(lambda: over(worker.stub("STREAMING")))
    assert list(traced_by_pid(trace).values()) == [counted]


@pytest.mark.parametrize("program", [mean_root, ignoring])
def test_a_value_that_a_worker_refuses_fails_the_call_even_if_it_is_not_used(program, mode):
    class Picky(EagerTFExecutor):
        async def create_value(self, value, type_spec=None):
            raise ValueError("not today")

    factory = fl.framework.local_executor_factory(leaf_executor_fn=Picky)
    with (
        hosted(factory) as worker,
        over(worker.stub(mode)),
        fl.trace() as trace,
        pytest.raises(ValueError, match="On worker 0: not today") as caught,
    ):
        program({"ann": 1.0})
    assert "It was for client 'ann'." in caught.value.__notes__
    remote = next(e for e in trace.events if trace.executors[e.executor].kind == "RemoteExecutor")
    assert (remote.op, "not today" in remote.error) == ("create_value", True)


def test_a_list_of_the_wrong_length_is_refused_at_once(worker, mode):
    executor = RemoteExecutor(worker.stub(mode))
    executor.set_cardinalities({fl.CLIENTS: 2})
    with pytest.raises(fl.CardinalityError, match="has 2 clients"):
        asyncio.run(executor.create_value([1.0], FLOATS))
