"""Arguments that describe the clients' data, so that it is loaded where the clients run."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedlab.executors.base import Executor, ExecutorValue
from fedlab.frontend import conversion
from fedlab.frontend.computation import Computation
from fedlab.frontend.ingestable import CardinalityCarrying, Ingestable
from fedlab.language import ir, types
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.types import FederatedType, Type


class CardinalityFreeDataDescriptor(Ingestable):
    """Stands for `comp(arg)`, or with no `comp` for `arg` itself, made inside the executor.

    `arg` has the type `arg_type`, and may hold `Computation` messages with a `Data` block.
    """

    def __init__(self, comp: Computation | None, arg: Any, arg_type: Any) -> None:
        if comp is not None and not isinstance(comp, Computation):
            raise TypeError(
                f"comp must be a computation with declared types, or None, not {comp!r}."
            )
        self._comp = comp
        self._arg_type = None if arg_type is None else types.to_type(arg_type)
        if comp is not None:
            self._type = ir.result_of_call(comp.type_signature, self._arg_type)
        elif self._arg_type is not None:
            self._type = self._arg_type
        else:
            raise TypeError("A data descriptor needs a computation, or an argument with its type.")
        self._arg = None
        if self._arg_type is not None:
            self._arg = conversion.convert(arg, self._arg_type, "The descriptor's argument")

    @property
    def type_signature(self) -> Type:
        return self._type

    async def ingest(self, executor: Executor) -> ExecutorValue:
        given = (
            []
            if self._arg_type is None
            else [await executor.create_value(self._arg, self._arg_type)]
        )
        if self._comp is None:
            return given[0]
        return await executor.create_call(await executor.create_value(self._comp), *given)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._type}>"


class DataDescriptor(CardinalityFreeDataDescriptor, CardinalityCarrying):
    """A descriptor that says how many clients there are. A value at `CLIENTS` needs the count."""

    def __init__(
        self, comp: Computation | None, arg: Any, arg_type: Any, cardinality: int | None = None
    ) -> None:
        super().__init__(comp, arg, arg_type)
        if isinstance(cardinality, Mapping):
            cardinality = cardinality.get(CLIENTS)
        if cardinality is None and CLIENTS in types.placements_in(self._type):
            raise ValueError(f"A descriptor of {self._type} needs its cardinality.")
        self._count = cardinality

    @property
    def cardinality(self) -> dict[Placement, int]:
        at_clients = self._count is not None and CLIENTS in types.placements_in(self._type)
        return {CLIENTS: self._count} if at_clients and self._count is not None else {}


def CreateDataDescriptor(arg_uris: Sequence[str], arg_type: Any) -> DataDescriptor:
    """One client for each URI, whose data has the type `arg_type`."""
    if isinstance(arg_uris, str):
        raise TypeError(f"Expected a list with a URI for each client, not the string {arg_uris!r}.")
    given = types.to_type(arg_type)
    member = given.member if isinstance(given, FederatedType) else given
    blocks = [ir.Data(uri, member) for uri in arg_uris]
    return DataDescriptor(None, blocks, types.type_at_clients(member), len(blocks))
