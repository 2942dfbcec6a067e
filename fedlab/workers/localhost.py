"""The context that starts its own workers."""

import contextlib
import numbers

import grpc

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.remote import stubs
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.factories import check_count
from fedlab.runtime.layout import Layout
from fedlab.runtime.remote_stacks import remote_executor_factory_from_stubs
from fedlab.workers import process

MAX_WORKERS = 64
START_SECONDS = 90.0


class LocalhostContext(ExecutionContext):
    """Runs the clients in `workers`, processes that end with it."""

    def __init__(self, workers: int, layout: Layout, timeout: float) -> None:
        check_count("workers", workers, 1)
        if workers > MAX_WORKERS:
            raise ValueError(
                f"workers must be at most {MAX_WORKERS}, not {workers}. Each is a process with its "
                "own TensorFlow, and each can serve thousands of clients."
            )
        if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        in_worker = {
            "max_fanout": layout.max_fanout,
            "clients_per_thread": layout.clients_per_thread,
        }
        with contextlib.ExitStack() as resources:
            started: list[process.Worker] = []
            for index in range(workers):
                started.append(process.Worker(f"worker {index}", in_worker))
                resources.callback(started[-1].kill)
            process.wait_until_ready(started, START_SECONDS)
            factory = remote_executor_factory_from_stubs(
                [_connect(worker, resources) for worker in started],
                max_fanout=layout.max_fanout,
                default_num_clients=layout.default_num_clients,
            )
            super().__init__(factory, transform_to_native_form)
            self._engine.resources.push(resources.pop_all())
        self._engine.timeout = timeout
        self.workers: tuple[process.Worker, ...] = tuple(started)

    def _rows(self) -> list[tuple[str, str]]:
        workers = [(w.name, f"pid {w.pid} at {w.address}, {w._state}") for w in self.workers]
        return [*super()._rows(), *workers]


def _connect(worker: process.Worker, resources: contextlib.ExitStack) -> stubs.RemoteExecutorStub:
    # An HTTP proxy from the environment would be sent the token, and cannot reach loopback.
    options = [*stubs.MESSAGE_LIMITS, ("grpc.enable_http_proxy", 0)]
    channel = resources.enter_context(grpc.insecure_channel(worker.address, options))
    return stubs.RemoteExecutorGrpcStub(channel, token=worker._token, name=worker.name)
