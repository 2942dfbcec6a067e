"""Workers on plain gRPC servers with default limits, as a user would host them."""

import concurrent.futures
import contextlib
import ctypes
import gc
import sys
import time

import grpc

import fedlab as fl
from fedlab.framework import ExecutorService, RemoteExecutorGrpcStub, RemoteExecutorStub

NO_PROXY = [("grpc.enable_http_proxy", 0)]


class Host:
    def __init__(self, port, resources, service=None, options=()):
        self.port, self.service, self._resources = port, service, resources
        channel = grpc.insecure_channel(f"127.0.0.1:{port}", [*NO_PROXY, *options])
        self.channel = resources.enter_context(channel)

    def stub(self, mode="REQUEST_REPLY", name="worker 0", **options):
        stub = RemoteExecutorGrpcStub(self.channel, name=name, rpc_mode=mode, **options)
        self._resources.callback(stub.close)
        return stub


class Wrapper(RemoteExecutorStub):
    """A user's own transport."""

    is_ready = True

    def __init__(self, inner):
        self.inner, self.seen = inner, []

    def _forward(name):
        def method(self, request):
            self.seen.append(name)
            return getattr(self.inner, name)(request)

        return method

    get_executor, dispose_executor = _forward("get_executor"), _forward("dispose_executor")
    create_value, create_call = _forward("create_value"), _forward("create_call")
    create_struct, create_selection = _forward("create_struct"), _forward("create_selection")
    compute, dispose = _forward("compute"), _forward("dispose")


def serve(service, port=0, interceptors=()):
    """With one request thread, since the service should need none of them."""
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), interceptors=interceptors)
    service.add_to_server(server)
    port = server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    return server, port


@contextlib.contextmanager
def hosted(factory=None, *, port=0, interceptors=(), **options):
    with contextlib.ExitStack() as resources:
        factory = factory or fl.framework.local_executor_factory()
        resources.callback(factory.close)
        service = ExecutorService(factory, **{"share_values": True} | options)
        resources.callback(service.close)
        server, port = serve(service, port, interceptors)
        resources.callback(lambda: server.stop(0).wait())
        yield Host(port, resources, service)


def over(*stubs):
    factory = fl.framework.remote_executor_factory_from_stubs(stubs)
    return fl.framework.ExecutionContext(factory, fl.framework.transform_to_native_form)


def echo(*member):
    return fl.federated_computation(lambda v: v, fl.type_at_clients(fl.TensorType(*member)))


def hold_the_gil(seconds):
    if sys.platform == "win32":
        ctypes.PyDLL("kernel32").Sleep(1000 * seconds)
    else:
        ctypes.PyDLL(None).sleep(seconds)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)


@contextlib.contextmanager
def without_collector():
    """So that a value in a reference cycle stays alive."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def assert_nested(trace):
    events = {event.id: event for event in trace.events}
    for event in events.values():
        if event.parent is not None:
            parent = events[event.parent]
            assert parent.start <= event.start <= event.end <= parent.end
