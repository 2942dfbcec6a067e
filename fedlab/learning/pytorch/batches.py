"""How a client goes through its data, in tensors that the model takes."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

import fedlab as fl
from fedlab.graphs.data import arrays, datasets
from fedlab.graphs.data.batches import Batches
from fedlab.kernel import interrupts
from fedlab.learning import clients, elements
from fedlab.learning.pytorch import loaders, nests, randomness

_TRIED_ROWS = 8


class Batch(NamedTuple):
    x: Any
    y: Any
    rows: np.ndarray
    """The positions of its examples in the client's data."""


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads data of one type.

    Attributes:
        size: Of a batch. None if the data is in batches already.
        is_drawn: Whether the data comes from loaders.
        floats: The dtype of the model, which all floats get.
        whole_x, whole_y: The dtypes that whole numbers get. None leaves them as they are.
        joins_last: Whether a last batch of one example joins the batch before it.
    """

    type: fl.SequenceType
    size: int | None
    is_drawn: bool
    floats: Any = None
    whole_x: Any = None
    whole_y: Any = None
    joins_last: bool = False

    def batches(self, dataset: Batches, epochs: int = 1, shuffles: bool = False) -> Iterator[Batch]:
        """Only single examples are shuffled, by PyTorch's global generator."""
        found: Iterator[Any]
        if self.is_drawn:
            own = dataset.sequence  # In a worker it is a copy.
            given = own.batches() if isinstance(own, loaders.Drawn) else dataset
            drawn = itertools.takewhile(lambda one: one["epoch"] < epochs, given)
            found = ((one["x"], one["y"], one["rows"]) for one in drawn)
        elif self.size:
            found = self._cut(dataset, self.size, epochs, shuffles)
        else:
            found = (batch for _ in range(epochs) for batch in _numbered(dataset))
        for x, y, rows in found:
            interrupts.check()
            if len(rows):
                yield Batch(self._tensors(x, self.whole_x), self._tensors(y, self.whole_y), rows)

    def casts(self, floats: Any) -> list["Reader"]:
        """The ways to try. Embeddings and class losses need integers, and most others floats."""
        return [
            dataclasses.replace(self, floats=floats, whole_x=x, whole_y=y)
            for x in (None, np.int64, floats)
            for y in (np.int64, floats)
        ]

    def argument(
        self, data: Mapping[Hashable, Any], seeds: Mapping[Hashable, Any], epochs: int
    ) -> Any:
        """The data of the clients in `seeds`, for a call. In an evaluation each seed is None."""
        if not self.is_drawn:
            return clients.argument(data, seeds)
        element = self.type.element
        return {
            label: loaders.Drawn(label, data[label], element, 0, 1)
            if seed is None
            else loaders.Drawn(label, data[label], element, randomness.as_number(seed), epochs)
            for label, seed in seeds.items()
        }

    def _cut(self, dataset: Batches, size: int, epochs: int, shuffles: bool) -> Iterator[Any]:
        if (stacked := dataset.stacked()) is None:
            if any(True for _ in dataset):
                raise ValueError("The examples differ in shape. Pad them, or pass batches.")
            return
        x, y = elements.as_batch(stacked)
        count = nests.count(y)
        starts = range(0, max(count - self.joins_last, 1), size)
        for _ in range(epochs):
            order = torch.randperm(count).numpy() if shuffles else np.arange(count)
            for start, end in itertools.pairwise([*starts, count]):
                rows = order[start:end]
                yield _take(x, rows), _take(y, rows), rows

    def _tensors(self, nested: Any, whole: Any) -> Any:
        def tensor(array: np.ndarray) -> torch.Tensor:
            kind = array.dtype.kind
            dtype = self.floats if kind == "f" else whole if kind in "biu" else None
            return torch.from_numpy(np.asarray(array, dtype))

        return nests.map_leaves(tensor, nested)


class Sample(NamedTuple):
    """A little of one client's data, on which to try the model."""

    reader: Reader
    dataset: Batches
    owner: str


def sample_of(
    name: str,
    data: Mapping[Hashable, Any],
    size: int | None = None,
    default: int = elements.DEFAULT_SIZE,
) -> Sample:
    """`name` is that of the argument, for errors, and `size` is the user's `batch_size`."""
    data, best = clients.for_types(data), None
    for label in data:
        owner, dataset = f"client {label!r} of {name}", clients.dataset_of(data, label)
        check_kind(label, dataset)
        try:
            reader, items = _first_items(label, dataset, size, default)
        except Exception as error:
            error.add_note(f"This was in the data of {owner}.")
            raise
        if reader and items:
            element = reader.type.element
            best = Sample(reader, Batches(datasets.from_elements(items, element), element), owner)
            # A single example is too few for BatchNorm.
            if any(len(batch.rows) > 1 for batch in reader.batches(best.dataset)):
                break
    if best is None:
        raise ValueError(f"In {name}, every client's dataset is empty.")
    return best


def check_kind(label: Hashable, dataset: Any) -> None:
    if datasets.is_sequence(dataset):
        elements.check_it_ends(label, dataset)
    elif not loaders.is_loader(dataset):
        inner = (
            "dataset" if isinstance(dataset, torch.utils.data.Dataset) else "TensorDataset(x, y)"
        )
        raise TypeError(
            f"Client {label!r} holds a {type(dataset).__name__}. Give each client a loader, as in "
            f"DataLoader({inner}, batch_size=32, shuffle=True), or use fl.datasets."
        )


def _first_items(
    label: Hashable, dataset: Any, size: int | None, default: int
) -> tuple[Reader | None, list[Any]]:
    if loaders.is_loader(dataset):
        if size is not None:
            raise ValueError("A loader makes its own batches. Leave out `batch_size`.")
        if (first := next(loaders.draw(dataset, seed=0, epochs=1), None)) is None:
            return None, []
        element = loaders.element_type(dataset, first)
        return Reader(fl.SequenceType(element), None, True), [arrays.as_structs(first, element)]
    kind, are_made = elements.layout(dataset, size)
    items = datasets.iterate(elements.left_alone(dataset), kind.element)
    reader = Reader(kind, None if are_made else int(size or default), False)
    if len(elements.as_batch(datasets.nested_for_user(kind.element, kind.element))) > 2:
        raise TypeError(
            "A PyTorch loss takes no sample weights. Put them in the labels, as in "
            "(x, (y, weights)), and use them in a loss of your own."
        )
    return reader, list(itertools.islice(items, 1 if are_made else _TRIED_ROWS))


def _numbered(dataset: Batches) -> Iterator[Any]:
    start = 0
    for x, y in map(elements.as_batch, dataset):
        yield x, y, np.arange(start, start := start + nests.count(y))


def _take(nested: Any, rows: np.ndarray) -> Any:
    return nests.map_leaves(lambda array: array[rows], nested)
