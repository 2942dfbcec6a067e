"""The first seam: who hears of each operation and each step. Tracing plugs in here."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Protocol, TypeVar

from fedlab.language import ir, source
from fedlab.language.programs.steps import Op, StepSummary
from fedlab.language.source import SourceLine

T = TypeVar("T")


class TotalObserver(Protocol):
    async def added(self, total: Any, value: Any, count: int) -> None:
        """`total` is the server's value after `value`, which is that of `count` clients."""


class Observer:
    """This one does nothing. Any other must leave the results as they are.

    An *operation* is one call of an executor's method. A *step* is one call in the user's program,
    such as a `federated_mean`, and takes many operations.
    """

    def operation_began(self, op: Op, executor: Any, operands: tuple[Any, ...], state: Any) -> Any:
        """Returns the scope in which the operation runs, or None to hear no more of it."""

    def operation_ended(self, scope: Any, operands: tuple[Any, ...], result: Any) -> None:
        pass

    def operation_failed(self, scope: Any, error: BaseException) -> None:
        pass

    def step(
        self, summary: StepSummary, where: SourceLine | None
    ) -> contextlib.AbstractContextManager[None]:
        """Goes around a step, and the making of its operands."""
        return contextlib.nullcontext()

    async def step_work(
        self, work: Callable[[], Awaitable[T]], function: Any = None, argument: Any = None
    ) -> T:
        """Goes around the work of the current step, which calls `function` on `argument`."""
        return await work()

    async def clients_needed(self) -> None:
        """The server is about to use what the clients sent."""

    def total_started(self, accumulate: ir.Node, start: Any) -> TotalObserver | None:
        """A `federated_aggregate` is about to add clients to `start`."""
        return None

    def warn(self, messages: Iterable[str]) -> None:
        for message in messages:
            source.warn(message)
