"""The service on a plain gRPC server in this process, as a user would host it."""

import asyncio
import contextlib

import grpc
import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import (
    ExecutorService,
    RemoteExecutor,
    RemoteExecutorGrpcStub,
)
from fedlab.records.captured.series import Absent
from fedlab.records.log import RunLog
from fedlab.remote.statuses import StatusError
from tests.remote.hosts import (
    Wrapper,
    assert_nested,
    echo,
    eventually,
    hosted,
    over,
    without_collector,
)
from tests.support.programs import FLOATS, mean_root, one_round, scale, total


def test_a_service_over_a_remote_stack_is_an_aggregator(worker, mode):
    below = fl.framework.remote_executor_factory_from_stubs(
        [worker.stub(mode, f"worker {i}") for i in range(2)]
    )
    with (
        hosted(below) as upper,
        over(worker.stub(mode), upper.stub(mode, "worker 1")),
        fl.trace() as trace,
    ):
        assert mean_root([1.0, 4.0, 9.0, 16.0, 25.0]) == 3.0
        with pytest.raises(fl.ClientError) as caught:
            mean_root({"a": 1.0, "b": -1.0, "c": 1.0, "d": -1.0})
    assert caught.value.clients == ["b", "d"]
    processes = {executor.process for executor in trace.executors.values()}
    assert processes == {"driver", "worker 0", "worker 1", "worker 1/worker 0", "worker 1/worker 1"}
    for run in trace.runs:  # An executor is said to be on the thread that makes its calls.
        for call in (event for event in run.events if event.op == "create_call"):
            assert call.placement != "clients" or run.executors[call.executor].thread == call.thread
    assert_nested(trace)


def test_a_remote_executor_alone_and_the_disposal_of_its_values(worker, mode):
    stub = worker.stub(mode)
    executor = RemoteExecutor(stub, dispose_batch_size=5)
    executor.set_cardinalities({fl.CLIENTS: 1})

    async def drive():
        for number in range(20):
            argument = await executor.create_struct([await executor.create_value(2.0)] * 2)
            result = await executor.create_call(await executor.create_value(scale), argument)
            assert await (await executor.create_selection(result, 0)).compute() == 4.0, number
            assert 0 < stub.status().live_values < 10

    asyncio.run(drive())
    assert stub.status().live_values == 0
    executor.close()
    assert stub.status().executors == 0


def test_live_values_return_to_zero_after_each_round(worker, mode):
    stub = worker.stub(mode)
    with over(stub), without_collector():
        for _ in range(3):
            with fl.trace():
                one_round(2.0, [1.0, 2.0, 3.0])
            assert stub.status().live_values == 0


def test_a_pool_of_a_fixed_stack_and_a_remote_executor(worker):
    fixed = fl.framework.local_executor_factory().create_executor({fl.CLIENTS: 2})
    factory = fl.framework.worker_pool_executor_factory([fixed, RemoteExecutor(worker.stub())])
    with fl.framework.ExecutionContext(factory):
        assert [total([1] * count) for count in (2, 5, 3, 5)] == [2, 5, 3, 5]
        with pytest.raises(fl.CardinalityError, match="holds 2 clients, but the call has 1"):
            total([1])


def test_data_is_loaded_in_the_worker_and_an_error_names_worker_and_client(mode):
    backend = fl.framework.DataBackendExample({"a": [1, 2], "b": [30]})
    factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda _: fl.framework.DataExecutor(
            fl.framework.EagerTFExecutor(), backend
        )
    )
    rows = fl.SequenceType(tf.int32)
    program = fl.federated_computation(lambda d: fl.sequence_sum(d), fl.type_at_clients(rows))
    with hosted(factory) as worker, over(worker.stub(mode)):
        assert program(fl.framework.CreateDataDescriptor(["a", "b"], rows)) == [3, 30]
        with pytest.raises(ValueError, match=r"On worker 0: .*no URI 'c'") as caught:
            program(fl.framework.CreateDataDescriptor(["a", "c"], rows))
    assert "It was for client 1." in caught.value.__notes__


@fl.tf_computation(tf.float32)
def tell(x):
    tf.print("secret", x)
    return x / 0.0


@fl.federated_computation(FLOATS)
def told(values):
    return fl.federated_sum(fl.federated_map(tell, values))


def test_values_and_prints_stay_in_a_worker_that_does_not_share_them(capsys):
    with hosted(share_values=False) as worker, over(worker.stub()), fl.trace() as trace:
        told({"ann": 1.0, "bo": 2.0})
    (run,) = trace.runs
    (step,) = [step for step in run.steps if step.name == "tell"]
    (series,) = run.step_values[step.id].output.series
    assert series.row(0) == Absent("withheld", "worker 0 was started without --share-values.")
    summary = series.summary
    assert (summary.sizes.tolist(), summary.norms, summary.flaws) == ([4, 4], None, None)
    assert not step.printed
    assert "[client 1] secret 2" in capsys.readouterr().err  # The worker knows no labels.


def test_datasets_stay_in_a_worker_that_shares_only_tensors():
    count = fl.tf_computation(lambda n: tf.data.Dataset.range(n), tf.int64)
    program = fl.federated_computation(
        lambda n: fl.sequence_sum(fl.federated_map(count, n)), fl.type_at_clients(tf.int64)
    )
    with hosted(share_datasets=False) as worker, over(worker.stub()), fl.trace() as trace:
        assert program([3]) == [3]
    (run,) = trace.runs
    step, _ = [step for step in run.steps if step.operator == "federated_map"]
    assert run.step_values[step.id].output.series[0].row(0) == Absent("dataset")


def test_a_worker_keeps_a_trace_of_its_own(mode, tmp_path):
    log = RunLog()
    with hosted(log=log) as worker, over(worker.stub(mode)):
        mean_root([1.0, 4.0])
        mean_root([1.0, 4.0])
        with pytest.raises(fl.ClientError):
            mean_root([1.0, -4.0])
    fl.Trace(log).save(tmp_path / "worker.fedtrace")
    trace = fl.load_trace(tmp_path / "worker.fedtrace")
    assert [(run.round, bool(run.error)) for run in trace.runs] == [
        (1, False),
        (2, False),
        (3, True),
    ]
    assert trace.runs[0].counts == trace.runs[1].counts
    assert_nested(trace)
    assert "EagerTFExecutor" in trace.tree(round=1).dot
    # Whether a bar has room for its function's name depends on the times, so the events tell that.
    assert any(e.op == "create_call" and e.label == "root" for e in trace.runs[0].events)
    assert "Timeline of" in trace.timeline(round=1).svg


def test_a_stub_of_ones_own_carries_large_values_and_has_them_freed(worker, mode):
    stub, value = Wrapper(worker.stub(mode)), np.arange(1_500_000, dtype=np.float32)
    with over(stub):
        np.testing.assert_array_equal(echo(tf.float32, [None])([value])[0], value)
        eventually(lambda: stub.inner.status().live_values == 0)
    assert stub.seen[:4] == ["get_executor", "create_value", "compute", "dispose"]


def test_a_subclass_sees_each_request_and_a_loss_is_tried_again(worker):
    class Flaky(RemoteExecutorGrpcStub):
        codes = iter([grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.FAILED_PRECONDITION])

        def create_call(self, request):
            if code := next(self.codes, None):
                raise StatusError(code, "")
            return super().create_call(request)

    with (
        contextlib.closing(Flaky(worker.channel)) as stub,
        over(stub),
        fl.trace() as trace,
        pytest.warns(UserWarning, match=r"(connection to|values on) worker (was|were) lost"),
    ):
        assert mean_root([9.0]) == 3.0
    attempts = [span for span in trace.runs[0].spans if span.name == "invoke"]
    assert [bool(span.error) for span in attempts] == [True, True, False]


def test_a_server_with_no_stream_gets_unary_calls(monkeypatch, mode):
    monkeypatch.delattr(ExecutorService, "Exchange")
    with hosted() as worker, over(worker.stub(mode)):
        assert mean_root([1.0, 9.0]) == 2.0
