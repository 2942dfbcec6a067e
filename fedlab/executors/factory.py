"""The interface of whatever makes executor stacks."""

import abc
import contextlib
from collections.abc import Iterator, Mapping

from fedlab.executors.base import Executor
from fedlab.language.placements import Placement

Cardinalities = Mapping[Placement, int]


class ExecutorFactory(abc.ABC):
    """Makes an executor stack for a given number of clients."""

    _leaf_for_brief_calls: Executor | None = None
    """It may stand in for a whole stack, if that has no executor of a user's and no worker."""

    @abc.abstractmethod
    def create_executor(self, cardinalities: Cardinalities) -> Executor:
        """`cardinalities` is `{CLIENTS: n}`, or empty if the arguments don't tell."""

    @abc.abstractmethod
    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        """Closes and forgets the stack for these cardinalities."""

    def close(self) -> None:  # noqa: B027
        """Releases every stack and thread."""

    @contextlib.contextmanager
    def _lease(self, cardinalities: Cardinalities) -> Iterator[Executor]:
        """An executor that stays open for the block, whatever other calls do meanwhile."""
        yield self.create_executor(cardinalities)
