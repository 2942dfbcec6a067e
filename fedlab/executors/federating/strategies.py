"""Who a federating executor's children are, and how work is spread over them."""

from __future__ import annotations

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from fedlab.executors.base import Executor, ExecutorValue
from fedlab.executors.eager_tf import Fold
from fedlab.executors.federating import carry
from fedlab.executors.federating.children import Child, Cohort, Contribution, Group, Share
from fedlab.executors.federating.seat import Seat
from fedlab.frontend import conversion
from fedlab.graphs import overflow, values
from fedlab.graphs.arithmetic import (
    DEFAULT_FACTORY,
    Aggregation,
    Shortcut,
    TensorFlowComputationFactory,
)
from fedlab.language import interrupts, ir
from fedlab.language.errors import ClientError, RetryableError, WorkerError
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import Type
from fedlab.tracing import accumulation, looking, scopes
from fedlab.tracing.looking import Look
from fedlab.tracing.sites import current_site

T = TypeVar("T")
StrategyFactory = Callable[[Executor], "FederatingStrategy"]

_LOSSES = RetryableError, WorkerError


class FederatingStrategy:
    """A server, and children that hold the clients between them, in order."""

    name: str

    def __init__(
        self,
        server: Executor,
        children: Sequence[Child],
        computations: TensorFlowComputationFactory,
        in_order: bool,
    ) -> None:
        self._computations = computations
        self._server = Seat(server, SERVER)
        self._children = children
        self._in_order = in_order
        self._num_clients = children[-1].clients.stop if children else 0

    async def _each(self, work: Callable[..., Awaitable[T]], *per_child: Iterable[Any]) -> list[T]:
        """`work(child, ...)` for every child. All finish, so an error names all who failed.

        Only the loss of a worker ends them early, since nothing that the others make will be used.
        """

        async def outcome(child: Child, *args: Any) -> T | Exception:
            try:
                return await work(child, *args)
            except _LOSSES:
                raise
            except Exception as error:
                return error

        rows = zip(self._children, *per_child, strict=True)
        if self._in_order or len(self._children) == 1:
            outcomes = [await outcome(*row) for row in rows]
        else:
            outcomes = await _together([functools.partial(outcome, *row) for row in rows])
        _raise_any(outcomes)
        return outcomes  # type: ignore[return-value]

    async def _peek(self, shares: Sequence[Share], member: Type, look: Look) -> list[Any]:
        looks = [look.share(child.clients, self._num_clients) for child in self._children]
        rows = zip(self._children, shares, looks, strict=True)
        peeks = [functools.partial(child.peek, share, member, own) for child, share, own in rows]
        # Only a worker makes anyone wait, and starting a task costs more than a local look.
        is_far = len(peeks) > 1 and isinstance(self._children[0], Group)
        entries = await _together(peeks) if is_far else [await peek() for peek in peeks]
        sizes = (len(child.clients) for child in self._children)
        return looking.by_leaf(list(zip(sizes, entries, strict=True)), member)

    async def _total(
        self,
        shares: Sequence[Share],
        aggregation: Aggregation,
        tally: overflow.Tally | None = None,
        is_watched: bool = False,
    ) -> ExecutorValue:
        """An aggregation's total at the server, before its report.

        A `tally` follows a sum of integers. With `is_watched`, a trace learns who caused a NaN.
        """
        has_groups = bool(self._children) and isinstance(self._children[0], Group)
        contributions = await self._contributions(shares, aggregation, has_groups and bool(tally))
        start, waves = Contribution(aggregation.zero, aggregation.zero_type), carry.current()
        if waves and waves.given:
            start = waves.given.pop(0)
        elif has_groups:  # They began from zero.
            start = contributions.pop(0)
        if tally:
            for item in (start, *contributions):
                tally.add(
                    conversion.convert(item.value, item.type), item.batch or 1, item.estimates
                )
        function = aggregation.merge if has_groups else aggregation.accumulate
        watch = None
        if is_watched and not has_groups and scopes.current().recorder:
            watch = accumulation.Watch(function, start.value, current_site().holds.start)
        total = await self._fold(function, start, contributions, aggregation.shortcut, watch)
        if waves and waves.left is not None:
            so_far = await self._server.compute(total)
            estimates = tally.estimates if tally else None
            waves.left.append(Contribution(so_far, total.type_signature, None, estimates))
        return total

    async def _contributions(
        self, shares: Sequence[Share], aggregation: Aggregation, with_estimates: bool
    ) -> list[Contribution]:
        """A group's subtotal of integers may have wrapped around, which only estimates show."""
        member = aggregation.zero_type
        asked = self._computations.estimated_sum_of(member) if with_estimates else aggregation
        parts = await self._each(lambda child, share: child.contribute(share, asked), shares)
        items = [item for part in parts for item in part]
        if with_estimates:
            return [Contribution(item.value[0], member, None, item.value[1]) for item in items]
        return items

    async def _fold(
        self,
        function: ir.Node,
        start: Contribution,
        contributions: Sequence[Contribution],
        shortcut: Shortcut | None,
        watch: accumulation.Watch | None,
    ) -> ExecutorValue:
        server = self._server
        total = await server.embed(start.value, start.type)
        one_by_one = None
        for item in contributions:
            if (
                item.batch
                and isinstance(function, ir.CompiledComputation)
                and server.executor._batches
                # The client that made a NaN is found by going through its cohort again.
                and (shortcut or accumulation.can_repeat(function))
            ):
                fold = await server.embed(
                    Fold(function, item.batch, shortcut), function.type_signature
                )
                total = await server.call(fold, total, await server.embed(item.value, item.type))
                if watch:
                    watch.after(await looking.peek(total, Look(0)), item.value, item.batch)
                continue
            if one_by_one is None:
                one_by_one = await server.embed(function)
            for member in values.from_cohort(item.value, item.batch or 1):
                interrupts.check()
                total = await server.call(one_by_one, total, await server.embed(member, item.type))
                if watch:
                    watch.after(await looking.peek(total, Look(0)), member)
        return total


async def _together(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Runs them at once. The first to raise stops the others, in whichever process they work."""
    interrupt = interrupts.Interrupt()

    async def run(job: Callable[[], Awaitable[T]]) -> T:
        interrupt.install_within()
        return await job()

    tasks = [asyncio.create_task(run(job)) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    except Exception:
        interrupt.fire()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        raise


def _raise_any(outcomes: Sequence[Any]) -> None:
    errors = [item for item in outcomes if isinstance(item, Exception)]
    on_clients = [error for error in errors if isinstance(error, ClientError)]
    for error in errors:
        if not isinstance(error, ClientError):
            raise error
    if on_clients:
        failures = [failure for error in on_clients for failure in error.failures]
        joined = ClientError(failures, on_clients[0].step)
        joined._partial = [o._partial if isinstance(o, ClientError) else o for o in outcomes]
        raise joined


class FederatedResolvingStrategy(FederatingStrategy):
    """Federates over leaves. The clients' values go straight to the server's `accumulate`."""

    name = "resolving"

    @classmethod
    def factory(
        cls,
        target_executors: Mapping[Placement, Executor | Sequence[Executor]],
        local_computation_factory: TensorFlowComputationFactory = DEFAULT_FACTORY,
        *,
        in_order: bool = False,
    ) -> StrategyFactory:
        """`target_executors` gives the server's executor, and a list with one for each client.

        Clients in a row that have the same executor are a cohort. With `in_order`, clients run
        one after another and are never batched.
        """
        servers, leaves = (_as_list(target_executors.get(at, [])) for at in (SERVER, CLIENTS))
        if len(servers) != 1:
            raise ValueError(f"There must be one executor for SERVER, not {len(servers)}.")
        cohorts: list[Cohort] = []
        for _, run in itertools.groupby(leaves, key=id):
            first = cohorts[-1].clients.stop if cohorts else 0
            clients = range(first, first + len(list(run)))
            cohorts.append(Cohort(leaves[first], clients, may_batch=not in_order))
        return lambda _: cls(servers[0], cohorts, local_computation_factory, in_order)


def _as_list(executors: Executor | Sequence[Executor]) -> Sequence[Executor]:
    return [executors] if isinstance(executors, Executor) else executors


class FederatedComposingStrategy(FederatingStrategy):
    """Federates over executors that federate. Each aggregates its clients; the server merges."""

    name = "composing"

    @classmethod
    def factory(
        cls,
        server_executor: Executor,
        target_executors: Sequence[Executor],
        local_computation_factory: TensorFlowComputationFactory = DEFAULT_FACTORY,
        *,
        in_order: bool = False,
    ) -> StrategyFactory:
        groups: list[Group] = []
        for executor in target_executors:
            first, count = groups[-1].clients.stop if groups else 0, executor.num_clients
            if count is None:
                raise TypeError(
                    f"A {type(executor).__name__} that holds no clients cannot be composed: each "
                    "child needs a FederatingExecutor, or a RemoteExecutor with its cardinalities."
                )
            if count:
                groups.append(
                    Group(executor, range(first, first + count), local_computation_factory)
                )
        return lambda _: cls(server_executor, groups, local_computation_factory, in_order)
