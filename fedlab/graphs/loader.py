"""Turns a serialised graph back into a function that runs."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError

# Private, but nothing public stops a graph that is running.
from tensorflow.python.eager import cancellation

from fedlab.graphs import graph_defs, quiet, tf, values
from fedlab.language import interrupts, ir, structure

MAX_LOADED_GRAPHS = 256


class LoadedGraph:
    """A graph as a function from flat tensors to flat tensors."""

    def __init__(self, graph: ir.TensorFlowGraph) -> None:
        try:
            graph_def = tf.compat.v1.GraphDef.FromString(graph.graph_def)
            self.function = _import(graph_def, graph)
        except (DecodeError, KeyError, ValueError, tf.errors.OpError) as error:
            raise ValueError(f"This TensorFlow graph cannot be loaded: {error}") from None
        self.ops = frozenset(node.op for node in graph_defs.all_nodes(graph_def))
        self.is_stateful = any(op.op_def.is_stateful for op in self.function.graph.get_operations())
        self.derived: dict[Any, Any] = {}  # Its batched forms, which leave the cache with it.

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        return run(self.function, tensors)

    @functools.cached_property
    def is_random(self) -> bool:
        words = ("Random", "Multinomial", "TruncatedNormal", "Shuffle", "Sampler", "Timestamp")
        return any(word in op and "Stateless" not in op for op in self.ops for word in words)


def _import(graph_def: graph_defs.GraphDef, graph: ir.TensorFlowGraph) -> Any:
    with tf.init_scope(), quiet.without_warnings():
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
        find = whole.graph.as_graph_element
        outputs = [find(name) for name in graph.outputs]
        effects = [find(graph.effects)] if graph.effects else []
        return whole.prune([find(name) for name in graph.inputs], outputs + effects)


def run(function: Any, tensors: Sequence[Any]) -> list[Any]:
    """Runs a concrete function whose inputs have been checked already. An interrupt stops it."""
    with _stoppable(), graph_defs.failures_explained():
        return list(function.inference_fn.call_flat(*tensors, *function.captured_inputs) or ())


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    manager = cancellation.CancellationManager()
    stop: Callable[[], None] = manager.start_cancel
    with interrupts.on_interrupt(stop), cancellation.CancellationManagerContext(manager):
        yield


def call(node: ir.CompiledComputation, argument: Any) -> Any:
    """Runs a computation on one client's value, or on None."""
    signature, given = node.type_signature, values.leaves(argument)
    tensors = list(map(values.to_tensor, given, values.leaves(signature.parameter)))
    outputs = zip(load(node.graph)(tensors), structure.flatten(signature.result), strict=True)
    sources = node, [leaf for leaf in given if isinstance(leaf, tf.data.Dataset)]
    leaves = [values.from_tensor(*output, sources) for output in outputs]
    return structure.pack_sequence_as(signature.result, leaves)


def call_in_graph(graph: ir.TensorFlowGraph, tensors: Sequence[Any]) -> list[Any]:
    """Calls a graph from one that is being traced."""
    # The function as it was traced keeps its gradients, but its tables are not yet anonymous.
    function: Any = graph.owner
    if function is None or any(t.dtype == tf.resource for t in function.captured_inputs):
        function = load(graph).function
    return list(function(*tensors)[: len(graph.outputs)])


_cache: collections.OrderedDict[str, LoadedGraph] = collections.OrderedDict()
_lock = threading.Lock()


def load(graph: ir.TensorFlowGraph) -> LoadedGraph:
    """Loading takes tens of milliseconds, so all executors of a process share one bounded cache."""
    with _lock:
        if graph.digest not in _cache:
            _cache[graph.digest] = LoadedGraph(graph)
            if len(_cache) > MAX_LOADED_GRAPHS:
                _cache.popitem(last=False)
        _cache.move_to_end(graph.digest)
        return _cache[graph.digest]
