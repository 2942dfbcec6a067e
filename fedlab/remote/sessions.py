"""What a worker holds for its drivers, and when it frees that."""

import concurrent.futures
import contextlib
import dataclasses
import threading
import uuid
from collections.abc import Callable

from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.proto import executor_pb2 as pb
from fedlab.remote.statuses import Status, StatusError
from fedlab.remote.value_cache import ValueCache
from fedlab.remote.worker_log import WorkerLog
from fedlab.wire.frames import Outbox
from fedlab.wire.limits import Limit

LEASE_SECONDS = 120.0
MAX_SESSIONS = 1024
# For drivers that keep no stream open, such as TFF's, and so give no sign that they have gone.
MAX_WITHOUT_STREAM = 32
IDLE_SECONDS = 3600.0

Slot = concurrent.futures.Future[ExecutorValue | BaseException]
"""A value, which a pipelined request may still be making, or why there is none."""


@dataclasses.dataclass(eq=False)
class Driver:
    """The far end of one `Exchange`."""

    id: str
    limit: Limit
    outbox: Outbox
    hang_up: Callable[[StatusError], None]
    cache: ValueCache = dataclasses.field(default_factory=ValueCache)
    running: dict[int, Callable[[], object]] = dataclasses.field(default_factory=dict)
    """What stops each of its requests."""
    silence: float = 0.0


@dataclasses.dataclass(eq=False)
class Session:
    """What one `GetExecutor` gave a driver."""

    executor: Executor
    lease: contextlib.ExitStack
    driver: Driver | None
    log: WorkerLog | None
    values: dict[str, Slot] = dataclasses.field(default_factory=dict)
    running: set[Callable[[], object]] = dataclasses.field(default_factory=set)
    silence: float = 0.0

    def find(self, reference: pb.ValueRef) -> Slot:
        slot = self.values.get(reference.id)
        if slot is None:
            raise StatusError(Status.NOT_FOUND, f"There is no value with the id {reference.id!r}.")
        return slot

    def close(self) -> None:
        for stop in list(self.running):
            stop()
        self.values.clear()
        if self.log:
            self.log.close()
        self.lease.close()


class Sessions:
    """The sessions and the drivers of one service."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._drivers: dict[str, Driver] = {}
        self._stop_sweeping: threading.Event | None = None
        self._lock = threading.Lock()

    def all(self) -> list[Session]:
        return list(self._sessions.values())

    def find(self, executor: pb.ExecutorId) -> Session:
        session = self._sessions.get(executor.id)
        if session is None:
            message = f"There is no executor with the id {executor.id!r}."
            raise StatusError(Status.FAILED_PRECONDITION, message)
        session.silence = 0.0
        with self._lock:  # The least recently used comes first.
            if not session.driver and executor.id in self._sessions:
                self._sessions[executor.id] = self._sessions.pop(executor.id)
        return session

    def add(self, session: Session) -> str:
        session_id = uuid.uuid4().hex  # Never one from before a restart, nor one to be guessed.
        with self._lock:
            streamless = [key for key, other in self._sessions.items() if not other.driver]
            idle = [key for key in streamless if not self._sessions[key].running]
            refusal = None
            if session.driver and session.driver.id not in self._drivers:
                refusal = StatusError(Status.UNAVAILABLE, "This driver's stream has ended.")
            elif len(self._sessions) >= MAX_SESSIONS:
                message = f"This worker has reached its limit of {MAX_SESSIONS:,} executors."
                refusal = StatusError(Status.RESOURCE_EXHAUSTED, message)
            else:
                self._sessions[session_id] = session
                self._start_sweeping()
        if refusal:
            session.close()
            raise refusal
        if not session.driver and len(streamless) >= MAX_WITHOUT_STREAM and idle:
            self.remove(idle[0])
        return session_id

    def remove(self, session_id: str) -> None:
        with self._lock:
            session = self._sessions.pop(session_id, None)
        if session:
            session.close()

    def driver(self, driver_id: str) -> Driver | None:
        return self._drivers.get(driver_id)

    def attach(self, driver: Driver) -> None:
        with self._lock:
            if not driver.id or self._drivers.setdefault(driver.id, driver) is not driver:
                raise ValueError("A Hello request must have a driver id that is not in use.")
            self._start_sweeping()

    def detach(self, driver: Driver) -> None:
        with self._lock:
            self._drivers.pop(driver.id, None)
            owned = [key for key, session in self._sessions.items() if session.driver is driver]
        for session_id in owned:
            self.remove(session_id)

    def close(self) -> None:
        with self._lock:
            stop, self._stop_sweeping = self._stop_sweeping, None
        if stop:
            stop.set()
        for driver in list(self._drivers.values()):
            self._evict(driver, StatusError(Status.UNAVAILABLE, "The service was closed."))
        for session_id in list(self._sessions):
            self.remove(session_id)

    def _evict(self, driver: Driver, reason: StatusError) -> None:
        driver.hang_up(reason)
        self.detach(driver)

    def _start_sweeping(self) -> None:
        if self._stop_sweeping is None:
            self._stop_sweeping = stop = threading.Event()
            threading.Thread(
                target=self._sweep, args=(stop,), name="fedlab-leases", daemon=True
            ).start()

    def _sweep(self, stop: threading.Event) -> None:
        """It counts ticks and not the clock, so time in which this process stood still is free."""
        while not stop.wait(tick := min(1.0, LEASE_SECONDS / 10)):
            with self._lock:
                drivers, sessions = list(self._drivers.values()), dict(self._sessions)
                if not drivers and not sessions and not stop.is_set():
                    self._stop_sweeping = None
                    return
            self._age(drivers, sessions, tick)
            del drivers, sessions  # They must not outlive their removal by a tick.

    def _age(self, drivers: list[Driver], sessions: dict[str, Session], seconds: float) -> None:
        for driver in drivers:
            driver.silence += seconds
            if driver.silence > LEASE_SECONDS:
                reason = f"the driver was silent for {LEASE_SECONDS:g} s."
                self._evict(driver, StatusError(Status.ABORTED, reason))
        for session_id, session in sessions.items():
            session.silence = 0.0 if session.running else session.silence + seconds
            if not session.driver and session.silence > IDLE_SECONDS:
                self.remove(session_id)
