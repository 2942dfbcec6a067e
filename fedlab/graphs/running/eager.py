"""Runs the Python function that a graph was staged from, on real tensors."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.running import loader
from fedlab.kernel import call_state, local_function
from fedlab.language import ir
from fedlab.language.support.debuggers import breakpoints_heeded

_lock = threading.RLock()  # The switch for `tf.function` holds for the whole process.
_thread: int | None = None  # The one that holds the lock.


def is_on() -> bool:
    """Whether this is code that `call` is running, and not a function that tf.data is staging."""
    return _thread == threading.get_ident() and tf.executing_eagerly()


def call(node: ir.LocalFunction, argument: Any) -> Any:
    """Runs the graph if the Python function is not here. The user's errors pass unchanged."""
    if not isinstance(node, ir.CompiledComputation) or node.graph.python is None:
        return local_function.call(node, argument)
    with _eagerly():
        return loader.call_through(node.graph.python, node, argument)


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    global _thread
    with _lock, warnings.catch_warnings(), _prints_heard(), breakpoints_heeded():
        warnings.filterwarnings("ignore", "Even though the `tf.config.experimental_run_functions")
        before, outer, _thread = tf.config.functions_run_eagerly(), _thread, threading.get_ident()
        tf.config.run_functions_eagerly(True)
        try:
            yield
        finally:
            tf.config.run_functions_eagerly(before)
            _thread = outer


@contextlib.contextmanager
def _prints_heard() -> Iterator[None]:
    # Private, but nothing public lets an eager `tf.print` be labelled.
    from tensorflow.python.ops import gen_logging_ops

    original = gen_logging_ops.print_v2

    def print_v2(
        text: Any, output_stream: str = "stderr", end: str = "\n", name: Any = None
    ) -> Any:
        hear = call_state.current().on_print
        if not (hear and is_on()) or output_stream.startswith("file://"):
            return original(text, output_stream, end, name)
        said = tf.convert_to_tensor(text).numpy().decode(errors="replace")
        return hear(said + end, output_stream == "stdout")

    gen_logging_ops.print_v2 = print_v2
    try:
        yield
    finally:
        gen_logging_ops.print_v2 = original
