"""The context whose workers Ray places and restarts."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError

from fedlab.language.errors import WorkerError, short_tracebacks
from fedlab.language.support.arguments import check_whole
from fedlab.runtime.stacks.layout import Layout
from fedlab.workers import context, hosting
from fedlab.workers.context import Transport, Worker, WorkerContext
from fedlab.workers.ray.actor import ServiceActor
from fedlab.workers.ray.instance import connection
from fedlab.workers.ray.stub import RayStub

START_SECONDS = 180.0

# No CPU is reserved, so that any number of workers fit, as on localhost.
_DEFAULT_OPTIONS = {"num_cpus": 0, "scheduling_strategy": "SPREAD", "max_restarts": -1}
# Ray must not send a request again: the values that it names died with the process.
_FIXED_OPTIONS = {"max_task_retries": 0, "max_concurrency": 16}


class RayWorker(Worker):
    """A worker that is a Ray actor."""

    supported_actions = ("kill", "restart")
    _stub: RayStub

    def __init__(
        self, settings: hosting.Settings, transport: Transport, options: Mapping[str, Any]
    ) -> None:
        kind: Any = ray.remote(concurrency_groups={"prompt": 2})(ServiceActor)
        chosen = {**_DEFAULT_OPTIONS, **options, **_FIXED_OPTIONS}
        self._actor = kind.options(**chosen).remote(vars(settings))
        stub = RayStub(
            self._actor, settings.name, transport.heartbeat_timeout, transport.max_value_bytes
        )
        super().__init__(stub, None)

    def kill(self) -> None:
        """Ends the process at once. Ray starts another, which rejoins when it is ready."""
        if self._stub._is_closed:
            return
        pid = self.pid
        ray.kill(self._actor, no_restart=False)
        deadline = time.monotonic() + START_SECONDS
        while pid and self.pid == pid and time.monotonic() < deadline:  # Ray does not wait for it.
            time.sleep(0.02)

    @short_tracebacks()
    def restart(self) -> None:
        """Replaces the process, and returns when the new one is ready."""
        if self._stub._is_closed:
            raise RuntimeError(f"Cannot restart {self.name}: its context is closed.")
        self.kill()
        _wait_until_ready([self])
        self._on_rejoin(self._stub)

    def _close(self) -> None:
        self._stub.close()
        if ray.is_initialized():
            ray.kill(self._actor)

    def _summary(self) -> str:
        return "a Ray actor"


def _wait_until_ready(workers: Sequence[RayWorker]) -> None:
    deadline = time.monotonic() + START_SECONDS
    for worker in workers:
        while not _has_started(worker, max(0.1, deadline - time.monotonic())):
            if time.monotonic() > deadline:
                raise WorkerError(
                    f"Could not start {worker.name}: it was not ready after {START_SECONDS:g} s. "
                    "Check that a Ray node has the resources that `actor_options` asks for."
                )
            time.sleep(0.1)


def _has_started(worker: RayWorker, seconds: float) -> bool:
    try:
        problem = ray.get(worker._actor.ping.remote(), timeout=seconds)
    except RayActorError as error:
        if not error.actor_init_failed:
            return False  # It is being restarted.
        problem = str(error).strip().splitlines()[-1]
    except GetTimeoutError:
        return False
    if problem:
        raise WorkerError(f"Could not start {worker.name}. {problem}")
    return True


def start_actors(
    workers: int,
    address: str | None,
    backends: context.Backends,
    actor_options: Mapping[str, Any],
    layout: Layout,
    transport: Transport,
) -> WorkerContext[RayWorker]:
    check_whole("workers", workers, 1)
    if address is not None and not isinstance(address, str):
        raise TypeError(f"`address` must be a string such as 'auto', got {address!r}.")
    settings = context.settings_of_each(workers, backends, layout, transport)
    with contextlib.ExitStack() as resources:
        resources.enter_context(connection.shared(None if address == "local" else address))
        started = []
        for own in settings:
            started.append(RayWorker(own, transport, actor_options))
            resources.callback(started[-1]._close)
        _wait_until_ready(started)
        same_data = context.have_same_data(settings)
        return WorkerContext(started, layout, transport, resources, same_data=same_data)
