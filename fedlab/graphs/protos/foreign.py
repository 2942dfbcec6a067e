"""Makes a graph that TFF 0.33 built stand alone, as fedlab's own graphs do."""

import functools
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from fedlab.graphs import tf
from fedlab.graphs.defining import tables
from fedlab.graphs.protos import graph_defs

# TensorFlow's name for a resource that belongs to its handle, and goes when that does.
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"


@functools.lru_cache(16)  # TFF sends each graph again in every round.
def adapted(serialized: bytes, initialize_op: str, session_token: str) -> bytes:
    """TFF runs `initialize_op` in a new session before each call, and feeds `session_token`."""
    try:
        graph_def = tf.compat.v1.GraphDef.FromString(serialized)
    except DecodeError as error:
        raise ValueError(f"This TensorFlow graph cannot be read: {error}") from None
    nodes = {node.name: node for node in graph_def.node}
    for name in filter(None, map(_node_of, (initialize_op, session_token))):
        if name not in nodes:
            raise ValueError(f"This TensorFlow graph has no node {name!r}.")
    for node in graph_def.node:
        node.ClearField("device")
        if node.op == "VarHandleOp":
            node.attr["shared_name"].s = _ANONYMOUS
    tables.make_anonymous(graph_def)
    if initialize_op:
        _run_first(nodes, _node_of(initialize_op))
    if session_token:
        _make_random_text(nodes[_node_of(session_token)], graph_def.node)
    try:
        graph_defs.name_functions_by_content(graph_def)
    except RecursionError:
        raise ValueError("This TensorFlow graph has a function that calls itself.") from None
    return bytes(graph_def.SerializeToString(deterministic=True))


def _node_of(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _run_first(nodes: dict[str, Any], first: str) -> None:
    """Whatever else uses a variable or a table of `first` waits for it."""
    needed, pending = set(), [first]
    while pending:
        name = pending.pop()
        if name in nodes and name not in needed:
            needed.add(name)
            pending += map(_node_of, nodes[name].input)
    for name, node in nodes.items():
        if name not in needed and not needed.isdisjoint(map(_node_of, node.input)):
            node.input.append(f"^{first}")


def _make_random_text(node: Any, nodes: Any) -> None:
    bounds = {"shape": np.zeros(0, np.int32), "low": 0, "high": 2**31 - 1}
    names = [graph_defs.add_constant(nodes, f"{node.name}/{k}", v) for k, v in bounds.items()]
    draw = nodes.add(name=f"{node.name}/draw", op="RandomUniformInt", input=names)
    node.op = "AsString"
    node.input[:] = [draw.name]
    node.ClearField("attr")
    node.attr["T"].type = draw.attr["T"].type = draw.attr["Tout"].type = tf.int32.as_datatype_enum
