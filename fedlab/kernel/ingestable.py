"""Arguments that put themselves into an executor."""

import abc
import functools
from collections.abc import Sequence
from typing import Self

from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.language import structure
from fedlab.language.placements import Placement
from fedlab.language.types import Type


class Ingestable(abc.ABC):
    """An argument that makes its own value in the executor, as by naming data for it to load."""

    @property
    @abc.abstractmethod
    def type_signature(self) -> Type:
        """The type of the value that it makes."""

    @abc.abstractmethod
    async def ingest(self, executor: Executor) -> ExecutorValue:
        """Puts the argument into `executor`, and returns the handle on it."""

    def _only(self, kept: Sequence[int]) -> Self:
        """A copy for the clients at these positions."""
        raise TypeError(
            f"fl.faults cannot remove a client from {self!r}, because fedlab cannot split that "
            "argument by client. Use a DataDescriptor."
        )


def has_ingestable(value: object) -> bool:
    """Whether a value in the runtime's form is one, or has one in its structs."""
    return any(map(_is_ingestable, map(type, structure.flatten(value))))


@functools.lru_cache(256)
def _is_ingestable(kind: type) -> bool:
    return issubclass(kind, Ingestable)


class CardinalityCarrying(abc.ABC):
    """An argument that knows how many clients it is for."""

    @property
    @abc.abstractmethod
    def cardinality(self) -> dict[Placement, int]:
        """The number of clients under the key `CLIENTS`, or an empty dict."""
