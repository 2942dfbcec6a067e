"""The leaf that compiles with XLA."""

from collections.abc import Sequence
from typing import Any

from fedlab.executors.compiling import CompilingExecutor
from fedlab.graphs.compiling import xla
from fedlab.language import ir


class XlaExecutor(CompilingExecutor):
    """The leaf executor that compiles each function with XLA, and runs it.

    Args:
        device: A logical TensorFlow device, or its name. By default TensorFlow chooses.
    """

    _compiler = "XLA"

    def describe(self) -> str:
        return f"XLA on {self._device}" if self._device else "XLA"

    def _compile(self, graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> xla.Program:
        return xla.compile_graph(graph, inputs)
