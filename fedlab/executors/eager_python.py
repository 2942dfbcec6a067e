"""The leaf that runs the user's Python functions themselves, in place of their graphs."""

from typing import Any

from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.graphs.running import eager
from fedlab.kernel import call_state
from fedlab.language import ir
from fedlab.python_steps import running


class EagerPythonExecutor(EagerTFExecutor):
    """Runs them on the calling thread, where `print` and `breakpoint()` see real tensors."""

    client_mapper = None
    _maps_endless = True

    def _call(self, node: ir.CompiledComputation, argument: Any) -> Any:
        if node.graph.python is None:
            return super()._call(node, argument)
        if heard := call_state.current().prints:
            heard.is_live = True  # So that `tf.print` keeps its place among the `print`s.
        return running.for_the_user(lambda: _run(node, argument))


def _run(node: ir.CompiledComputation, argument: Any) -> Any:
    try:
        return eager.call(node, argument)
    except Exception as error:
        failure = running.as_failure(error)
    raise failure
