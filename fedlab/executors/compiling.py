"""What the leaves that compile have in common."""

import abc
import functools
import threading
from collections.abc import Hashable, Sequence
from typing import Any

from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.graphs import tf
from fedlab.graphs.compiling import xla
from fedlab.graphs.compiling.xla import Program
from fedlab.graphs.compiling.xla_checks import Uncompilable
from fedlab.graphs.data import values
from fedlab.graphs.running import loader
from fedlab.language import ir, structure
from fedlab.language.errors import ComputationError

MAX_PROGRAMS = 256


class _Slot:
    """Holds a program, or the cause of a refusal, which takes as long to find."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.content: Program | str | None = None


_lock = threading.Lock()  # Without it, two threads that miss would each get a slot.


@functools.lru_cache(MAX_PROGRAMS)
def _slot(*key: Hashable) -> _Slot:
    return _Slot()


class CompilingExecutor(EagerTFExecutor):
    """Holds values as its base does, and compiles a function once for each set of shapes."""

    client_mapper = None
    _compiler: str
    _target: Hashable = None

    @abc.abstractmethod
    def _compile(self, graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> Program: ...

    def _call(self, node: ir.CompiledComputation, argument: Any) -> Any:
        signature = node.type_signature
        try:
            xla.check_signature(signature)
            xla.with_checks(node.graph)
            tensors = values.to_tensors(argument, signature.parameter)
            return structure.pack_sequence_as(signature.result, self._run(node, tensors))
        except Uncompilable as cause:
            raise xla.refusal(self._compiler, node, cause) from None

    def _run(self, node: ir.CompiledComputation, tensors: Sequence[Any]) -> list[Any]:
        interpreted = loader.load(node.graph)
        try:
            *outputs, passed = self._program(node.graph, tensors)(tensors)
        except Uncompilable:
            interpreted(tensors, node)  # If this fails too, the fault is the argument's.
            raise
        if passed:
            return outputs
        # TensorFlow raises the error that compiled code cannot, or has the right result for a NaN.
        outputs = interpreted(tensors, node)
        if interpreted.is_random:
            raise ComputationError(
                "a random draw failed a check or led to a NaN, and a second run did not fail"
            )
        return outputs

    def _program(self, graph: ir.TensorFlowGraph, tensors: Sequence[Any]) -> Program:
        shapes = tuple(tuple(tensor.shape) for tensor in tensors)
        with _lock:
            slot = _slot(self._compiler, self._target, graph.digest, shapes)
        with slot.lock:
            if slot.content is None:
                inputs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]
                try:
                    slot.content = self._compile(graph, inputs)
                except Uncompilable as cause:
                    slot.content = str(cause)
        if isinstance(slot.content, str):
            raise Uncompilable(slot.content)
        return slot.content
