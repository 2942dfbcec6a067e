"""The memory that a value takes on its way between processes."""

from typing import Any

from fedlab.graphs.data import dataset_sizes, datasets
from fedlab.language import structure, types
from fedlab.language.errors import count_of
from fedlab.language.types import FederatedType, SequenceType, Type
from fedlab.tracing import sizes
from fedlab.wire.limits import MAX_MESSAGE_BYTES, Limit, TooLargeError


def check_size(value: Any, type_spec: Type, limit: Limit) -> None:
    """Refuses a value before any of it is copied."""
    held = list(map(_held_by, _datasets(value))) if types.contains(type_spec, SequenceType) else []
    limit.check(sizes.payload(value) + sum(held), _subject(value, type_spec))
    if max(held, default=0) > MAX_MESSAGE_BYTES:
        raise TooLargeError(
            f"This dataset holds {max(held):,} bytes, but TensorFlow can serialize at most "
            f"{MAX_MESSAGE_BYTES:,}. Load it in the worker with a DataBackend."
        )


def _subject(value: Any, type_spec: Type) -> str:
    if isinstance(type_spec, FederatedType) and not type_spec.all_equal and isinstance(value, list):
        return f"One worker's share of the clients' values, for {count_of(len(value), 'client')},"
    return "This value"


def _datasets(value: Any) -> list[Any]:
    """Each once, however many clients have it."""
    found, pending = {}, [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list | structure.Struct):
            pending += item
        elif datasets.is_sequence(item):
            found[id(item)] = item
    return list(found.values())


def _held_by(dataset: Any) -> int:
    estimate = dataset_sizes.estimate(dataset)
    return sum(estimate.data.values()) if estimate else 0
