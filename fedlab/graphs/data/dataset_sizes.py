"""How much memory a dataset keeps alive, worked out without iterating it."""

import math
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.arrays import ArraySequence, TableRows
from fedlab.graphs.data.datasets import Dataset
from fedlab.graphs.protos import graph_defs

_STAGE_BYTES = 4096
_FUNCTION_BYTES = 128 * 1024  # Of a staged function's Python objects, apart from its graph.
_MOST_SERIALIZED = 64 * 2**20
_UNREAD = "a graph that was too large to look into"
_UNREPEATABLE = frozenset({"PrintV2", "AssignVariableOp", "AssignAddVariableOp", _UNREAD})

# What has been worked out of a dataset or a function, for as long as that lives.
_known: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class Estimate(NamedTuple):
    """Both give bytes by the id of what holds them, since datasets share their parts."""

    data: dict[int, int]
    overhead: dict[int, int]
    ops: set[str]
    """The kinds of its stages, and the operations of their functions."""
    size: int = -1
    """The bytes of its data, or else of its elements if those can be counted."""


class _Unknown(Exception):
    pass


def estimate(dataset: Dataset) -> Estimate | None:
    """None if there is no telling, as of a generator, which may hold on to anything."""
    if isinstance(dataset, ArraySequence) and not _is_dataset_with_text(dataset):
        overhead = {id(dataset) + 1: dataset.overhead} if dataset.overhead else {}
        return Estimate({id(dataset): dataset.nbytes}, overhead, set(), dataset.nbytes)
    if dataset not in _known:
        try:
            _known[dataset] = _estimate(dataset)
        except _Unknown:
            _known[dataset] = None
    return _known[dataset]


def _is_dataset_with_text(sequence: ArraySequence) -> bool:
    """A table does not know how long its texts are, but TensorFlow's copy of them does."""
    has_text = isinstance(sequence, TableRows) and sequence.table.has_text
    return has_text and datasets.is_dataset(sequence)


def is_repeatable(dataset: Dataset) -> bool:
    """Whether reading it again gives the same elements, and does nothing else."""
    found = estimate(dataset)
    return bool(
        found and not graph_defs.is_random(found.ops) and found.ops.isdisjoint(_UNREPEATABLE)
    )


def _estimate(dataset: Dataset) -> Estimate:
    found = Estimate({}, {}, set())
    for stage in _stages(dataset):
        _add_stage(stage, found)
    size = sum(found.data.values()) or _all_elements(dataset)
    return found._replace(size=-1 if size is None else size)


def _stages(dataset: Dataset) -> Iterator[Dataset]:
    """It and those that it is made from, sources first, in a loop because chains get long."""
    found, pending = {}, [dataset]
    while pending:
        stage = datasets.in_tensorflow(pending.pop())
        if id(stage) not in found:
            found[id(stage)] = stage
            pending += [*stage._inputs(), *_datasets_in(datasets.sources_of(stage))]
    return reversed(found.values())


def _datasets_in(sources: Any) -> list[Dataset]:
    if isinstance(sources, list | tuple):
        return [dataset for item in sources for dataset in _datasets_in(item)]
    return [sources] if datasets.is_sequence(sources) else []


def _add_stage(stage: Dataset, found: Estimate) -> None:
    found.overhead[id(stage)] = _STAGE_BYTES
    for value in vars(stage).values():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, tf.Tensor) and item.dtype != tf.variant:
                if item is not value or item.shape.rank:  # A lone scalar is a setting.
                    _add_tensor(item, found)
            elif type(item).__name__ == "StructuredFunctionWrapper":
                _add_function(item.function, found)
    kind, so_far = type(stage).__name__, sum(found.data.values())
    found.ops.add(kind)
    if "CacheDataset" in kind:
        cached = _all_elements(stage)
        if cached is None and max(found.overhead.values()) >= _FUNCTION_BYTES:
            raise _Unknown  # A function may have made elements of any size.
        found.overhead[id(stage)] += max(so_far, cached or 0)
    elif "VariantDataset" in kind and so_far >= _MOST_SERIALIZED:
        found.ops.add(_UNREAD)
    elif "VariantDataset" in kind:
        # A graph made it, and only its serialised form shows what it holds beyond its sources.
        try:
            serialized = dataset_bytes.variant_to_bytes(datasets.to_variant(stage))
        except TypeError:
            raise _Unknown from None
        size = len(serialized)
        found.ops.update(_ops_of(tf.compat.v1.GraphDef.FromString(serialized)))
        if size > so_far + _STAGE_BYTES or not so_far:
            found.data[id(stage._variant_tensor)] = size - so_far


def _add_tensor(tensor: Any, found: Estimate) -> None:
    if tensor.dtype == tf.variant:
        raise _Unknown
    if tensor.dtype == tf.string:
        found.data[id(tensor)] = int(tf.reduce_sum(tf.cast(tf.strings.length(tensor), tf.int64)))
        found.overhead[id(tensor) + 1] = 24 * math.prod(tensor.shape)
    elif tensor.dtype != tf.resource:
        found.data[id(tensor)] = math.prod(tensor.shape) * tensor.dtype.size


def _add_function(function: Any, found: Estimate) -> None:
    if function not in _known:
        graph_def = function.graph.as_graph_def()
        calls_python = graph_defs.calls_python(graph_def)
        _known[function] = None if calls_python else (graph_def.ByteSize(), _ops_of(graph_def))
    if _known[function] is None:
        raise _Unknown
    size, ops = _known[function]
    found.overhead[id(function)] = _FUNCTION_BYTES + 3 * size
    found.ops.update(ops)
    for tensor in function.captured_inputs:
        _add_tensor(tensor, found)


def _ops_of(graph_def: graph_defs.GraphDef) -> set[str]:
    return {node.op for node in graph_defs.all_nodes(graph_def)}


def _all_elements(dataset: Dataset) -> int | None:
    """Their bytes, if its type and tf.data tell them."""
    count, total = int(dataset.cardinality()), 0
    for spec in tf.nest.flatten(dataset.element_spec):
        is_fixed = isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined()
        if count < 0 or not is_fixed or spec.dtype == tf.string:
            return None
        total += count * spec.shape.num_elements() * spec.dtype.size
    return total
