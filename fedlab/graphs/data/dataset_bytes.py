"""Datasets as bytes, so that they can go to another process."""

import itertools
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.data import datasets
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.graphs.data.datasets import Dataset
from fedlab.graphs.protos import graph_defs
from fedlab.language.types import Type

MAX_COPIED_ELEMENTS = 100_000

_IGNORE_STATE = 1  # Random ops count as state, and should go along.
_SEED_GENERATOR_INPUTS = {"ShuffleDatasetV3": 4, "RandomDatasetV2": 2}


class UnserializableError(TypeError):
    """TensorFlow cannot write this dataset as a graph."""


def variant_to_bytes(variant: Any) -> bytes:
    """The graph that rebuilds a dataset."""
    try:
        serialized = tf.raw_ops.DatasetToGraphV2(
            input_dataset=variant, external_state_policy=_IGNORE_STATE, strip_device_assignment=True
        ).numpy()
    except tf.errors.OpError as error:
        reason = graph_defs.reason(error)
        raise UnserializableError(f"This dataset cannot leave its process: {reason}") from None
    if graph_defs.calls_python(tf.compat.v1.GraphDef.FromString(serialized)):
        raise TypeError(
            "This dataset cannot leave its process, because it calls Python (a generator, "
            "tf.py_function or tf.numpy_function). Build it from arrays with "
            "tf.data.Dataset.from_tensor_slices, load it in the worker with a DataBackend, or use "
            "a local context."
        )
    return bytes(serialized)


def to_bytes(dataset: Dataset, element: Type) -> bytes:
    """A dataset that uses a lookup table cannot be written as a graph, so its elements are."""
    try:
        return variant_to_bytes(datasets.to_variant(dataset))
    except UnserializableError:
        most = 0 if datasets.is_endless(dataset) else MAX_COPIED_ELEMENTS + 1
        elements = list(itertools.islice(datasets.iterate(dataset, element), most))
    if len(elements) == most:
        raise TypeError(
            "This dataset uses a lookup table or other state, so it can leave its process only as "
            f"a copy of its elements, and it has more than {MAX_COPIED_ELEMENTS:,}. Batch it, or "
            "shorten it with take()."
        )
    return variant_to_bytes(datasets.to_variant(datasets.from_elements(elements, element)))


def from_bytes(serialized: bytes, element: Type) -> Dataset:
    try:
        return datasets.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=serialized), element)
    except tf.errors.OpError as error:
        raise ValueError(f"These bytes are no dataset: {graph_defs.reason(error)}") from None


def independent_copy(
    dataset: Dataset, element: Type, shuffled: bool = True
) -> tuple[Dataset, bool]:
    """A copy whose shuffles start afresh, or are left out, and whether it has anything random."""
    if isinstance(dataset, ArraySequence):
        return dataset, False
    graph_def = tf.compat.v1.GraphDef.FromString(variant_to_bytes(datasets.to_variant(dataset)))
    is_random = graph_defs.is_random(node.op for node in graph_defs.all_nodes(graph_def))
    for node in list(graph_def.node):
        if node.op.startswith("ShuffleDataset") and not shuffled:
            node.op, node.input[:] = "Identity", node.input[:1]
            node.ClearField("attr")
            node.ClearField("experimental_type")
            node.attr["T"].type = tf.variant.as_datatype_enum
        elif node.op in _SEED_GENERATOR_INPUTS:  # In one process the handle would still be good.
            fresh = graph_def.node.add(name=f"{node.name}/seeds", op="DummySeedGenerator")
            node.input[_SEED_GENERATOR_INPUTS[node.op]] = fresh.name
    return from_bytes(graph_def.SerializeToString(), element), is_random
