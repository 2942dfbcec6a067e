"""The leaf that compiles with XLA."""

from collections.abc import Sequence
from typing import Any

from fedlab.executors.compiling import CompilingExecutor
from fedlab.graphs import xla
from fedlab.language import ir


class XlaExecutor(CompilingExecutor):
    """Compiles each function with XLA and runs it, on `device` if one is given."""

    _compiler = "XLA"

    def describe(self) -> str:
        return f"XLA on {self._device}" if self._device else "XLA"

    def _compile(self, graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> xla.Program:
        return xla.compile_graph(graph, inputs)
