"""The context that starts its own workers, and the handles that stop and restart them."""

import contextlib
import dataclasses
import itertools
import socket
import sys
import threading
from collections.abc import Sequence
from typing import Any

from fedlab.language.errors import WorkerError, short_tracebacks
from fedlab.language.support.arguments import check_whole
from fedlab.runtime.stacks.layout import Layout, split_evenly
from fedlab.workers import addresses, context, hosting, process
from fedlab.workers.connecting import AddressedStub
from fedlab.workers.context import Transport, Worker, WorkerContext

MAX_WORKERS = 64
START_SECONDS = 90.0


class LocalWorker(Worker):
    """A process on this machine. It keeps its address and its token when it is restarted."""

    supported_actions = ("kill", "pause", "resume", "restart")

    def __init__(
        self,
        settings: hosting.Settings,
        transport: Transport,
        resources: contextlib.ExitStack,
        below: Sequence["LocalWorker"] = (),
    ) -> None:
        address, self._token = _reserve_address(resources), addresses.new_token()
        contact = {"address": address, "token": self._token, "name": settings.name}
        self._contact: dict[str, Any] = contact | transport.stub_options() | {"takes_code": True}
        super().__init__(AddressedStub(**self._contact), address)
        resources.callback(self._stub.close)
        self._config = {
            "settings": vars(settings),
            "address": address,
            "token": self._token,
            "is_reserved": sys.platform == "linux",  # See `_reserve_address`.
            "below": [worker._contact for worker in below],
        }
        self._lock, self._is_closed = threading.RLock(), False
        self._process = process.Process(self.name, self._config)
        resources.callback(self._close)

    @property
    def pid(self) -> int:
        return self._process.pid

    def kill(self) -> None:
        """Ends the process at once, as a crash would. Nothing restarts it but `restart`."""
        self._process.kill()

    @short_tracebacks()
    def pause(self) -> None:
        """Freezes the process. Its connections stay open, and nothing answers on them."""
        self._check_alive("pause")
        self._process.pause()

    @short_tracebacks()
    def resume(self) -> None:
        """Lets a paused process go on. The next call uses it."""
        self._check_alive("resume")
        self._process.resume()
        self._rejoin()

    @short_tracebacks()
    def restart(self) -> None:
        """Replaces the process, dead or alive, and returns when the new one is ready."""
        with self._lock:
            if self._is_closed:
                raise RuntimeError(f"Cannot restart {self.name}: its context is closed.")
            self._process.kill()
            started = self._process = process.Process(self.name, self._config)
        try:
            process.wait_until_ready([started], START_SECONDS)
        except BaseException:
            started.kill()
            raise
        self._rejoin()

    def _rejoin(self) -> None:
        _ = self._stub.is_ready  # So that the channel has connected again.
        self._on_rejoin(self._stub)

    def _check_alive(self, action: str) -> None:
        if ending := self._process.ending:
            raise WorkerError(f"Cannot {action} {self.name}: it {ending}. Restart it first.")

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._process.kill()

    def _state(self) -> str:
        if self._process.ending:
            return "dead"
        if self._process.is_paused:
            return "paused"
        return "running" if self._process.is_listening else "starting"

    def status(self) -> tuple[str, int | None, int | None]:
        state, _, values = super().status() if self._state() == "running" else ("", 0, None)
        state = state if self._state() == "running" and state else self._state()
        return state, None if state == "dead" else self.pid, values

    def _summary(self) -> str:
        return f"pid {self.pid} at {self.address}, {self._process.ending or self._state()}"


def _reserve_address(resources: contextlib.ExitStack) -> str:
    """While a worker is dead, another user who took its port would be sent its token."""
    holder = resources.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))  # Before the port is shareable, so that it is a free one.
    address = addresses.join(*holder.getsockname())
    # On Linux a port can be held by a socket that does not listen, and shared with its owner alone.
    if sys.platform == "linux":
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    else:
        holder.close()
    return address


def start_workers(
    workers: int, aggregators: int, backends: context.Backends, layout: Layout, transport: Transport
) -> WorkerContext[LocalWorker]:
    check_whole("workers", workers, 1)
    check_whole("aggregators", aggregators, 0)
    if workers > MAX_WORKERS:
        raise ValueError(
            f"`workers` must be at most {MAX_WORKERS}, got {workers}. Each is a process of its "
            "own, and each can serve thousands of clients."
        )
    if aggregators > workers:
        raise ValueError(
            f"`aggregators` must be at most {workers}, the number of workers; got {aggregators}."
        )
    settings = context.settings_of_each(workers, backends, layout, transport)
    with contextlib.ExitStack() as resources:
        started = [LocalWorker(own, transport, resources) for own in settings]
        remaining = iter(started)
        above: list[LocalWorker] = []
        for index, size in enumerate(split_evenly(workers, aggregators)):
            own = dataclasses.replace(settings[0], name=f"aggregator {index}", data_backend=None)
            below = list(itertools.islice(remaining, size))
            above += [LocalWorker(own, transport, resources, below)] * size
        process.wait_until_ready([one._process for one in (*started, *above)], START_SECONDS)
        same_data = context.have_same_data(settings)
        return WorkerContext(
            started, layout, transport, resources, same_data=same_data, above=above
        )
