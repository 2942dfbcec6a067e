"""A dataset as an argument for a worker, where it should shuffle as it would have here.

A seeded shuffle gives a new order on each pass, but a copy of it starts at the first again.
So a copy that follows earlier ones gets other seeds.
"""

import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes, datasets
from fedlab.graphs.data.datasets import Dataset
from fedlab.language.types import Type

# For each op: the attribute that asks for a new order each time, and its first seed's input.
_SHUFFLES = {
    "ShuffleDatasetV3": ("reshuffle_each_iteration", 2),
    "RandomDatasetV2": ("rerandomize_each_iteration", 0),
}
_SIGNS_OF_STATE = (b"VarHandleOp", b"ReadVariableOp", b"ResourceGather", b"LookupTable")
_passes: weakref.WeakKeyDictionary[Dataset, Iterator[int]] = weakref.WeakKeyDictionary()


def count_pass(dataset: Dataset) -> int:
    """Notes that it goes to a worker, and says how often its shuffles have done so before."""
    stages = list(_stages(dataset))
    # There is no telling whether a dataset that came out of a graph shuffles.
    counted = _of_kind(stages, "ShuffleDataset", "RandomDataset") or _of_kind(stages, "Variant")
    return max((next(_passes.setdefault(s, itertools.count())) for s in counted), default=0)


def snapshot(dataset: Dataset, element: Type, passes: int) -> tuple[bytes, bool]:
    """Its graph, and whether that stays true, as it does unless it reads a variable or a table."""
    try:
        graph = dataset_bytes.variant_to_bytes(datasets.to_variant(dataset))
    except dataset_bytes.UnserializableError:
        return dataset_bytes.to_bytes(dataset, element), False
    if any(op.encode() in graph for op in _SHUFFLES):
        graph = _reseeded(graph, passes)
    return graph, not any(sign in graph for sign in _SIGNS_OF_STATE)


def graph_for_worker(dataset: Dataset, element: Type) -> bytes:
    return snapshot(dataset, element, count_pass(dataset))[0]


def _stages(dataset: Dataset) -> Iterator[Dataset]:
    seen, pending = set(), [dataset]
    while pending:
        stage = pending.pop()
        if id(stage) not in seen:
            seen.add(id(stage))
            pending += stage._inputs()
            yield stage


def _of_kind(stages: list[Dataset], *kinds: str) -> list[Dataset]:
    return [stage for stage in stages if any(kind in type(stage).__name__ for kind in kinds)]


def _reseeded(graph: bytes, passes: int) -> bytes:
    graph_def = tf.compat.v1.GraphDef.FromString(graph)
    nodes = {node.name: node for node in graph_def.node}
    for node in [node for node in nodes.values() if node.op in _SHUFFLES]:
        is_renewed, first = _SHUFFLES[node.op]
        # The handle of this process's seed generator could be that of another one there.
        fresh = graph_def.node.add(name=f"{node.name}/seeds", op="DummySeedGenerator")
        node.input[first + 2] = fresh.name
        seeds = [nodes[name.partition(":")[0]] for name in node.input[first : first + 2]]
        if passes and node.attr[is_renewed].b and any(map(_number, seeds)):  # Both 0: unseeded.
            mixed = np.random.SeedSequence([_number(seeds[1]) % 2**64, passes]).generate_state(1)
            seeds[1].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(int(mixed[0]), tf.int64))
    return graph_def.SerializeToString()


def _number(constant: Any) -> int:
    return int(tf.make_ndarray(constant.attr["value"].tensor))
