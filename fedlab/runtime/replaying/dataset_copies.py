"""A dataset as plain arrays, which a trace can keep on disk, and the way back."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.arrays import ArraySequence, Listed, Table, TableRows, own_copy
from fedlab.language import structure, types
from fedlab.language.types import Type
from fedlab.records.captured.measures import Array
from fedlab.records.model import PackedDataset


def pack_dataset(dataset: Any, sequence: Any) -> PackedDataset | None:
    """None for one that cannot be written down. A pipeline is not run: its graph is kept."""
    if isinstance(dataset, TableRows):
        layout = type(dataset), dataset.table.row_type, dataset.batch_size
        return dataset.columns(), functools.partial(_table_rows, *layout)
    if isinstance(dataset, ArraySequence):
        return _elements(dataset) if dataset.nbytes else None
    try:
        graph = dataset_bytes.variant_to_bytes(datasets.to_variant(dataset))
    except TypeError:
        return None
    return [np.frombuffer(graph, np.uint8)], functools.partial(_pipeline, sequence.element)


def _table_rows(
    kind: type[TableRows], row: Type, batch_size: int | None, arrays: Sequence[Array]
) -> TableRows:
    packed = structure.pack_sequence_as(row, [array.copy() for array in arrays])
    columns = types.to_containers(packed, row, lambda array, _: array)
    return kind(Table(columns), np.arange(len(arrays[0])), batch_size)


def _elements(sequence: ArraySequence) -> PackedDataset:
    """Two arrays for each tensor, however many elements there are: their numbers and shapes."""
    items = [structure.flatten(item) for item in sequence.elements()]
    arrays = []
    for kind, column in zip(
        structure.flatten(sequence.element), zip(*items, strict=True), strict=True
    ):
        tensors = [own_copy(tensor, kind) for tensor in column]
        shapes = [size for tensor in tensors for size in (tensor.ndim, *tensor.shape)]
        arrays += [np.concatenate([one.ravel() for one in tensors]), np.array(shapes, np.int64)]
    return arrays, functools.partial(_listed, sequence.element)


def _listed(element: Type, arrays: Sequence[Array]) -> Listed:
    columns = []
    for numbers, shapes in zip(arrays[::2], arrays[1::2], strict=True):
        sizes, tensors, start = iter(shapes.tolist()), [], 0
        for rank in sizes:
            shape = [next(sizes) for _ in range(rank)]
            tensors.append(numbers[start : start + int(np.prod(shape))].reshape(shape).copy())
            start += tensors[-1].size
        columns.append(tensors)
    items = [structure.pack_sequence_as(element, item) for item in zip(*columns, strict=True)]
    return Listed(items, element)


def _pipeline(element: Type, arrays: Sequence[Array]) -> Any:
    return dataset_bytes.from_bytes(arrays[0].tobytes(), element)
