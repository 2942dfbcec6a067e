"""The leaf that runs the user's Python functions themselves, in place of their graphs."""

import bdb
import traceback
from typing import Any

from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.graphs import tf
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import eager
from fedlab.kernel import call_state, caller_thread
from fedlab.language import ir, source
from fedlab.language.errors import ComputationError


class EagerPythonExecutor(EagerTFExecutor):
    """Runs them on the calling thread, where `print` and `breakpoint()` see real tensors."""

    client_mapper = None
    _maps_endless = True

    def _call(self, node: ir.CompiledComputation, argument: Any) -> Any:
        if node.graph.python is None:
            return super()._call(node, argument)
        if heard := call_state.current().prints:
            heard.is_live = True  # So that `tf.print` keeps its place among the `print`s.
        outcome = caller_thread.run(lambda: _outcome(node, argument))
        if isinstance(outcome, ComputationError):
            raise outcome
        return outcome


def _outcome(node: ir.CompiledComputation, argument: Any) -> Any:
    try:
        return eager.call(node, argument)
    except bdb.BdbQuit:  # Quitting the debugger ends the whole call.
        raise
    except Exception as error:
        waiting = call_state.current().caller
        if waiting and waiting.failed_frames is None:
            waiting.failed_frames = error.__traceback__
        frames = [(f.f_code.co_filename, at) for f, at in traceback.walk_tb(error.__traceback__)]
        own = [f for f in frames if not (source.is_library(f[0]) or source.is_installed(f[0]))]
        is_tensorflows = isinstance(error, tf.errors.OpError)
        reason = graph_defs.reason(error) if is_tensorflows else f"{type(error).__name__}: {error}"
        return ComputationError(reason, source=source.line_at(*own[-1]) if own else None)
