"""The interface of whatever makes executor stacks."""

import abc
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence

from fedlab.frontend.roster import Roster
from fedlab.kernel.base import Executor
from fedlab.kernel.leaf import LeafExecutor
from fedlab.language import ir
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.python_values import Argument

Cardinalities = Mapping[Placement, int]
StandIn = Callable[[ir.Node, Sequence[Argument], int, bool], "ExecutorFactory | None"]
"""Gives a factory that is faster for a call. It takes the call's program, its arguments, its number
of clients, and whether it belongs to an algorithm of `fl.learning`."""


class ExecutorFactory(abc.ABC):
    """Makes an executor stack for a given number of clients."""

    inline_leaf: LeafExecutor | None = None
    """It may stand in for a whole stack, if that has no executor of a user's and no worker."""
    stand_in: "StandIn | None" = None
    clients_if_unreachable = 0
    """The default number of clients, for the trace of a call that gets no stack."""

    @abc.abstractmethod
    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        """`cardinalities` is `{CLIENTS: n}`, or empty if the arguments don't tell."""

    @abc.abstractmethod
    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        """Closes and forgets the stack for these cardinalities."""

    def close(self) -> None:  # noqa: B027
        """Releases every stack and thread."""

    @contextlib.contextmanager
    def lease(self, cardinalities: Cardinalities) -> Iterator[Executor]:
        """An executor that stays open for the block, whatever other calls do meanwhile."""
        yield self.create_executor(cardinalities)

    @contextlib.asynccontextmanager
    async def lease_for_call(
        self, roster: Roster | None, reads_data: Callable[[], bool]
    ) -> AsyncIterator[Executor]:
        """As `lease`, for these clients. `reads_data` tells whether the call names data by URI."""
        if roster and roster.ties:
            raise ValueError(
                "The descriptor ties clients to workers, but this context has none. Leave out "
                "`workers`, or use a context such as fl.contexts.localhost(data_backend=...)."
            )
        with self.lease({CLIENTS: len(roster.labels)} if roster else {}) as executor:
            yield executor
