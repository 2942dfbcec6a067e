"""Arguments that put themselves into an executor."""

import abc
from typing import Any

from fedlab.language.placements import Placement
from fedlab.language.types import Type


class Ingestable(abc.ABC):
    """An argument that makes its own value in the executor, as by naming data for it to load."""

    @property
    @abc.abstractmethod
    def type_signature(self) -> Type: ...

    @abc.abstractmethod
    async def ingest(self, executor: Any) -> Any:
        """An `ExecutorValue` of `executor`, of this type."""


class CardinalityCarrying(abc.ABC):
    """An argument that knows how many clients it is for."""

    @property
    @abc.abstractmethod
    def cardinality(self) -> dict[Placement, int]:
        """The number of clients under the key `CLIENTS`, or an empty dict."""
