"""The service on a plain gRPC server in this process, as a user would host it."""

import asyncio
import concurrent.futures
import contextlib

import grpc
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import ExecutorService, RemoteExecutor, RemoteExecutorGrpcStub
from fedlab.proto import executor_pb2 as pb
from tests.support.programs import mean_root, scale, total


@pytest.fixture
def service():
    factory = fl.framework.local_executor_factory()
    made = ExecutorService(factory)
    yield made
    made.close()
    factory.close()


@contextlib.contextmanager
def served(service):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        server = grpc.server(pool)
        service.add_to_server(server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as opened:
            yield opened
        server.stop(0).wait()


@pytest.fixture
def channel(service):
    with served(service) as opened:
        yield opened


def test_a_service_over_a_remote_stack_is_an_aggregator(channel):
    with (
        contextlib.closing(fl.framework.remote_executor_factory([channel, channel])) as below,
        contextlib.closing(ExecutorService(below)) as aggregator,
        served(aggregator) as upper,
        fl.backends.native.create_remote_execution_context([channel, upper]),
        fl.trace() as trace,
    ):
        assert mean_root([1.0, 4.0, 9.0, 16.0, 25.0]) == 3.0
        with pytest.raises(fl.ClientError) as caught:
            mean_root({"a": 1.0, "b": -1.0, "c": 1.0, "d": -1.0})
    assert caught.value.clients == ["b", "d"]
    processes = {executor.process for executor in trace.executors.values()}
    assert processes == {"driver", "worker 0", "worker 1", "worker 1/worker 0", "worker 1/worker 1"}


def test_a_remote_executor_alone_and_the_disposal_of_its_values(service, channel):
    executor = RemoteExecutor(RemoteExecutorGrpcStub(channel), dispose_batch_size=5)
    executor.set_cardinalities({fl.CLIENTS: 1})
    (session,) = service._sessions.values()

    async def drive():
        for number in range(50):
            argument = await executor.create_struct([await executor.create_value(2.0)] * 2)
            result = await executor.create_call(await executor.create_value(scale), argument)
            assert await (await executor.create_selection(result, 0)).compute() == 4.0, number
            assert len(session.values) < 15

    asyncio.run(drive())
    executor.close()
    assert not service._sessions


def test_a_call_is_tried_again_when_the_worker_has_forgotten_its_executor(service, channel):
    with fl.framework.ExecutionContext(fl.framework.remote_executor_factory([channel])):
        assert mean_root([4.0]) == 2.0
        service.close()
        with fl.trace() as trace, pytest.warns(UserWarning, match="worker 0 were lost"):
            assert mean_root([9.0]) == 3.0
    attempts = [span for span in trace.runs[0].spans if span.name == "invoke"]
    assert [bool(span.error) for span in attempts] == [True, False]


def test_bad_requests_get_their_status_and_the_service_goes_on(channel):
    stub = RemoteExecutorGrpcStub(channel)
    known = stub.get_executor(pb.GetExecutorRequest()).executor
    for send, request, status in [
        (stub.compute, pb.ComputeRequest(executor={"id": "?"}), "FAILED_PRECONDITION"),
        (stub.compute, pb.ComputeRequest(executor=known, value_ref={"id": "?"}), "NOT_FOUND"),
        (stub.create_value, pb.CreateValueRequest(executor=known), "INVALID_ARGUMENT"),
        (stub.get_executor, pb.GetExecutorRequest(cardinalities=[{}]), "INVALID_ARGUMENT"),
    ]:
        with pytest.raises(grpc.RpcError) as caught:
            send(request)
        assert caught.value.code().name == status
    executor = RemoteExecutor(stub)
    executor.set_cardinalities({})
    assert str(asyncio.run(executor.create_value(1, tf.int32)).type_signature) == "int32"


def test_a_pool_of_a_fixed_stack_and_a_remote_executor(channel):
    fixed = fl.framework.local_executor_factory().create_executor({fl.CLIENTS: 2})
    factory = fl.framework.worker_pool_executor_factory(
        [fixed, RemoteExecutor(RemoteExecutorGrpcStub(channel))]
    )
    with fl.framework.ExecutionContext(factory):
        assert [total([1] * count) for count in (2, 5, 3, 5)] == [2, 5, 3, 5]
        with pytest.raises(fl.CardinalityError, match="holds 2 clients, but the call has 1"):
            total([1])


def test_data_is_loaded_in_the_worker(channel, service):
    backend = fl.framework.DataBackendExample({"a": [1, 2], "b": [30]})
    service._factory = fl.framework.local_executor_factory(
        leaf_executor_fn=lambda _: fl.framework.DataExecutor(
            fl.framework.EagerTFExecutor(), backend
        )
    )
    rows = fl.SequenceType(tf.int32)
    program = fl.federated_computation(lambda d: fl.sequence_sum(d), fl.type_at_clients(rows))
    with fl.backends.native.create_remote_python_execution_context([channel]):
        assert program(fl.framework.CreateDataDescriptor(["a", "b"], rows)) == [3, 30]
        with pytest.raises(ValueError, match="no URI 'c'"):
            program(fl.framework.CreateDataDescriptor(["c"], rows))
    service._factory.close()
