"""Turns a serialised graph back into a function that runs."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from fedlab.graphs import quiet, tf
from fedlab.graphs.data import datasets, specs, values
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import calling, printing
from fedlab.kernel import call_state, local_function
from fedlab.language import ir, structure, types
from fedlab.language.types import SequenceType

MAX_LOADED_GRAPHS = 256
# Of the graphs that no computation has any more, so many are kept for a cell that runs again.
MAX_UNUSED_GRAPHS, MAX_UNUSED_BYTES = 8, 16 * 2**20
_SMALL_NUMBERS = 200_000
_SMALL_OPERATION = 1_000  # An operation takes about as long as so many numbers.

# These reach outside the graph, though TensorFlow does not count them as stateful.
_OUTSIDE_OPS = {"ReadFile", "MatchingFiles", "ImmutableConst", "Restore", "PyFuncStateless"}


class LoadedGraph:
    """A graph as a function from flat tensors to flat tensors."""

    def __init__(self, graph: ir.TensorFlowGraph) -> None:
        self._graph = dataclasses.replace(graph, owner=None, python=None)  # No user of itself.
        graph_def = self.graph_def()
        self.size = len(graph.graph_def)
        self.users: weakref.WeakSet[ir.TensorFlowGraph] = weakref.WeakSet([graph])
        self.ops = frozenset(node.op for node in graph_defs.all_nodes(graph_def))
        self.has_functions = bool(graph_def.library.function) or "Enter" in self.ops
        self.derived: dict[Any, Any] = {}  # Such as its batched forms, which go when it goes.
        self._function: Any = None

    def graph_def(self) -> graph_defs.GraphDef:
        with _refusing():
            return tf.compat.v1.GraphDef.FromString(self._graph.graph_def)

    @property
    def function(self) -> Any:
        """It is made at first use, since a speed-up may run a rewritten graph in its place."""
        if self._function is None:
            with _lock:
                self._function = self._function or _import(self.graph_def(), self._graph)
        return self._function

    def __call__(self, tensors: Sequence[Any], node: ir.CompiledComputation) -> list[Any]:
        """Equal graphs are loaded once, so it is `node` that knows the lines."""
        hear = call_state.current().on_print if "PrintV2" in self.ops else None
        if hear is None:
            run = calling.run_short if self.runs_inline else calling.run
            return run(self.function, tensors, node.graph.lines)
        with printing.channel_to(hear) as channel:
            if channel not in self.derived:
                graph_def = self.graph_def()
                channel.rewrite(graph_def, types.contains(node.type_signature.result, SequenceType))
                self.derived[channel] = _import(graph_def, self._graph)
            return calling.run(self.derived[channel], tensors, node.graph.lines)

    @functools.cached_property
    def is_pure(self) -> bool:
        """Whether its results follow from its arguments alone, and it has no other effect."""
        stateful = any(op.op_def.is_stateful for op in self.function.graph.get_operations())
        return not stateful and self.ops.isdisjoint(_OUTSIDE_OPS)

    @property
    def is_small(self) -> bool:
        return self.is_short and self.is_pure

    @functools.cached_property
    def is_short(self) -> bool:
        """Whether it is a few operations on small tensors, with no loop, dataset or callback."""
        if self.has_functions or self._graph.python_callbacks or self.ops & _OUTSIDE_OPS:
            return False
        operations = self.function.graph.get_operations()
        sizes = [tensor.shape.num_elements() for op in operations for tensor in op.outputs]
        return (
            not any(tensor.dtype == tf.variant for op in operations for tensor in op.outputs)
            and None not in sizes
            and is_little_work(sum(sizes), len(sizes))
        )

    @functools.cached_property
    def runs_inline(self) -> bool:
        """Whether it is short and has no effect, as `calling.run_short` needs."""
        return self.is_short and all(
            not op.op_def.is_stateful or op.type == "Assert" or "Var" in op.type
            for op in self.function.graph.get_operations()
        )

    @functools.cached_property
    def is_random(self) -> bool:
        return graph_defs.is_random(self.ops)


def is_little_work(numbers: int, operations: int) -> bool:
    return numbers + _SMALL_OPERATION * operations <= _SMALL_NUMBERS


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (DecodeError, KeyError, ValueError, tf.errors.OpError) as error:
        raise ValueError(f"This TensorFlow graph cannot be loaded: {error}") from None


def _import(graph_def: graph_defs.GraphDef, graph: ir.TensorFlowGraph) -> Any:
    with _refusing(), tf.init_scope(), quiet.without_warnings():
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
        find = whole.graph.as_graph_element
        outputs = [find(name) for name in graph.outputs]
        effects = [find(graph.effects)] if graph.effects else []
        return whole.prune([find(name) for name in graph.inputs], outputs + effects)


def load_for(node: ir.CompiledComputation) -> LoadedGraph:
    """Its graph, which must have the tensors that its type declares, as a message need not."""
    loaded, signature = load(node.graph), node.type_signature
    if str(signature) not in loaded.derived:
        declared = [*values.components(signature.parameter), *structure.flatten(signature.result)]
        tensors = [*loaded.function.inputs, *loaded.function.outputs]
        for component, tensor in zip(declared, tensors, strict=False):
            if not specs.component_spec(component).is_compatible_with(tensor):
                raise ValueError(
                    f"{node.name} is declared as {signature}, but its graph has a "
                    f"{tensor.dtype.name} of shape {tensor.shape} in place of {component}."
                )
        loaded.derived[str(signature)] = True
    return loaded


@local_function.is_short.register
def _is_short(node: ir.CompiledComputation) -> bool:
    return load(node.graph).is_short


@local_function.call.register
def call(node: ir.CompiledComputation, argument: Any) -> Any:
    """Runs a computation on one client's value, or on None."""
    return call_through(functools.partial(load_for(node), node=node), node, argument)


def call_through(
    flat: Callable[[Sequence[Any]], list[Any]], node: ir.CompiledComputation, argument: Any
) -> Any:
    """`flat` does what the computation's graph does."""
    signature, given = node.type_signature, values.components(argument)
    tensors = values.to_tensors(argument, signature.parameter)
    outputs = zip(flat(tensors), structure.flatten(signature.result), strict=True)
    sources = node, [component for component in given if datasets.is_sequence(component)]
    components = [values.from_tensor(*output, sources) for output in outputs]
    return structure.pack_sequence_as(signature.result, components)


def call_in_graph(graph: ir.TensorFlowGraph, tensors: Sequence[Any]) -> list[Any]:
    """Calls a graph from one that is being staged."""
    # The function as it was staged keeps its gradients, but its tables are not yet anonymous.
    function: Any = graph.owner
    if function is None or any(t.dtype == tf.resource for t in function.captured_inputs):
        function = load(graph).function
    return list(function(*tensors)[: len(graph.outputs)])


_cache: collections.OrderedDict[str, LoadedGraph] = collections.OrderedDict()
_lock = threading.RLock()


def load(graph: ir.TensorFlowGraph) -> LoadedGraph:
    """Loading takes tens of milliseconds, so all executors of a process share one bounded cache."""
    with _lock:
        if (loaded := _cache.get(graph.digest)) is None:
            loaded = _cache[graph.digest] = LoadedGraph(graph)
            _evict()
        if graph not in loaded.users:
            loaded.users.add(graph)
        _cache.move_to_end(graph.digest)
        return loaded


def _evict() -> None:
    """A loaded graph holds many times its size, and two threads for each loop over a dataset."""
    unused = [digest for digest, loaded in reversed(_cache.items()) if not loaded.users]
    sizes = itertools.accumulate(_cache[digest].size for digest in unused)
    for count, (digest, size) in enumerate(list(zip(unused, sizes, strict=True)), 1):
        if count > MAX_UNUSED_GRAPHS or size > MAX_UNUSED_BYTES:
            del _cache[digest]
    if len(_cache) > MAX_LOADED_GRAPHS:
        _cache.popitem(last=False)
