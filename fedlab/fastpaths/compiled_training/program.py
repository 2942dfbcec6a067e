"""A graph with a loop over batches, read into what comes before it, its step, and the rest."""

import math
from typing import Any

import numpy as np

from fedlab.fastpaths.compiled_training import xla_ops
from fedlab.fastpaths.compiled_training.variables_as_values import Unsupported
from fedlab.graphs import tf
from fedlab.graphs.data import specs, values
from fedlab.graphs.defining import batch_loop
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import loader
from fedlab.language import ir, structure, types
from fedlab.language.types import SequenceType, TensorType

_MOST_PACKED_NUMBERS = 512  # XLA copies numbers into a pack one by one.
_MOST_IN_A_PACK = 8  # XLA does not fuse a longer concatenation.


class Program:
    """Its `inputs` are the graph's, without the dataset. `columns` describe one example."""

    def __init__(self, node: ir.CompiledComputation, graph_def: Any, begin: int) -> None:
        nodes, signature = list(graph_def.node), node.type_signature
        mark = nodes[begin]
        end = next(at for at, one in enumerate(nodes) if batch_loop.END in one.attr)
        self.loop = batch_loop.BatchLoop.read(mark)
        self.functions = {one.signature.name: one for one in graph_def.library.function}
        self.before = [one for one in nodes[:begin] if one.op != "Placeholder"]
        self.step = mark.attr[batch_loop.STEP].func.name
        seed, *self.captured = (name for name in mark.input if name[0] != "^")
        self.after = nodes[end + 1 :]

        self.inputs = values.components(signature.parameter)
        self.input_names = [name.removesuffix(":0") for name in node.graph.inputs]
        self.dataset_at = [type(one) for one in self.inputs].index(SequenceType)
        self.element = self.inputs.pop(self.dataset_at).element
        del self.input_names[self.dataset_at]
        self.weights = self.row_work = sum(math.prod(kind.shape) for kind in self.inputs)
        """The multiplications for a row. Convolutions count once they have been compiled."""
        self.seed_at = self.input_names.index(seed) if self.loop.shuffles else None
        self.columns = [self._row_spec(at) for at in self.loop.columns]
        self.results, self.result_names = structure.flatten(signature.result), node.graph.outputs
        if not self.columns:
            raise Unsupported("the examples are ragged or sparse")
        if not types.has_fixed_shape(signature.result):
            raise Unsupported("the size of a result is not known")
        self.row_forms = [(tuple(s.shape), np.dtype(s.dtype.as_numpy_dtype)) for s in self.columns]
        self.row_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.row_forms)
        self.outputs: list[Any] = [*self.results, TensorType(np.bool_)]
        """The results, and whether every assert held."""
        self.result_bytes = sum(math.prod(one.shape) * one.dtype.itemsize for one in self.outputs)
        self.packs = _packs(self.outputs)

        called = [self.functions[name] for name in graph_defs.reachable(self.functions, self.step)]
        self.draws = any(one.op == xla_ops.UNIFORM for each in called for one in each.node_def)
        self.without_xla = xla_ops.objection(called)
        """Why XLA must not compile the step, or None."""
        self.unsuited: dict[int, str] = {}
        """The same for single sizes of batch. A round's bits must not depend on earlier rounds."""
        self.built: dict[Any, Any] = {}
        """The variants, which go when the graph goes."""

    def _row_spec(self, position: int) -> Any:
        column = structure.flatten(self.element)[position]
        shape = column.shape if self.loop.size or column.shape is None else column.shape[1:]
        if shape is None or None in shape or column.dtype.kind not in "biuf":
            raise Unsupported(f"the examples are not numbers of one shape: they have a {column}")
        return tf.TensorSpec(shape, specs.tf_dtype(column.dtype))


def _packs(outputs: list[Any]) -> list[dict[int, slice]]:
    """Which outputs lie side by side in one stack, and where.

    XLA compiles a kernel for each stack, so small outputs of one dtype share one.
    """
    packs: list[dict[int, slice]] = []
    with_room: dict[Any, dict[int, slice]] = {}
    for at, kind in enumerate(outputs):
        size = math.prod(kind.shape)
        key = kind.dtype.name if size <= _MOST_PACKED_NUMBERS else at
        if key not in with_room or len(with_room[key]) == _MOST_IN_A_PACK:
            packs.append({})
            with_room[key] = packs[-1]
        start = max((part.stop for part in with_room[key].values()), default=0)
        with_room[key][at] = slice(start, start + size)
    return packs


def read(node: ir.CompiledComputation) -> Program | str | None:
    """Its program, or why it has none, or None if it has no loop over batches."""
    loaded = loader.load(node.graph)
    if "IdentityN" not in loaded.ops:
        return None
    if "program" not in loaded.derived:
        graph_def = loaded.graph_def()
        found: Program | str | None
        marks = [at for at, one in enumerate(graph_def.node) if batch_loop.BEGIN in one.attr]
        try:
            found = Program(node, graph_def, marks[0]) if len(marks) == 1 else None
        except Unsupported as reason:
            found = str(reason)
        loaded.derived.setdefault("program", found)
    return loaded.derived["program"]


def give_up(node: ir.CompiledComputation, reason: str) -> None:
    loader.load(node.graph).derived["program"] = reason
