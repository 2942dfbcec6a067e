"""A digest of a client's data, by which a checkpoint notices that it has changed."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.graphs.protos import graph_defs
from fedlab.language import structure, types
from fedlab.language.type_system import containers
from fedlab.learning import clients

_MOST_ELEMENTS = 100_000  # A dataset may be endless.
_READ_TOGETHER = 1024


def of(value: Any) -> str | None:
    """None for data that may differ from one reading to the next."""
    digest = hashlib.sha256()
    try:
        for array in _arrays(value):
            is_text = array.dtype == object
            digest.update(b"\0".join(array.flat) if is_text else array.tobytes())
    except TypeError:
        return None
    return digest.hexdigest()[:16]


def _arrays(value: Any) -> Iterator[Any]:
    if clients.is_tf_dataset(value):
        for element in _steady_copy(value):
            yield from map(np.asarray, tf.nest.flatten(element, expand_composites=True))
    elif isinstance(value, ArraySequence):
        yield from _as_tensorflow_reads(value)
    elif (parts := containers.elements_of(value)) is not None:
        for _, part in parts:
            yield from _arrays(part)
    else:
        yield np.asarray(value)


def _as_tensorflow_reads(sequence: ArraySequence) -> Iterator[Any]:
    """The same bytes as above, so that a run resumes whether or not TensorFlow is imported."""
    kinds = structure.flatten(sequence.element)
    together = _READ_TOGETHER if all(map(types.has_fixed_shape, kinds)) else 1
    items = itertools.islice(sequence.elements(), _MOST_ELEMENTS)
    while rows := [_in_nest_order(item) for item in itertools.islice(items, together)]:
        yield from map(np.stack, zip(*rows, strict=True))


def _in_nest_order(item: Any) -> list[Any]:
    if not isinstance(item, structure.Struct):
        return [item]
    names = structure.names(item)
    parts = [item[str(name)] for name in sorted(map(str, names))] if all(names) else item
    return [item for part in parts for item in _in_nest_order(part)]


def _steady_copy(dataset: Any) -> Any:
    """Without its shuffles. Reading the dataset itself would move them on, and change the run."""
    element = fl.to_type(dataset.element_spec)
    canonical = datasets.to_canonical(dataset, element)
    if not _is_steady(canonical):
        raise TypeError("More than the order of its elements may change.")
    copy, _ = dataset_bytes.independent_copy(canonical, element, shuffled=False)
    copy = copy.take(_MOST_ELEMENTS)
    specs = tf.nest.flatten(copy.element_spec)
    is_even = all(isinstance(s, tf.TensorSpec) and s.shape.is_fully_defined() for s in specs)
    return copy.batch(_READ_TOGETHER) if is_even else copy


def _is_steady(dataset: Any) -> bool:
    serialized = dataset_bytes.variant_to_bytes(datasets.to_variant(dataset))
    graph = tf.compat.v1.GraphDef.FromString(serialized)
    stages = " ".join(node.op for node in graph.node)
    inner = [node.op for function in graph.library.function for node in function.node_def]
    return not (
        graph_defs.is_random([*stages.replace("ShuffleDataset", "").split(), *inner])
        or "AssignVariableOp" in inner  # A random layer of Keras moves its seed on.
        or "CacheDataset" in stages.partition("ShuffleDataset")[2]  # It keeps the shuffled order.
    )
