"""The values of a `PlannedFederatingExecutor`."""

from collections.abc import Iterator
from typing import Any

from fedlab.graphs.data import values
from fedlab.kernel.base import HeldValue
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.placements import CLIENTS
from fedlab.language.types import FederatedType, Type


class PlannedValue(HeldValue):
    """A plan, or a list with what a leaf holds for each tensor or dataset of the type."""

    elements: tuple["PlannedValue", ...] = ()
    """Those that `create_struct` joined."""

    def __init__(self, held: Any, type_spec: Type, clients: int) -> None:
        self.internal_representation, self.type_signature, self.clients = held, type_spec, clients

    async def compute(self) -> PythonValue:
        return self._nested(self.type_signature, iter(self.internal_representation))

    def _nested(self, kind: Type, components: Iterator[Any]) -> Any:
        if isinstance(kind, structure.Struct):
            return structure.with_values(kind, [self._nested(part, components) for part in kind])
        if not isinstance(kind, FederatedType):
            return next(components)
        member = structure.pack_sequence_as(kind.member, components)
        if kind.placement is CLIENTS and not kind.all_equal:
            return values.from_batch(member, self.clients)
        return member
