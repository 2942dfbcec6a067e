"""The leaf that compiles with IREE."""

from collections.abc import Sequence
from typing import Any

from fedlab.executors.compiling import CompilingExecutor
from fedlab.graphs.compiling import iree, xla
from fedlab.graphs.compiling.iree import CPU, BackendInfo
from fedlab.language import ir

__all__ = ["CPU", "BackendInfo", "IreeExecutor"]


class IreeExecutor(CompilingExecutor):
    """The leaf executor that compiles each function with IREE, and runs it.

    Args:
        backend_info: The target to compile for. By default the CPU.
    """

    _compiler = "IREE"
    _target: BackendInfo

    def __init__(self, backend_info: BackendInfo | None = None) -> None:
        super().__init__()
        if not isinstance(backend_info, BackendInfo | None):
            raise TypeError(f"backend_info must be a BackendInfo or None, got {backend_info!r}.")
        self._target = backend_info or CPU
        iree.check_backend(self._target)

    def describe(self) -> str:
        return f"IREE for {self._target.target_name}"

    def _compile(self, graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> xla.Program:
        return iree.compile_graph(graph, inputs, self._target)
