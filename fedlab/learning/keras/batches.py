"""How a client goes through its dataset."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.data import conversion, datasets
from fedlab.graphs.defining import batch_loop
from fedlab.graphs.defining.batch_loop import BatchLoop
from fedlab.language import structure
from fedlab.language.type_system import containers
from fedlab.learning import clients, elements
from fedlab.learning.elements import by_name as by_name
from fedlab.learning.elements import left_alone as left_alone
from fedlab.records.summaries.algorithm_info import Examples

Batch = tuple[Any, ...]
"""`(x, y)` or `(x, y, sample_weight)`."""

_READ_TOGETHER = 1024


class Batches:
    """Cuts examples into batches, unless the data is in batches already."""

    def __init__(
        self,
        name: str,
        data: Mapping[Hashable, Any],
        size: int | None,
        default_size: int = elements.DEFAULT_SIZE,
    ) -> None:
        """`name` is that of the argument, for errors."""
        data = clients.for_types(data)
        dataset = _first_dataset(data)
        self.type, self._are_made = elements.layout(dataset, size)
        self.size = int(size or default_size)
        self._name, self._data, self.features = name, data, elements.feature_names(data)

    def of_other(self, name: str, data: Mapping[Hashable, Any]) -> "Batches":
        return Batches(name, data, None, default_size=self.size)

    @functools.cached_property
    def first(self) -> Batch:
        """Reading it sets `owner`, which says whose it is, and lets go of the data."""
        for label, dataset in self._data.items():
            for batch in dataset if self._are_made else dataset.batch(2):
                self.owner, self._data = f"client {label!r} of {self._name}", {}
                return elements.as_batch(batch)
        raise ValueError(f"In {self._name}, every client's dataset is empty.")

    def first_misfit(self, name: str, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """The first client of other data that has another type, if one has."""
        elements.check_features(name, data, self.features)
        data = clients.for_types(data)
        first, fitting = next(iter(data)), None
        if isinstance(data[first], tf.data.Dataset):
            _first_dataset(data)
        for label, dataset in clients.given_datasets(data) or [(first, data[first])]:
            if isinstance(dataset, tf.data.Dataset) and dataset.element_spec != fitting:
                try:
                    conversion.convert(dataset, self.type, name)
                except TypeError:
                    return {label: dataset}
                fitting = dataset.element_spec
        return {}

    def mismatch(self, name: str, data: Mapping[Hashable, Any]) -> TypeError:
        """The error for data that does not fit."""
        label, dataset = next(iter(clients.for_types(data).items()))
        return TypeError(
            f"In {name}, client {label!r} has elements of {fl.to_type(dataset.element_spec)}, but "
            f"the others have {self.type.element}. Give all clients the same features, and "
            "prepare and batch them in the same way."
        )

    def visit_all(
        self, dataset: Any, visit: Callable[[Batch], None], seed: Any = None, epochs: int = 1
    ) -> None:
        """Calls `visit` for each batch. With a client's `seed`, single examples are shuffled."""
        size, shuffles = (None, False) if self._are_made else (self.size, seed is not None)
        loop = BatchLoop(self._columns(), size, int(epochs), shuffles)
        batch_loop.run(loop, dataset, elements.as_batch, visit, seed if shuffles else [0, 0])

    def in_own_order(self, dataset: Any) -> Iterator[Examples]:
        """All of a client's examples, without its shuffles."""
        dataset = left_alone(dataset, shuffled=False)
        for many in dataset if self._are_made else dataset.batch(_READ_TOGETHER):
            yield by_name(elements.as_batch(many))

    def _columns(self) -> tuple[int, ...]:
        element = self.type.element
        if any(containers.composite_fields(kind) for kind in element.python_containers if kind):
            return ()
        positions = structure.pack_sequence_as(element, itertools.count())
        return tuple(
            tf.nest.flatten(elements.as_batch(datasets.nested_for_user(positions, element)))
        )


def count(batch: Batch) -> Any:
    return tf.shape(tf.nest.flatten(batch[1])[0])[0]


def _first_dataset(data: Mapping[Hashable, Any]) -> Any:
    label, dataset = next(iter(data.items()))
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(
            f"Client {label!r} holds a {type(dataset).__name__}, not a tf.data.Dataset. Make "
            "one of arrays with tf.data.Dataset.from_tensor_slices((x, y))."
        )
    elements.check_it_ends(label, dataset)
    return dataset
