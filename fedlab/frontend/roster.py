"""Who the clients of a call are, as its arguments tell it."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from fedlab.graphs.data import conversion
from fedlab.kernel.ingestable import CardinalityCarrying, Ingestable
from fedlab.language import python_values, types
from fedlab.language.errors import CardinalityError, count_of, name_clients
from fedlab.language.placements import CLIENTS
from fedlab.language.python_values import Argument
from fedlab.language.types import FederatedType, StructType, Type


@dataclasses.dataclass(frozen=True)
class Roster:
    """The clients' labels in order, and where their count came from.

    The labels are a `range` when they are mere positions, and then results come back as lists.
    """

    labels: Sequence[Hashable]
    origin: str
    invited: Sequence[Hashable] | None = None
    """The labels before any client dropped out."""
    ties: Mapping[Hashable, int] | None = None
    """The worker of each client that must run on a certain one, if an argument says."""
    among: Sequence[Hashable] | None = None
    """All the clients of a descriptor that these were drawn from."""


@dataclasses.dataclass(frozen=True)
class _Counted:
    """The clients of a descriptor."""

    count: int
    workers: Sequence[int | None] | None
    labels: tuple[Hashable, ...] | None
    among: tuple[Hashable, ...] | None

    def __len__(self) -> int:
        return self.count


def infer_roster(arguments: Sequence[Argument]) -> Roster | None:
    """None if no argument has a value for each client."""
    found: list[tuple[str, Any]] = []
    for argument in arguments:
        found.extend(_client_values(argument.value, argument.type, f"argument {argument.name!r}"))
    if not found:
        return None
    first_name, first = found[0]
    for name, clients in found:
        if len(clients) != len(first):
            raise CardinalityError(
                f"The {first_name} has {count_of(len(first), 'client')}, but the {name} has "
                f"{len(clients):,}. Each argument at CLIENTS needs one value for each client."
            )
    # A descriptor comes first, because a dict can be read in its order and it cannot in a dict's.
    labelled = [(name, c.labels) for name, c in found if isinstance(c, _Counted) and c.labels]
    for name, labels in labelled:
        if labels != labelled[0][1]:
            raise CardinalityError(
                f"The {name} must have the clients of the {labelled[0][0]}, in the same order."
            )
    labelled += [(name, tuple(clients)) for name, clients in found if isinstance(clients, Mapping)]
    if not labelled:
        return Roster(range(len(first)), first_name, ties=_ties(found, range(len(first))))
    _check_labels(labelled, [name for name, _ in found if name not in dict(labelled)])
    name, labels = labelled[0]
    among = next((c.among for _, c in found if isinstance(c, _Counted) and c.among), None)
    return Roster(labels, name, ties=_ties(found, labels), among=among)


def _ties(found: list[tuple[str, Any]], labels: Sequence[Hashable]) -> dict[Hashable, int] | None:
    tying = [(name, c.workers) for name, c in found if isinstance(c, _Counted) and c.workers]
    ties: dict[Hashable, int] = {}
    for name, workers in tying:
        for label, worker in zip(labels, workers, strict=True):
            if worker is not None and ties.setdefault(label, worker) != worker:
                raise CardinalityError(
                    f"The {name} puts {name_clients([label])} on worker {worker}, but an earlier "
                    f"argument puts it on worker {ties[label]}. A client can run on only one."
                )
    return ties if tying else None


def _client_values(value: Any, type_spec: Type, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Ingestable):
        if isinstance(value, CardinalityCarrying) and CLIENTS in value.cardinality:
            told = (
                getattr(value, name, None)
                for name in ("roster_workers", "roster_labels", "roster_population")
            )
            yield path, _Counted(value.cardinality[CLIENTS], *told)
    elif isinstance(type_spec, FederatedType):
        if type_spec.placement is CLIENTS and not type_spec.all_equal:
            with python_values.explained(f"The {path}"):
                conversion.check_clients(value, type_spec)
            yield path, value
    elif isinstance(type_spec, StructType) and CLIENTS in types.placements_in(type_spec):
        with python_values.explained(f"The {path}"):
            items = python_values.fields(value, type_spec)
        for index, item in enumerate(items):
            field = python_values.field_name(type_spec, index)
            yield from _client_values(item, type_spec[index], f"{path}, {field}")


def _check_labels(labelled: list[tuple[str, tuple[Hashable, ...]]], unlabelled: list[str]) -> None:
    first_name, first = labelled[0]
    known = set(first)
    for name, labels in labelled[1:]:
        if extra := [label for label in labels if label not in known]:
            theirs = set(labels)
            missing = [label for label in first if label not in theirs]
            raise CardinalityError(
                f"Dicts of clients are paired by label, but only the {first_name} has "
                f"{name_clients(missing)}, and only the {name} has {name_clients(extra)}."
            )
    # A list is paired with a dict by position, unless that could be read in two ways.
    positions = tuple(range(len(first)))
    shuffled = known == set(positions) and first != positions
    if unlabelled and (shuffled or any(labels != first for _, labels in labelled)):
        raise CardinalityError(
            f"The {unlabelled[0]} is a list, and it is unclear which of its values belongs to "
            f"which label of the {first_name}. Pass it as a dict with the same labels."
        )
