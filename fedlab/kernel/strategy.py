"""A server and its children, and how work is spread over them and gathered from them."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from fedlab.kernel import call_state, interrupts, partial_results
from fedlab.kernel.aggregation import (
    Aggregation,
    ComputationFactory,
    Contribution,
    Total,
    check_weights,
)
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.children import Child, Group
from fedlab.kernel.leaf import LeafExecutor
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.language.errors import ClientError, RetryableError, WorkerError
from fedlab.language.placements import SERVER

T = TypeVar("T")


class FederatingStrategy:
    """`children` hold the clients between them, in order. With `in_order` they work in turn."""

    name = "resolving"

    def __init__(
        self,
        server: Executor,
        children: Sequence[Child],
        computations: ComputationFactory,
        in_order: bool,
    ) -> None:
        self.server = PlacedExecutor(server, SERVER)
        self.children = children
        self.computations = computations
        self.num_clients = children[-1].clients.stop if children else 0
        self.has_groups = bool(children) and isinstance(children[0], Group)
        self.in_order = in_order
        self._only_calls_wait = all(child.executor.only_calls_wait for child in children)
        are_leaves = all(isinstance(child.executor, LeafExecutor) for child in children)
        self._in_turn = in_order or len(children) == 1 or (self._only_calls_wait and are_leaves)

    async def each(
        self, work: Callable[..., Awaitable[T]], *per_child: Iterable[object], calls: bool = False
    ) -> list[T]:
        """`work(child, ...)` for every child. All finish, so an error names all who failed.

        Only the loss of a worker ends them early, since nothing that the others make will be used.
        `calls` says whether the work calls a function.
        """

        async def outcome(child: Child, *args: Any) -> T | Exception:
            try:
                return await work(child, *args)
            except (RetryableError, WorkerError):
                raise
            except Exception as error:
                return error

        rows = zip(self.children, *per_child, strict=True)
        if self._in_turn or (self._only_calls_wait and not calls):
            outcomes = [await outcome(*row) for row in rows]
        else:
            outcomes = await concurrently([functools.partial(outcome, *row) for row in rows])
        _raise_any(outcomes)
        return outcomes  # type: ignore[return-value]

    async def aggregate(
        self, shares: Sequence[object], aggregation: Aggregation
    ) -> ExecutorValue | None:
        """The result, at the server. A strategy that waits for more clients returns None."""
        return await self.report_total(await self.add_up(shares, aggregation))

    async def add_up(
        self, shares: Sequence[object], aggregation: Aggregation, start: Contribution | None = None
    ) -> Total:
        """Folds the clients in order, so that the same stack gives the same bits."""
        member, computations = aggregation.member, self.computations
        overflow = computations.overflow_check(member) if aggregation.kind == "sum" else None
        if overflow and self.has_groups:  # A subtotal may have wrapped around already.
            pairs = await self.contributions(shares, computations.estimated_sum_of(member))
            items = [Contribution(pair.value[0], member, 1, pair.value[1]) for pair in pairs]
        else:
            items = await self.contributions(shares, aggregation)
        zero = Contribution(aggregation.zero, aggregation.zero_type)
        start = start or (items.pop(0) if self.has_groups else zero)  # Groups began from zero.
        if overflow:
            for item in items if start is zero else (start, *items):
                value = computations.convert(item.value, item.type)
                overflow.add(value, item.count, item.estimates)

        function = aggregation.merge if self.has_groups else aggregation.accumulate
        observer = None
        if aggregation.kind == "custom" and not self.has_groups:
            observer = call_state.current().observer.total_started(function, start.value)
        first = await self.server.embed(start.value, start.type)
        total = Total(self.server, aggregation, function, first, observer, overflow)
        for item in items:
            await item.add_to(total)
        return total

    async def contributions(
        self, shares: Sequence[object], aggregation: Aggregation
    ) -> list[Contribution]:
        """Returns what the children send up to an aggregation, in client order."""
        parts = await self.each(lambda child, share: child.contribute(share, aggregation), shares)
        return [item for part in parts for item in part]

    async def report_total(self, total: Total) -> ExecutorValue:
        """Checks a finished total, and returns the aggregation's result at the server."""
        server, aggregation = self.server, total.aggregation
        if total.overflow:
            call_state.current().observer.warn(total.overflow.warnings("federated_sum"))
        if aggregation.kind == "weighted mean":
            check_weights(await server.compute(await server.select(total.value, 1)))
        if aggregation.report is None:
            return total.value
        return await server.call(await server.embed(aggregation.report), total.value)


async def concurrently(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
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
    errors: list[Any] = [item for item in outcomes if isinstance(item, Exception)]
    if not errors:
        return
    for error in errors:
        if not isinstance(error, ClientError):
            raise error
    failures = [failure for error in errors for failure in error.failures]
    shares = [partial_results.take(o) if isinstance(o, ClientError) else o for o in outcomes]
    raise partial_results.attach(ClientError(failures, errors[0].step), shares)
