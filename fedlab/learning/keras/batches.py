"""How a client goes through its dataset."""

import functools
import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.data import conversion, dataset_bytes, datasets
from fedlab.graphs.data.array_dataset import ArrayDataset
from fedlab.graphs.defining import batch_loop
from fedlab.graphs.defining.batch_loop import BatchLoop
from fedlab.language import structure, types
from fedlab.language.support import arguments
from fedlab.language.type_system import containers
from fedlab.learning import clients
from fedlab.records.algorithm_info import Examples

Batch = tuple[Any, ...]
"""`(x, y)` or `(x, y, sample_weight)`."""

_DEFAULT_SIZE = 32
_READ_TOGETHER = 1024


class Batches:
    """Cuts examples into batches, unless the data is in batches already."""

    def __init__(
        self,
        name: str,
        data: Mapping[Hashable, Any],
        size: int | None,
        default_size: int = _DEFAULT_SIZE,
    ) -> None:
        """`name` is that of the argument, for errors."""
        data = clients.for_types(data)
        dataset = _first_dataset(data)
        element = fl.to_type(dataset.element_spec)
        self._are_made = _lengths(_as_batch(dataset.element_spec)) == {None}
        if size is not None:
            arguments.check_whole("batch_size", size)
            if self._are_made:
                raise ValueError(
                    f"The data is in batches already ({element}*). Leave out `batch_size`, or pass "
                    "datasets of single examples."
                )
        elif _drops_remainder(dataset):
            self._are_made = True
            element = types.map_components(
                _of_any_length, element
            )  # Test data keeps its remainder.
        self.type = fl.SequenceType(element)
        self.size = int(size or default_size)
        self._name, self._data, self.features = name, data, _feature_names(data)

    def of_other(self, name: str, data: Mapping[Hashable, Any]) -> "Batches":
        return Batches(name, data, None, default_size=self.size)

    @functools.cached_property
    def first(self) -> Batch:
        """Reading it sets `owner`, which says whose it is, and lets go of the data."""
        for label, dataset in self._data.items():
            for batch in dataset if self._are_made else dataset.batch(2):
                self.owner, self._data = f"client {label!r} of {self._name}", {}
                return _as_batch(batch)
        raise ValueError(f"In {self._name}, every client's dataset is empty.")

    def first_misfit(self, name: str, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """The first client of other data that has another type, if one has."""
        self._check_features(name, _feature_names(data))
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

    def _check_features(self, name: str, features: list[str]) -> None:
        """Columns in another order, or one-hot columns of other values, have the same types."""
        own, other = (
            [re.sub(r"[\s_-]", "", feature.casefold()) for feature in names]
            for names in (self.features, features)
        )
        has_moved = any(was != now and now in own for was, now in zip(own, other, strict=False))
        # A one-hot column such as "sex=F" may have another name, but not another value.
        values = [
            [f.partition("=")[2] for f in each if "=" in f] for each in (self.features, features)
        ]
        if has_moved or (own and other and values[0] != values[1]):
            raise ValueError(
                f"The features of {name} are {features}, but the algorithm was made for "
                f"{self.features}. Make it with batches(..., features={self.features})."
            )

    def visit_all(
        self, dataset: Any, visit: Callable[[Batch], None], seed: Any = None, epochs: int = 1
    ) -> None:
        """Calls `visit` for each batch. With a client's `seed`, single examples are shuffled."""
        size, shuffles = (None, False) if self._are_made else (self.size, seed is not None)
        loop = BatchLoop(self._columns(), size, int(epochs), shuffles)
        batch_loop.run(loop, dataset, _as_batch, visit, seed if shuffles else [0, 0])

    def in_own_order(self, dataset: Any) -> Iterator[Examples]:
        """All of a client's examples, without its shuffles."""
        dataset = left_alone(dataset, shuffled=False)
        for many in dataset if self._are_made else dataset.batch(_READ_TOGETHER):
            yield by_name(_as_batch(many))

    def _columns(self) -> tuple[int, ...]:
        element = self.type.element
        if any(containers.composite_fields(kind) for kind in element.python_containers if kind):
            return ()
        positions = structure.pack_sequence_as(element, itertools.count())
        return tuple(tf.nest.flatten(_as_batch(datasets.nested_for_user(positions, element))))


def left_alone(dataset: Any, shuffled: bool = True) -> Any:
    """A copy to read, since reading the user's own dataset would move its shuffle on."""
    if not isinstance(dataset, tf.data.Dataset) or isinstance(dataset, ArrayDataset):
        return dataset
    element = fl.to_type(dataset.element_spec)
    try:
        copy, is_random = dataset_bytes.independent_copy(dataset, element, shuffled)
    except TypeError:  # It calls Python.
        return dataset
    return datasets.for_user(copy, element) if is_random else dataset


def by_name(batch: Batch) -> dict[str, Any]:
    """Its dense tensors in NumPy, under names such as `x`, `x.age` and `x[0]`."""
    named = {}
    for part, value in zip(("x", "y", "sample_weight"), batch, strict=False):
        for path, tensor in keras.tree.flatten_with_path(value):
            if isinstance(tensor, tf.Tensor):
                keys = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
                named[part + "".join(keys)] = tensor.numpy()
    return named


def count(batch: Batch) -> Any:
    return tf.shape(tf.nest.flatten(batch[1])[0])[0]


def _as_batch(element: Any) -> Batch:
    fields = element._asdict() if hasattr(element, "_asdict") else element
    if isinstance(fields, Mapping) and {"x", "y"} <= fields.keys():
        return tuple(fields[key] for key in ("x", "y", "sample_weight") if key in fields)
    if isinstance(element, tuple) and len(element) in (2, 3):
        return tuple(element)
    raise TypeError(
        "Each element of the data must be a pair (x, y) or a dict with the keys 'x' and 'y'; got "
        f"{fl.to_type(element)}. For fl.datasets, data.batches(32, label=...) makes pairs. Or use "
        "dataset.map, for example lambda row: (tf.stack([row['a'], row['b']]), row['label'])."
    )


def _feature_names(data: Any) -> list[str]:
    """A `ClientData` knows them."""
    return getattr(data, "feature_names", None) or []


def _first_dataset(data: Mapping[Hashable, Any]) -> Any:
    label, dataset = next(iter(data.items()))
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(
            f"Client {label!r} holds a {type(dataset).__name__}, not a tf.data.Dataset. Make "
            "one of arrays with tf.data.Dataset.from_tensor_slices((x, y))."
        )
    if datasets.is_endless(dataset):
        raise ValueError(
            f"The dataset of client {label!r} never ends. Leave out repeat() and pass epochs=, or "
            "end it with take(n) for a fixed number of steps."
        )
    return dataset


def _lengths(specs: Any) -> set[int | None]:
    """The first dimensions. A scalar has 0."""
    return {spec.shape[0] if spec.shape.rank else 0 for spec in tf.nest.flatten(specs)}


def _drops_remainder(dataset: Any) -> bool:
    """Shapes cannot tell such a batch from one example, so this asks which step gave the length."""
    lengths = _lengths(dataset.element_spec)
    while len(lengths) == 1 and _lengths(dataset.element_spec) == lengths:
        step = type(dataset).__name__.lower()
        if "unbatch" in step or "flatmap" in step or not dataset._inputs():
            break
        if "batch" in step:
            return True
        dataset = dataset._inputs()[0]
    return False


def _of_any_length(column: Any) -> fl.Type:
    return fl.TensorType(column.dtype, [None, *column.shape[1:]])
