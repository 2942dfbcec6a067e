"""Turns a serialised graph back into a function that runs."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError

# The one private TensorFlow name in fedlab: nothing public stops a graph that is running.
from tensorflow.python.eager import cancellation

from fedlab.graphs import graph_defs, quiet, tf
from fedlab.language import interrupts, ir
from fedlab.language.errors import ComputationError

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
    with _stoppable(), failures_explained():
        return list(function.inference_fn.call_flat(*tensors, *function.captured_inputs) or ())


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    manager = cancellation.CancellationManager()
    stop: Callable[[], None] = manager.start_cancel
    with interrupts.on_interrupt(stop), cancellation.CancellationManagerContext(manager):
        yield


@contextlib.contextmanager
def failures_explained() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        interrupts.check()
        raise ComputationError(graph_defs.reason(error)) from None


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
