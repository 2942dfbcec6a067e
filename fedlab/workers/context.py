"""What the contexts over workers share: their options, and a handle on each worker."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.graphs import has_tensorflow
from fedlab.language.support.arguments import check_whole
from fedlab.remote import stubs
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.engine import DEFAULT_TIMEOUT
from fedlab.runtime.stacks import worker_health
from fedlab.runtime.stacks.client_assignment import Topology
from fedlab.runtime.stacks.layout import Layout
from fedlab.runtime.stacks.remote_factory import RemoteExecutorFactory
from fedlab.workers import hosting

if TYPE_CHECKING:
    from fedlab.workers.monitor import Monitor

Backends = str | Sequence[str] | None


@dataclasses.dataclass(frozen=True)
class Transport:
    """How a driver talks to its workers."""

    timeout: float = DEFAULT_TIMEOUT
    max_value_bytes: int = stubs.DEFAULT_MAX_VALUE_BYTES
    rpc_mode: str = "REQUEST_REPLY"

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, numbers.Real) or not float(self.timeout) > 0:
            raise ValueError(
                f"`timeout` must be a positive number of seconds, got {self.timeout!r}."
            )
        stubs.check_rpc_mode(self.rpc_mode)
        check_whole("max_value_bytes", self.max_value_bytes, 1)

    @property
    def heartbeat_timeout(self) -> float:
        return worker_health.heartbeat_timeout(float(self.timeout))

    def stub_options(self) -> dict[str, Any]:
        return {
            "rpc_mode": self.rpc_mode,
            "patience": self.heartbeat_timeout,
            "max_value_bytes": self.max_value_bytes,
        }

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        usual = vars(Transport())
        return {name: value for name, value in vars(self).items() if value != usual[name]}


def settings_of_each(
    workers: int, backends: Backends, layout: Layout, transport: Transport
) -> list[hosting.Settings]:
    each: Sequence[Any] = backends if isinstance(backends, list | tuple) else [backends] * workers
    if len(each) != workers:
        raise ValueError(
            f"`data_backend` must be one name, or one for each of {workers} workers; got "
            f"{len(each)} names."
        )
    for name in each if backends is not None else ():
        hosting.check_backend_name(name)
    options = transport.max_value_bytes, layout.max_fanout, layout.clients_per_thread
    ours: dict[str, Any] = {"takes_code": True, "needs_tensorflow": has_tensorflow()}
    return [
        hosting.Settings(f"worker {at}", *options, name, **ours) for at, name in enumerate(each)
    ]


def have_same_data(settings: Sequence[hosting.Settings]) -> bool:
    return len({one.data_backend for one in settings}) == 1


class Worker:
    """A handle on one worker of a context.

    Attributes:
        name: What traces and errors call it.
        address: Its `"HOST:PORT"`, or None if it is reached in another way.
    """

    supported_actions: tuple[str, ...] = ()
    """The methods that stop or start it."""

    def __init__(self, stub: stubs.RemoteExecutorStub, address: str | None) -> None:
        self.name, self.address = stub.name, address
        self._stub = stub
        self._on_rejoin: Callable[[stubs.RemoteExecutorStub], None] = lambda _: None

    @property
    def pid(self) -> int | None:
        """The id of its process, or None if it does not answer."""
        status = self._stub.status()
        return status.pid if status else None

    @property
    def live_values(self) -> int | None:
        """How many values it holds for all its drivers, or None if it does not answer."""
        return self.status()[2]

    def kill(self) -> None:
        """Ends the worker's process. Only for `localhost` and `ray` workers."""
        self._refuse("kill")

    def restart(self) -> None:
        """Replaces the worker's process. Only for `localhost` and `ray` workers."""
        self._refuse("restart")

    def pause(self) -> None:
        """Freezes the worker's process. Only for `localhost` workers."""
        self._refuse("pause")

    def resume(self) -> None:
        """Lets a paused worker run again. Only for `localhost` workers."""
        self._refuse("resume")

    def _refuse(self, action: str) -> NoReturn:
        offered = " and ".join(f"{name}()" for name in self.supported_actions)
        reason = f"it has only {offered}" if offered else "this context did not start it"
        raise NotImplementedError(
            f"Cannot {action} {self.name}: {reason}. Use a worker of fl.contexts.localhost()."
        )

    def status(self) -> tuple[str, int | None, int | None]:
        """Its state in a word, its pid, and its live values."""
        status = self._stub.status()
        return ("running", status.pid, status.live_values) if status else ("silent", None, None)

    def _summary(self) -> str:
        return f"at {self.address}" if self.address else "on a channel of yours"

    def __repr__(self) -> str:
        return f"<{self.name}: {self._summary()}>"


W = TypeVar("W", bound=Worker)


class WorkerContext(ExecutionContext, Generic[W]):
    """A context that runs clients in workers. `fl.contexts` has the functions that create one.

    Attributes:
        workers: A handle on each worker.
        aggregators: A handle on each process between the driver and the workers.
    """

    def __init__(
        self,
        workers: Sequence[W],
        layout: Layout,
        transport: Transport,
        resources: contextlib.ExitStack,
        *,
        same_data: bool,
        above: Sequence[W] = (),
    ) -> None:
        """It takes over `resources`. `above` is empty, or has the aggregator of each worker."""
        self.workers: tuple[W, ...] = tuple(workers)
        self.aggregators: tuple[W, ...] = tuple(dict.fromkeys(above))
        self.aggregator_of = dict(zip(workers, above, strict=False))
        topology = Topology(
            [worker._stub for worker in workers],
            {worker._stub: aggregator._stub for worker, aggregator in self.aggregator_of.items()},
            same_data,
        )
        factory = RemoteExecutorFactory(topology, layout)
        factory.shared_resources.push(resources.pop_all())
        super().__init__(factory, transform_to_native_form)
        self.engine.timeout = transport.timeout
        for member in self.all_workers():
            member._on_rejoin = factory.expect_worker

    def monitor(self) -> "Monitor":
        """Shows the workers in a notebook.

        Returns:
            A widget with each worker's state and live values, and buttons to stop and start it.
        """
        from fedlab.workers.monitor import Monitor

        self.check_open()
        return Monitor(self)

    def all_workers(self) -> list[W]:
        """Each aggregator comes before its workers."""
        pairs = ((self.aggregator_of.get(worker, worker), worker) for worker in self.workers)
        return list(dict.fromkeys(member for pair in pairs for member in pair))

    def description_rows(self) -> list[tuple[str, str]]:
        return [
            *super().description_rows(),
            *((member.name, member._summary()) for member in self.all_workers()),
        ]
