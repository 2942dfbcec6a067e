"""A snapshot of a worker's value, for the driver's trace."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.language.types import SequenceType, Type
from fedlab.proto.executor_pb2 import Captured, Value
from fedlab.records.captured.measures import Summary
from fedlab.records.captured.packing import Packer, Unpacker
from fedlab.records.captured.series import Absent, HeldDataset, Series
from fedlab.records.captured.values import components_of
from fedlab.wire.blocks import Attachments, Block, read_bytes
from fedlab.wire.types import malformed
from fedlab.wire.values import Reader, Writer

_IN_ARRAYS = b"\0"  # No GraphDef begins with it.


def withheld(series: Series, worker: str) -> Series:
    """Its sizes, and the rows that hold no value, such as those of clients that failed."""
    reason = Absent("withheld", f"{worker or 'The worker'} was started without --share-values.")
    absent = {at: row for at, row in series.rows.items() if isinstance(row, Absent)}
    return Series(series.count, series.shared, None, absent, reason, Summary(series.summary.sizes))


def write_series(
    series: Sequence[Series],
    message: Captured,
    with_datasets: bool,
    attachments: Attachments | None,
) -> None:
    packer = Packer(_write_dataset if with_datasets else None)
    message.description = json.dumps([packer.series(one) for one in series])
    if attachments is None:
        message.block.inline = b"".join(packer.chunks)
    else:
        attachments.write(b"".join(packer.chunks), message.block)


def _write_dataset(held: HeldDataset) -> bytes | None:
    if not held.keeps:  # It is of unknown size, or there was no room for it.
        return None
    if not held.is_here:
        return held.get.args[0]  # type: ignore[attr-defined]
    if not datasets.is_dataset(sequence := held.get()):
        Writer().write(sequence, sequence.type_signature, message := Value())
        return _IN_ARRAYS + message.SerializeToString()
    try:
        return dataset_bytes.variant_to_bytes(datasets.to_variant(sequence))
    except TypeError:
        return None


def read_series(message: Captured, type_spec: Type, blocks: Sequence[Block]) -> list[Series]:
    block: Any = read_bytes(message.block, blocks)
    with malformed("snapshot"):
        pairs = zip(json.loads(message.description), components_of(type_spec), strict=True)
        return [
            Unpacker(block, functools.partial(_read_dataset, component)).series(packed)
            for packed, (_, _, component) in pairs
        ]


def _build(written: bytes, element: Type) -> Any:
    if not written.startswith(_IN_ARRAYS):
        return dataset_bytes.from_bytes(written, element)
    return Reader().read(Value.FromString(written[1:]))[0]


def _read_dataset(component: Type, graph: bytes, size: int) -> HeldDataset:
    if not isinstance(component, SequenceType):
        raise ValueError(f"expected a value of type {component}, got a dataset")
    build = functools.partial(_build, graph, component.element)
    return HeldDataset(build, size, {id(graph): len(graph)}, is_here=False)
