"""The values of a `FederatingExecutor`, which say where their contents are."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fedlab.kernel.base import ExecutorValue, HeldValue
from fedlab.kernel.children import Share
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ComputationError
from fedlab.language.structure import Struct
from fedlab.language.types import FederatedType, Type


@dataclasses.dataclass(slots=True)
class Given:
    """An unplaced value or a function that no child has been given yet."""

    value: Any


@dataclasses.dataclass(slots=True)
class InOneExecutor:
    """A value that the server holds, or the executor of unplaced values."""

    holder: PlacedExecutor
    value: ExecutorValue


@dataclasses.dataclass(slots=True)
class AtClients:
    """One share for each child. `same` is the value that was sent to all, if one was.

    `source` is what was handed out or zipped, which an observer can read without asking a worker.
    """

    shares: Sequence[Share]
    same: Given | None = None
    source: Any = None


class FederatingValue(HeldValue):
    """One of the three above, or a `Struct` of federating values."""

    def __init__(self, held: Any, type_spec: Type, strategy: FederatingStrategy) -> None:
        self.internal_representation, self.type_signature = held, type_spec
        self.strategy = strategy

    async def compute(self) -> PythonValue:
        return await self.materialize()

    async def materialize(self) -> Any:
        """As `compute`, for the executor's own use: this is no operation of the interface."""
        held, strategy = self.internal_representation, self.strategy
        if isinstance(held, Struct):
            return structure.with_values(held, [await item.materialize() for item in held])
        if isinstance(held, Given):
            return held.value
        if isinstance(held, InOneExecutor):
            return await held.holder.compute(held.value)
        if not placed_type(self).all_equal:
            parts = await strategy.each(lambda child, share: child.fetch(share), held.shares)
            return [member for part in parts for member in part]
        if strategy.num_clients:
            return await strategy.children[0].fetch_first(held.shares[0])
        if held.same is None:
            raise ComputationError("there is no client to take this value from.", "The result")
        return held.same.value


def placed_type(value: FederatingValue) -> FederatedType:
    if not isinstance(value.type_signature, FederatedType):
        raise TypeError(f"This operator needs a placed value, got {value.type_signature}.")
    return value.type_signature
