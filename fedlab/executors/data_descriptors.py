"""Arguments that describe the clients' data, so that it is loaded where the clients run."""

import copy
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

from fedlab.frontend.computation import Computation
from fedlab.graphs.data import conversion
from fedlab.kernel import subsets
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.ingestable import CardinalityCarrying, Ingestable
from fedlab.language import ir, structure, types
from fedlab.language.aliases import Label
from fedlab.language.placements import CLIENTS, Placement
from fedlab.language.python_values import Argument
from fedlab.language.types import FederatedType, Type, TypeSpec


class CardinalityFreeDataDescriptor(Ingestable):
    """An argument that is made inside the executor, as `comp(arg)`.

    Args:
        comp: A computation with declared types, or None to use `arg` itself.
        arg: Its argument. It may hold `Computation` messages with a `Data` block.
        arg_type: The type of `arg`.
    """

    def __init__(self, comp: Computation | None, arg: object, arg_type: TypeSpec | None) -> None:
        if comp is not None and not isinstance(comp, Computation):
            raise TypeError(
                f"comp must be a computation with declared types, or None, got {comp!r}."
            )
        self.computation = comp
        self.argument_type = None if arg_type is None else types.to_type(arg_type)
        if comp is not None:
            self._type = ir.result_of_call(comp.type_signature, self.argument_type)
        elif self.argument_type is not None:
            self._type = self.argument_type
        else:
            raise TypeError("A data descriptor needs a computation, or an argument with its type.")
        self.argument = None
        if self.argument_type is not None:
            self.argument = conversion.convert(arg, self.argument_type, "The descriptor's argument")

    @property
    def type_signature(self) -> Type:
        return self._type

    async def ingest(self, executor: Executor) -> ExecutorValue:
        given = (
            []
            if self.argument_type is None
            else [await executor.create_value(self.argument, self.argument_type)]
        )
        if self.computation is None:
            return given[0]
        return await executor.create_call(await executor.create_value(self.computation), *given)

    def _only(self, kept: Sequence[int]) -> Self:
        thinned = copy.copy(self)
        if self.argument_type is not None:
            thinned.argument = subsets.only(self.argument, self.argument_type, kept)
        if isinstance(thinned, DataDescriptor):
            thinned.client_count = len(kept)
        return thinned

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._type}>"


class DataDescriptor(CardinalityFreeDataDescriptor, CardinalityCarrying):
    """A descriptor that says how many clients there are. A value at `CLIENTS` needs the count.

    Args:
        comp: A computation with declared types, or None to use `arg` itself.
        arg: Its argument.
        arg_type: The type of `arg`.
        cardinality: The number of clients.
        workers: For each client, the index of the worker that it must run on, or None for any.
    """

    roster_labels: tuple[Hashable, ...] | None = None
    """Its clients, if they have more of a name than their positions."""
    roster_population: tuple[Hashable, ...] | None = None
    """For a cohort, the labels of the whole population. A client's place there picks its worker."""

    def __init__(
        self,
        comp: Computation | None,
        arg: object,
        arg_type: TypeSpec | None,
        cardinality: int | None = None,
        *,
        workers: Sequence[int | None] | None = None,
    ) -> None:
        super().__init__(comp, arg, arg_type)
        if isinstance(cardinality, Mapping):
            cardinality = cardinality.get(CLIENTS)
        if cardinality is None and CLIENTS in types.placements_in(self._type):
            raise ValueError(f"A descriptor of {self._type} needs its cardinality.")
        self.client_count = cardinality
        is_per_client = (
            isinstance(self.argument_type, FederatedType) and not self.argument_type.all_equal
        )
        if is_per_client and isinstance(arg, Mapping) and len(arg) == cardinality:
            self.roster_labels = tuple(arg)
        self.roster_workers = None if workers is None else _checked(workers, cardinality)

    @property
    def cardinality(self) -> dict[Placement, int]:
        at_clients = self.client_count is not None and CLIENTS in types.placements_in(self._type)
        return {CLIENTS: self.client_count} if at_clients and self.client_count is not None else {}


def CreateDataDescriptor(
    arg_uris: Sequence[str] | Mapping[Label, str],
    arg_type: TypeSpec,
    *,
    workers: Sequence[int | None] | None = None,
) -> DataDescriptor:
    """Makes an argument at CLIENTS whose data each client loads for itself.

    Args:
        arg_uris: A URI for each client, in a list, or in a dict by label.
        arg_type: The type of one client's data.
        workers: For each client in order, the index of the worker that has its data, or None.

    Returns:
        A `DataDescriptor`. Pass it to a computation in a context that has a data backend.
    """
    if isinstance(arg_uris, str):
        raise TypeError(
            f"`arg_uris` must be a list or a dict of URIs, got the string {arg_uris!r}."
        )
    given = types.to_type(arg_type)
    member = given.member if isinstance(given, FederatedType) else given
    blocks = (
        {label: ir.Data(uri, member) for label, uri in arg_uris.items()}
        if isinstance(arg_uris, Mapping)
        else [ir.Data(uri, member) for uri in arg_uris]
    )
    return DataDescriptor(None, blocks, types.type_at_clients(member), len(blocks), workers=workers)


def _checked(workers: Any, count: int | None) -> tuple[int | None, ...]:
    if isinstance(workers, str | Mapping) or not isinstance(workers, Iterable):
        raise TypeError(
            f"`workers` must be a list with a worker's index for each client, got {workers!r}."
        )
    indices = list(workers)
    if len(indices) != count:
        raise ValueError(
            f"`workers` needs an entry for each of {count} clients, got {len(indices)}."
        )
    for index in indices:
        if index is not None and (not isinstance(index, numbers.Integral) or int(index) < 0):
            raise ValueError(f"A worker's index must be 0 or more, or None, got {index!r}.")
    return tuple(None if index is None else int(index) for index in indices)


def names_data(program: Computation, arguments: Sequence[Argument]) -> bool:
    """Whether a call has a URI in it, for a backend to load."""
    return any(map(_names_data, [program, *(argument.value for argument in arguments)]))


def _names_data(value: Any) -> bool:
    if isinstance(value, CardinalityFreeDataDescriptor):
        return _names_data(value.computation) or _names_data(value.argument)
    if isinstance(value, Computation):
        return _names_data(value.to_building_block())
    if isinstance(value, ir.Node):
        return any(isinstance(node, ir.Data) for node in ir.walk(value))
    if isinstance(value, list | structure.Struct):
        return any(map(_names_data, value))
    return isinstance(value, Ingestable)  # Only it knows what it puts into the executor.
