"""What the elements of a client's data are: examples or batches, and which part is the label."""

import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.language import python_values, structure, types
from fedlab.language.support import arguments
from fedlab.language.type_system import containers

DEFAULT_SIZE = 32


def layout(dataset: Any, size: int | None) -> tuple[fl.SequenceType, bool]:
    """The type to declare for a dataset, and whether it is in batches. `size` is `batch_size`."""
    is_in_arrays = isinstance(dataset, ArraySequence)
    if is_in_arrays:
        element = dataset.element
        parts = as_batch(datasets.nested_for_user(element, element))
        are_made = {kind.shape[:1] for kind in structure.flatten(fl.to_type(parts))} == {(None,)}
    else:
        element = fl.to_type(dataset.element_spec)
        are_made = _lengths(as_batch(dataset.element_spec)) == {None}
    if size is not None:
        arguments.check_whole("batch_size", size)
        if are_made:
            raise ValueError(
                f"The data is in batches already ({element}*). Leave out `batch_size`, or pass "
                "datasets of single examples."
            )
    elif not is_in_arrays and _drops_remainder(dataset):
        # Test data keeps its remainder.
        return fl.SequenceType(types.map_components(_of_any_length, element)), True
    return fl.SequenceType(element), are_made


def as_batch(element: Any) -> tuple[Any, ...]:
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


def by_name(batch: tuple[Any, ...]) -> dict[str, np.ndarray]:
    """Its dense tensors in NumPy, under names such as `x`, `x.age` and `x[0]`."""
    parts = zip(("x", "y", "sample_weight"), batch, strict=False)
    return dict(pair for part in parts for pair in _named(*part))


def _named(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if (parts := containers.elements_of(value)) is None:
        yield name, np.asarray(python_values.to_numpy(value))
    elif not containers.composite_fields(type(value)):
        for at, (key, part) in enumerate(parts):
            yield from _named(f"{name}[{at}]" if key is None else f"{name}.{key}", part)


def check_it_ends(label: Hashable, dataset: Any) -> None:
    if datasets.is_endless(dataset):
        raise ValueError(
            f"The dataset of client {label!r} never ends. Leave out repeat() and pass epochs=, or "
            "end it with take(n) for a fixed number of steps."
        )


def feature_names(data: Any) -> list[str]:
    """A `ClientData` knows them."""
    return getattr(data, "feature_names", None) or []


def check_features(name: str, data: Any, first: list[str]) -> None:
    """Columns in another order, or one-hot columns of other values, have the same types."""
    features = feature_names(data)
    own, other = (
        [re.sub(r"[\s_-]", "", feature.casefold()) for feature in names]
        for names in (first, features)
    )
    has_moved = any(was != now and now in own for was, now in zip(own, other, strict=False))
    # A one-hot column such as "sex=F" may have another name, but not another value.
    values = [[f.partition("=")[2] for f in each if "=" in f] for each in (first, features)]
    if has_moved or (own and other and values[0] != values[1]):
        raise ValueError(
            f"The features of {name} are {features}, but the algorithm was made for "
            f"{first}. Make it with batches(..., features={first})."
        )


def left_alone(dataset: Any, shuffled: bool = True) -> Any:
    """A copy to read, since reading the user's own dataset would move its shuffle on."""
    if not datasets.is_dataset(dataset) or isinstance(dataset, ArraySequence):
        return dataset
    element = fl.to_type(dataset.element_spec)
    try:
        copy, is_random = dataset_bytes.independent_copy(dataset, element, shuffled)
    except TypeError:  # It calls Python.
        return dataset
    return datasets.for_user(copy, element) if is_random else dataset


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
