"""Rewrites loops over datasets as an iterator and a While.

`ds.reduce` is a ReduceDataset, and AutoGraph makes of `for x in ds` a ScanDataset that holds the
body, a TakeWhileDataset if it can break, and a ReduceDataset. Each time they run, tf.data compiles
their functions anew, which takes far longer than a short loop does. A While is compiled once.
"""

import dataclasses
import weakref
from collections.abc import Container, Iterator, Mapping
from typing import Any

from fedlab.fastpaths import switches
from fedlab.fastpaths.loops import iterators
from fedlab.fastpaths.loops.iterator_loops import LoopWriter, Stage
from fedlab.graphs import tf
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.protos.function_defs import Library, type_list
from fedlab.graphs.running import loader
from fedlab.language import ir, types

# The ops whose function can move into a loop's body: the kind of stage, and the attribute.
_STAGES: dict[str, Any] = {
    "ScanDataset": ("transform", "f"),
    "MapDataset": ("transform", "f"),
    "FilterDataset": ("filter", "predicate"),
    "TakeWhileDataset": ("take_while", "predicate"),
}
_REDUCE = "transform", "f"


_graphs: weakref.WeakKeyDictionary[ir.TensorFlowGraph, ir.TensorFlowGraph] = (
    weakref.WeakKeyDictionary()
)


def lowered(node: ir.CompiledComputation) -> ir.CompiledComputation:
    """The computation for a leaf to run in place of `node`."""
    loaded, signature = loader.load(node.graph), node.type_signature
    if "ReduceDataset" not in loaded.ops or not switches.is_on("loops"):
        return node
    if "PrintV2" in loaded.ops and types.contains(signature.result, types.SequenceType):
        return node  # A loop's prints go to this call, and a returned dataset may share them.
    if (graph := _graphs.get(node.graph)) is None:
        if "lowered" not in loaded.derived:
            loaded.derived["lowered"] = lower(loaded.graph_def()).SerializeToString()
        graph = dataclasses.replace(node.graph, graph_def=loaded.derived["lowered"])
        _graphs[node.graph] = graph
    return ir.CompiledComputation(graph, signature, name=node.name, location=node.location)


def lower(graph_def: graph_defs.GraphDef) -> graph_defs.GraphDef:
    """An equivalent graph whose tensors have the same names: a copy, or `graph_def` untouched."""
    if not any(node.op == "ReduceDataset" for node in graph_defs.all_nodes(graph_def)):
        return graph_def
    lowered = tf.compat.v1.GraphDef()
    lowered.CopyFrom(graph_def)
    library = Library(lowered)
    try:
        for function in list(library.functions.values()):
            _lower_in_function(function, library)
        # Any of these nodes may be an output, so those that a loop took over are left for pruning.
        _lower_among(lowered.node, library)
        graph_defs.name_functions_by_content(lowered)
    except (LookupError, RecursionError):  # It is malformed, and TensorFlow will say how.
        return graph_def
    return lowered


def _lower_in_function(function: Any, library: Library) -> None:
    chains = _lower_among(function.node_def, library)
    if not chains:
        return
    calls = {chain[-1] for chain in chains}

    def renamed(tensor: str) -> str:
        """In a function, a tensor's name holds that of the op's output."""
        return tensor.replace(":components:", ":output:") if _node_of(tensor) in calls else tensor

    for node in function.node_def:
        node.input[:] = map(renamed, list(node.input))
    function.ret.update({key: renamed(tensor) for key, tensor in function.ret.items()})
    for chain in chains:
        for name in reversed(chain[:-1]):
            _drop_if_unused(function, name)


def _drop_if_unused(function: Any, name: str) -> None:
    inputs = (tensor for node in function.node_def for tensor in node.input)
    if name not in map(_node_of, [*inputs, *function.ret.values()]):
        node = next(node for node in function.node_def if node.name == name)
        _reset(node, "NoOp", [tensor for tensor in node.input if tensor.startswith("^")])


def _node_of(tensor: str) -> str:
    return tensor.partition(":")[0]


def _lower_among(nodes: Any, library: Library) -> list[list[str]]:
    """Returns the names of the nodes that each loop was made of."""
    by_name = {node.name: node for node in nodes}
    chains = [_chain(node, by_name, library) for node in nodes if node.op == "ReduceDataset"]
    for chain in filter(None, chains):
        _replace(chain, _origin(chain[0].input[0], by_name), library)
    return [[link.name for link in chain] for chain in chains if chain]


def _chain(reduce: Any, nodes: Mapping[str, Any], library: Library) -> list[Any]:
    """The ops that the loop takes over, ending in `reduce`; none if it has to stay as it is."""
    chain: list[Any] = []
    for link in [*_upstream(reduce.input[0], nodes, _STAGES), reduce][::-1]:
        if not _can_move(link, library):
            return [] if link.op == "ScanDataset" else chain  # A scan is the loop's own body.
        chain.insert(0, link)
    return chain


def _origin(dataset: str, nodes: Mapping[str, Any]) -> str:
    steps = _upstream(dataset, nodes, iterators.PLAIN_STEPS)
    return steps[0].input[0] if steps else dataset


def _upstream(dataset: str, nodes: Mapping[str, Any], ops: Container[str]) -> list[Any]:
    """The unbroken run of `ops` that ends in `dataset`, in the order of the pipeline."""
    node = nodes.get(_node_of(dataset))
    return [*_upstream(node.input[0], nodes, ops), node] if node and node.op in ops else []


def _can_move(link: Any, library: Library) -> bool:
    """Whether its function does the same outside tf.data."""
    # Without this attribute, an OutOfRange error in the function ends the dataset.
    if link.op in ("ScanDataset", "MapDataset") and not _flag(link, "preserve_cardinality"):
        return False
    return not any(map(_needs_tf_data, _nodes_under(link, library, set())))


def _flag(node: Any, attribute: str) -> bool:
    return attribute in node.attr and bool(node.attr[attribute].b)


def _needs_tf_data(node: Any) -> bool:
    # Compiling anew restarts a seeded random op's sequence, and tf.data rewords an iterator's end.
    is_seeded = any(seed in node.attr and node.attr[seed].i for seed in ("seed", "seed2"))
    return is_seeded or node.op == "IteratorGetNext"


def _nodes_under(node: Any, library: Library, seen: set[str]) -> Iterator[Any]:
    """Those of the functions that it calls, at any depth."""
    for name in (node.op, *(each.name for each in graph_defs.function_references(node))):
        if name in library.functions and name not in seen:
            seen.add(name)
            for inner in library.functions[name].node_def:
                yield inner
                yield from _nodes_under(inner, library, seen)


def _stage(link: Any) -> Stage:
    kind, attribute = _STAGES.get(link.op, _REDUCE)
    state = list(link.attr["Tstate"].list.type) if "Tstate" in link.attr else []
    function = tf.compat.v1.NameAttrList(name=link.attr[attribute].func.name)
    return Stage(kind, function, state, list(link.attr["Targuments"].list.type))


def _replace(chain: list[Any], origin: str, library: Library) -> None:
    """Turns the chain's last node into a call to a function that does the work of them all."""
    node, stages = chain[-1], [_stage(link) for link in chain]
    shapes = tf.compat.v1.AttrValue(list=node.attr["output_shapes"].list)
    function = LoopWriter(library, stages, scope=node.name).write(shapes.list.shape)
    given = [tensor for link in chain for tensor in link.input[1:]]
    waits = dict.fromkeys(tensor for tensor in given if tensor.startswith("^"))
    carried = [tensor for tensor in given if tensor not in waits]
    _reset(node, "StatefulPartitionedCall", [chain[0].input[0], origin, *carried, *waits])
    node.attr["f"].func.CopyFrom(function)
    node.attr["Tin"].CopyFrom(type_list(arg.type for arg in library.signature(function).input_arg))
    node.attr["Tout"].CopyFrom(type_list(stages[-1].state))
    node.attr["_output_shapes"].CopyFrom(shapes)


def _reset(node: Any, op: str, inputs: list[str]) -> None:
    node.op, node.input[:] = op, inputs
    node.ClearField("attr")
    node.ClearField("experimental_type")
