"""Lookup tables, which TensorFlow keeps outside the graphs that use them and shares by name."""

import contextlib
import dataclasses
import gc
from collections.abc import Iterator
from typing import Any

from fedlab.graphs import on_demand, tf
from fedlab.graphs.protos import graph_defs

# Private, but a table's handle does not tell its dtypes, and nothing public lists new tables.
resource = on_demand("tensorflow.python.trackable.resource")

_ANONYMOUS = {
    "HashTableV2": "AnonymousHashTable",
    "MutableHashTableV2": "AnonymousMutableHashTable",
    "MutableHashTableOfTensorsV2": "AnonymousMutableHashTableOfTensors",
    "MutableDenseHashTableV2": "AnonymousMutableDenseHashTable",
}
_NOTE = "_fedlab_table"


@dataclasses.dataclass(frozen=True)
class StaticTable:
    """`contents` are the keys and values of a table that was filled before the graph ran."""

    dtypes: tuple[Any, Any]
    contents: tuple[Any, Any] | None


def _describe(table: Any) -> StaticTable:
    with tf.init_scope():
        contents = table.export() if table.size() > 0 else None
    return StaticTable((table.key_dtype, table.value_dtype), contents)


@contextlib.contextmanager
def noted() -> Iterator[None]:
    """Notes on its handle each table that the block makes, since the handle outlives it."""
    tracker = resource.ResourceTracker()
    with resource.resource_tracker_scope(tracker):
        yield
    for table in tracker.resources:
        if isinstance(table, tf.lookup.StaticHashTable) and not tf.is_symbolic_tensor(
            table.resource_handle
        ):
            setattr(table.resource_handle, _NOTE, _describe(table))


def describe(handle: Any) -> StaticTable | None:
    """None if the handle is not that of a static table."""
    if hasattr(handle, _NOTE):
        return getattr(handle, _NOTE)
    # One made outside any computation: only the garbage collector knows its Python object.
    for candidate in gc.get_objects():
        is_table = issubclass(type(candidate), tf.lookup.StaticHashTable)
        if is_table and candidate.resource_handle is handle:
            return _describe(candidate)
    return None


def make_anonymous(graph_def: graph_defs.GraphDef) -> None:
    """Makes every table that the graph creates a new one on each call."""
    for node in graph_defs.all_nodes(graph_def):
        if node.op in _ANONYMOUS:
            node.op = _ANONYMOUS[node.op]
            for name in {"container", "shared_name", "use_node_name_sharing"} & set(node.attr):
                del node.attr[name]
