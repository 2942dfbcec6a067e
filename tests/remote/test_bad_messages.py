"""Whatever a worker or a driver is sent, it answers clearly and goes on."""

import asyncio
import contextlib
import random

import grpc
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

import fedlab as fl
from fedlab.framework import RemoteExecutor
from fedlab.proto import executor_pb2 as pb
from fedlab.proto.executor_pb2_grpc import ExecutorGroupStub
from fedlab.wire import tensors
from tests.remote.hosts import Wrapper, hosted, over
from tests.support.programs import FLOATS, mean_root, total
from tests.wire.test_compact import spoilt


def status_of(send, request):
    with pytest.raises(grpc.RpcError) as caught:
        send(request)
    return caught.value.code().name


def counted(*counts, uri="clients"):
    entries = [{"placement": {"uri": uri}, "cardinality": count} for count in counts]
    return pb.GetExecutorRequest(cardinalities=entries)


def test_bad_requests_get_their_status(worker, mode):
    stub = worker.stub(mode)
    known = stub.get_executor(pb.GetExecutorRequest()).executor
    vast = tensors.pack(
        "TensorProto", tf.make_tensor_proto(0.0, shape=[2**20] * 2).SerializeToString()
    )
    one = fl.framework.serialize_value(1)[0]

    def value(value, **more):
        return pb.CreateValueRequest(executor=known, value=value, **more)

    stub.create_value(value(one, caller={"value_id": "mine"}))
    pick = pb.CreateSelectionRequest(executor=known, source_ref={"id": "mine"})
    for send, request, status in [
        (stub.compute, pb.ComputeRequest(executor={"id": "?"}), "FAILED_PRECONDITION"),
        (stub.dispose, pb.DisposeRequest(executor={"id": "?"}), "FAILED_PRECONDITION"),
        (
            stub.compute,
            pb.ComputeRequest(executor=known, value_ref={"id": "?" * 9999}),
            "NOT_FOUND",
        ),
        (stub.create_selection, pick, "INVALID_ARGUMENT"),
        (stub.create_value, value({}), "INVALID_ARGUMENT"),
        (stub.create_value, value({"array": {"data": {"block": 3}}}), "INVALID_ARGUMENT"),
        (stub.create_value, value({"tensor": vast}), "RESOURCE_EXHAUSTED"),
        (stub.create_value, value(one, caller={"value_id": "mine"}), "ALREADY_EXISTS"),
        (stub.create_value, value(one, caller={"first_client": -1}), "INVALID_ARGUMENT"),
        (stub.get_executor, counted(1, uri="moon"), "INVALID_ARGUMENT"),
        (stub.get_executor, counted(-1), "INVALID_ARGUMENT"),
        (stub.get_executor, counted(1, 2), "INVALID_ARGUMENT"),
        (stub.get_executor, counted(2**31 - 1), "RESOURCE_EXHAUSTED"),
    ]:
        assert status_of(send, request) == status
    garbage = worker.channel.unary_unary("/fedlab.v0.ExecutorGroup/Compute")
    assert status_of(garbage, b"\xff") == "INTERNAL"  # As gRPC specifies.
    with over(stub):
        assert total([1, 2]) == 3


def test_drivers_do_not_see_each_others_values(worker):
    mine, theirs = (RemoteExecutor(worker.stub()) for _ in range(2))
    for executor in (mine, theirs):
        executor.set_cardinalities({})
    secret = asyncio.run(theirs.create_value(1))
    request = pb.ComputeRequest(executor=mine._link.id, value_ref=secret.internal_representation)
    assert status_of(mine._stub.compute, request) == "NOT_FOUND"


HELLO = {"envelope": [{"method": "Hello", "body": pb.HelloRequest(driver="d").SerializeToString()}]}


@pytest.mark.parametrize(
    ("frames", "status"),
    [
        ([{"envelope": [{"method": "Status"}]}], "INVALID_ARGUMENT"),
        ([HELLO, HELLO], "INVALID_ARGUMENT"),
        ([HELLO, {"chunk": b"x"}], "INVALID_ARGUMENT"),
        ([HELLO, {"envelope": [{"size": [1]}]}, {"chunk": b"xx"}], "INVALID_ARGUMENT"),
        ([HELLO, {"envelope": [{"size": [1]}, {}]}], "INVALID_ARGUMENT"),
        ([HELLO, {"envelope": [{"size": [-1]}]}], "INVALID_ARGUMENT"),
        ([HELLO, {"envelope": [{"size": [2**40]}]}], "RESOURCE_EXHAUSTED"),
    ],
)
def test_a_bad_frame_ends_its_stream_only(worker, frames, status):
    stream = ExecutorGroupStub(worker.channel).Exchange(pb.Frame(**frame) for frame in frames)
    assert status_of(list, stream) == status
    assert worker.stub().status().executors == 0


def test_a_wrong_token_is_not_tried_again(mode, recwarn):
    class Guard(grpc.ServerInterceptor):
        def intercept_service(self, continuation, details):
            return grpc.stream_stream_rpc_method_handler(
                lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")
            )

    with (
        hosted(interceptors=[Guard()]) as worker,
        over(worker.stub(mode, token="wrong")),
        pytest.raises(fl.WorkerError, match="worker 0 refused the token"),
    ):
        total([1])
    assert not [w for w in recwarn if "again" in str(w.message)]


def test_spoilt_replies_give_a_result_or_a_clear_error(worker):
    chance, replies = random.Random(0), []

    class Replaying(Wrapper):
        def compute(self, request):
            replies.append(None if replies else super().compute(request))
            while True:
                with contextlib.suppress(DecodeError):
                    return pb.ComputeResponse.FromString(spoilt(replies[0], chance))

    async def drive():
        value = await executor.create_value([1.0, 2.0], FLOATS)
        for _ in range(300):
            with contextlib.suppress(fl.WorkerError):
                await value.compute()

    executor = RemoteExecutor(Replaying(worker.stub()))
    executor.set_cardinalities({fl.CLIENTS: 2})
    with fl.trace():
        asyncio.run(drive())
    with over(worker.stub()):
        assert mean_root([4.0]) == 2.0
