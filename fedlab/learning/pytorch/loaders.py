"""A `DataLoader` as a sequence: the batches that it gives for one seed.

A loader is code, and only values travel. So all of a round's epochs are one sequence, which gives
the same batches whenever and wherever it is read: in the client's step, for a worker, in a replay.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import DataLoader, Subset, TensorDataset, default_collate

import fedlab as fl
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.language import python_values, structure, types
from fedlab.learning.pytorch import nests, randomness

_LABELS = ("y", "label", "labels", "target")


def is_loader(dataset: Any) -> bool:
    """A list of batches is read in the same way."""
    return isinstance(dataset, DataLoader | list)


class Drawn(ArraySequence):
    """An element has a batch's `x` and `y`, its `rows` in the loader's dataset, and its `epoch`."""

    def __init__(
        self, label: Hashable, loader: Any, element: fl.Type, seed: int, epochs: int
    ) -> None:
        self._label, self._loader, self._seed, self._epochs = label, loader, seed, epochs
        self.element, self._kinds = element, structure.flatten(element)[:-2]  # Those of x and y.

    def batches(self) -> Iterator[dict[str, Any]]:
        """Its elements as plain dicts of new arrays."""
        checked, needs_cast = None, False
        for batch in draw(self._loader, self._seed, self._epochs):
            arrays = nests.flatten(batch["x"]) + nests.flatten(batch["y"])
            if (layout := [(one.dtype, one.shape[1:]) for one in arrays]) != checked:
                self._check(batch, arrays)
                dtypes = [kind.dtype for kind in self._kinds]
                checked, needs_cast = layout, dtypes != [one.dtype for one in arrays]
            yield self._cast(batch) if needs_cast else batch

    read = batches

    def _check(self, batch: dict[str, Any], arrays: list[np.ndarray]) -> None:
        if len(arrays) != len(self._kinds) or not all(map(_fits, arrays, self._kinds)):
            got = python_values.infer_type({name: batch[name] for name in "xy"})
            raise TypeError(
                f"The loader of client {self._label!r} gave a batch of {got}, but the first "
                f"client's have x={self.element['x']} and y={self.element['y']}."  # type: ignore[index]
            )

    def _cast(self, batch: dict[str, Any]) -> dict[str, Any]:
        dtypes = (kind.dtype for kind in self._kinds)
        return batch | {
            name: nests.map_leaves(lambda one: one.astype(next(dtypes)), batch[name])
            for name in "xy"
        }


def element_type(loader: Any, batch: dict[str, Any]) -> fl.Type:
    """Only PyTorch's own collation shows that all examples have one shape."""
    is_even = getattr(loader, "collate_fn", None) is default_collate and len(batch["rows"]) > 1

    def declared(kind: Any) -> fl.Type:
        sizes = [size if at and is_even else None for at, size in enumerate(kind.shape)]
        return fl.TensorType(kind.dtype, sizes)

    return types.map_components(declared, python_values.infer_type(batch))


def draw(loader: Any, seed: int, epochs: int) -> Iterator[dict[str, Any]]:
    """The elements of `Drawn`. The user's generators are as they were between any two."""
    turns = (randomness.as_number((seed, turn)) for turn in itertools.count(1))

    def seeded(batches: Iterator[Any]) -> Iterator[Any]:
        while True:
            with randomness.seeded(next(turns), _generators(loader)):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    for epoch in range(epochs):
        if _is_indexed(loader):
            plan = _plan(loader, next(turns))
            batches = _sliced(loader, plan) or seeded(_fetched(loader, plan))
        else:
            batches = seeded(_counted(loader))
        for rows, (x, y) in batches:
            yield {"x": x, "y": y, "rows": rows, "epoch": np.array(epoch)}


def _generators(loader: Any) -> list[torch.Generator]:
    sampler = getattr(loader, "batch_sampler", None)
    owners = (loader, sampler, getattr(sampler, "sampler", None))
    found = (getattr(owner, "generator", None) for owner in owners)
    return list(dict.fromkeys(one for one in found if isinstance(one, torch.Generator)))


def _is_indexed(loader: Any) -> bool:
    is_usual = type(loader).__iter__ is DataLoader.__iter__ and loader.batch_sampler is not None
    return is_usual and not isinstance(loader.dataset, data.IterableDataset)


def _plan(loader: Any, seed: int) -> list[np.ndarray]:
    """The rows of each batch of an epoch."""
    cutter = loader.batch_sampler
    order = _usual_order(cutter.sampler, seed) if type(cutter) is data.BatchSampler else None
    if order is None:
        with randomness.seeded(seed, _generators(loader)):
            return [np.asarray(rows, np.int64) for rows in cutter]
    size = cutter.batch_size
    return [order[at * size : (at + 1) * size] for at in range(len(cutter))]


def _usual_order(sampler: Any, seed: int) -> np.ndarray | None:
    """That of `shuffle=False` or `shuffle=True`, with no need to seed the global generators."""
    if type(sampler) is data.SequentialSampler:
        return np.arange(len(sampler))
    if type(sampler) is not data.RandomSampler or sampler.replacement:
        return None
    if (count := len(sampler)) != len(sampler.data_source):
        return None
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()


def _sliced(loader: Any, plan: list[Any]) -> Iterator[Any] | None:
    """Tensors are indexed once for a batch. A loader would take longer than a small model does."""
    dataset, subsets = loader.dataset, []
    while type(dataset) is Subset:
        subsets.append(np.asarray(dataset.indices))
        dataset = dataset.dataset
    if type(dataset) is not TensorDataset or loader.collate_fn is not default_collate:
        return None
    x, y = _pair(dataset.tensors, np.asarray)

    def take(rows: Any) -> Any:
        at = rows
        for indices in subsets:
            at = indices[at]
        return rows, (x[at], y[at])

    return map(take, plan)


def _fetched(loader: Any, plan: list[Any]) -> Iterator[Any]:
    """In this process, where the seed reaches the transforms."""
    listed = [rows.tolist() for rows in plan]
    batches = DataLoader(loader.dataset, batch_sampler=listed, collate_fn=loader.collate_fn)
    yield from zip(plan, map(_pair, batches), strict=True)


def _counted(loader: Any) -> Iterator[Any]:
    """Where there are no indices, the rows are numbered as they come."""
    start = 0
    for x, y in map(_pair, loader):
        yield np.arange(start, start := start + nests.count(y)), (x, y)


def _pair(batch: Any, to_array: Callable[[Any], np.ndarray] = np.array) -> tuple[Any, Any]:
    """Copies by default, since a model may change its input in place."""
    parts = batch if isinstance(batch, list | tuple) else ()
    if isinstance(batch, Mapping) and (label := next((k for k in _LABELS if k in batch), None)):
        others = {key: value for key, value in batch.items() if key != label}
        parts = (others if len(others) != 1 else next(iter(others.values()))), batch[label]
    if len(parts) != 2:
        got = f"{len(parts)} parts" if parts else f"a {type(batch).__name__}"
        raise TypeError(
            f"Each batch must be a pair (x, y), or a dict with the labels under one of {_LABELS}; "
            f"got {got}. For several inputs or labels, let x or y be a tuple or a dict."
        )
    x, y = (nests.map_leaves(lambda one: to_array(_as_array(one)), part) for part in parts)
    return x, y


def _as_array(part: Any) -> np.ndarray:
    array = part.numpy(force=True) if isinstance(part, torch.Tensor) else np.asarray(part)
    if array.dtype.kind not in "biufc" or not array.ndim:
        raise TypeError(
            "Each part of a batch must be a tensor of numbers, with a row for each example; got "
            f"{python_values.describe(part)}."
        )
    return array


def _fits(array: np.ndarray, kind: Any) -> bool:
    if array.dtype == kind.dtype and array.shape[1:] == tuple(kind.shape)[1:]:
        return True
    if array.ndim != len(kind.shape) or not np.can_cast(array.dtype, kind.dtype, "same_kind"):
        return False
    return all(size in (None, own) for size, own in zip(kind.shape, array.shape, strict=True))
