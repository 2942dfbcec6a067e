"""The factory that assigns each call's clients to the workers that are ready."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from fedlab.executors.factory import Cardinalities
from fedlab.fastpaths.chunking.chunked_aggregation import Stacks, Wrapper, evaluate_large_sections
from fedlab.frontend.roster import Roster
from fedlab.graphs.operators import arithmetic
from fedlab.graphs.operators.in_numpy import NUMPY_FACTORY
from fedlab.kernel import caller_thread
from fedlab.kernel.base import Executor
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.language import source
from fedlab.language.errors import RetryableError
from fedlab.language.placements import CLIENTS
from fedlab.language.support.arguments import check_whole
from fedlab.remote.background import in_background
from fedlab.remote.executor import RemoteExecutor
from fedlab.remote.pipeline import settled
from fedlab.remote.stubs import RemoteExecutorStub
from fedlab.runtime.stacks.client_assignment import Shares, Topology, names
from fedlab.runtime.stacks.composing import ComposingExecutorFactory, usual
from fedlab.runtime.stacks.factories import ResourceManagingExecutorFactory
from fedlab.runtime.stacks.layout import Layout
from fedlab.runtime.stacks.leaves import UnplacedExecutorFactory
from fedlab.runtime.stacks.worker_health import WorkerHealth

_CLOSING_SECONDS = 2.0
_NO_BACKEND = re.compile(r"(On .+: No data backend can load .+\.) Give the leaf executors one")


class RemoteExecutorFactory(ResourceManagingExecutorFactory):
    """Keeps a stack for each of the latest few assignments, until the ready workers change.

    It never waits for a worker while it holds its lock, which the runtime's loop takes too.
    """

    def __init__(
        self,
        topology: Topology,
        options: Layout,
        pool: concurrent.futures.Executor | None = None,
        dispose_batch_size: int = 20,
    ) -> None:
        super().__init__(self.create_executor)
        if not topology.workers:
            raise ValueError("A remote context needs at least one worker, but got none.")
        check_whole("dispose_batch_size", dispose_batch_size, 1)
        self._topology, self._options, self._dispose_batch_size = (
            topology,
            options,
            dispose_batch_size,
        )
        self.clients_if_unreachable = options.default_num_clients
        self._health = WorkerHealth(topology.everyone)
        self._ready = self._announced = frozenset(topology.everyone)
        self._has_lost_one = False
        self._closing: set[concurrent.futures.Future[None]] = set()
        self._leaves = self.shared_resources.enter_context(
            contextlib.closing(UnplacedExecutorFactory())
        )
        self._pool = pool or concurrent.futures.ThreadPoolExecutor(
            max(4, 2 * len(topology.workers)), thread_name_prefix="fedlab-requests"
        )
        if pool is None:
            self.shared_resources.callback(self._pool.shutdown, cancel_futures=True)

    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        with self._kept(self._assign(cardinalities)) as stack:
            return stack

    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        """Forgets every stack: a worker that lost the values of one has lost those of all."""
        self._clean_up_all()

    def close(self) -> None:
        self._clean_up_all()
        concurrent.futures.wait(list(self._closing), _CLOSING_SECONDS)
        self.shared_resources.close()

    @contextlib.contextmanager
    def lease(self, cardinalities: Cardinalities) -> Iterator[Executor]:
        """For an aggregator's service. Its driver asks anew after a loss, so nothing is kept."""
        stack = self._build(self._assign(cardinalities, quick=True))
        with self._held(stack):
            yield stack

    @contextlib.asynccontextmanager
    async def lease_for_call(
        self, roster: Roster | None, reads_data: Callable[[], bool]
    ) -> AsyncIterator[Executor]:
        """Waits for the workers on another thread, so that the loop can cancel the call."""
        lease = contextlib.ExitStack()

        def acquire() -> Executor:
            cardinalities = {CLIENTS: len(roster.labels)} if roster else {}
            quick, self._has_lost_one = self._has_lost_one, False
            shares = self._assign(cardinalities, quick, roster, reads_data)
            return lease.enter_context(self._kept(shares))

        pending = in_background(contextvars.copy_context().run, acquire)
        try:
            stack = await asyncio.wrap_future(pending)
            try:
                yield stack
            except RetryableError:
                self._has_lost_one = True
                raise
            except TypeError as error:
                _advise_on_backend(error)
                raise
        finally:
            pending.add_done_callback(lambda _: lease.close())

    def expect_worker(self, stub: RemoteExecutorStub) -> None:
        """For a worker that was resumed or restarted on purpose: the next call waits for it."""
        self._health.reset(stub)
        self._clean_up_all()

    def _assign(
        self,
        cardinalities: Cardinalities,
        quick: bool = False,
        roster: Roster | None = None,
        reads_data: Callable[[], bool] = lambda: False,
    ) -> Shares:
        clients = cardinalities.get(CLIENTS, self._options.default_num_clients)
        check_whole("cardinalities[CLIENTS]", clients, 0)
        roster = roster or Roster(range(clients), "")
        ties = roster.ties
        if ties is None and not self._topology.same_data and reads_data():
            ties = self._topology.default_ties(roster)
        ready = self._health.check(quick)
        with self._lock:
            if ready != self._ready:
                self._ready = ready
                self._clean_up_all()
        if ties:
            shares = self._topology.tied(roster.labels, ties, ready)
        else:
            shares = self._topology.spread(clients, ready)
        self._announce(ready)
        return shares

    def _announce(self, ready: frozenset[RemoteExecutorStub]) -> None:
        with self._lock:
            lost, self._announced = self._announced - ready, ready
        if lost:
            missing = names(stub for stub in self._topology.everyone if stub in lost)
            left = names(stub for stub in self._topology.workers if stub in ready)
            caller_thread.post(
                lambda: source.warn(f"Cannot reach {missing}; the clients go to {left}.")
            )

    @contextlib.contextmanager
    def _kept(self, shares: Shares) -> Iterator[Executor]:
        with contextlib.ExitStack() as lease:
            with self._lock:
                if stack := self._stacks.get(shares):
                    self._stacks.move_to_end(shares)
                    lease.enter_context(self._held(stack))
            if stack is None:
                stack = self._build(shares)
                lease.enter_context(self._held(stack))
                self._keep(shares, stack)
            yield stack

    def _build(self, shares: Shares) -> Executor:
        stubs = list(dict.fromkeys(stub for stub, _ in shares))
        stacks = Stacks(functools.partial(self._for_chunk, stubs), False, max(len(stubs), 1))
        return ReferenceResolvingExecutor.with_block_starter(
            self._federating(shares), functools.partial(evaluate_large_sections, stacks)
        )

    @contextlib.asynccontextmanager
    async def _for_chunk(
        self, stubs: Sequence[RemoteExecutorStub], clients: int, wrap: Wrapper
    ) -> AsyncIterator[Executor]:
        shares = Topology(stubs).spread(clients, stubs)
        pending = in_background(contextvars.copy_context().run, self._federating, shares, wrap)
        try:
            async with settled():
                yield ReferenceResolvingExecutor(await asyncio.wrap_future(pending))
        finally:
            pending.add_done_callback(self._close_if_made)

    def _close_if_made(self, stack: concurrent.futures.Future[Executor]) -> None:
        if not (stack.cancelled() or stack.exception()):
            self._close(stack.result())

    def _federating(self, shares: Shares, wrap: Wrapper = usual) -> Executor:
        children = [
            RemoteExecutor(stub, self._pool, self._dispose_batch_size) for stub, _ in shares
        ]
        try:
            for child, (_, size) in zip(children, shares, strict=True):
                child.set_cardinalities({CLIENTS: size})
        except BaseException:
            self._close_all(children)
            raise
        are_ours = all(stub.takes_code for stub, _ in shares)
        composing = ComposingExecutorFactory(
            max_fanout=self._options.fanout,
            unplaced_ex_factory=self._leaves,
            flat_stack_fn=lambda _: children,
            local_computation_factory=NUMPY_FACTORY if are_ours else arithmetic.for_any_leaf(),
        )
        return composing._federating({}, wrap)

    def _close(self, stack: Executor) -> None:
        self._close_all([stack])

    def _close_all(self, executors: Sequence[Executor]) -> None:
        """Nobody waits for it, because a frozen worker is slow to be told."""
        with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter exits.
            closing = in_background(_close_each, executors)
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)


def _advise_on_backend(error: TypeError) -> None:
    """A leaf does not know that it is in a worker, so its advice is for a local stack."""
    if found := _NO_BACKEND.match(str(error)):
        error.args = (
            f"{found[1]} Give the worker a backend: data_backend='module:object' on localhost and "
            "ray, --data-backend for `fedlab worker`, or a DataExecutor in a service of your own.",
        )


def _close_each(executors: Sequence[Executor]) -> None:
    for executor in executors:
        executor.close()
