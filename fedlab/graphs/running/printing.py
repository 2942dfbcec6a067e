"""Hands what a graph's `tf.print` says to Python, so that it can be labelled with its client.

TensorFlow runs an operation on any of its threads, and tells it nothing of its caller. So each call
that is running takes a *channel*: a callback of its own, with a copy of the graph that calls it.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.protos import graph_defs

Listener = Callable[[str, bool], None]  # The text, and whether it was meant for standard output.


class Channel:
    def __init__(self) -> None:
        self.listener: Listener | None = None

        def call() -> None:
            tf.numpy_function(self._hear, [b"", b"", b""], [])

        # The graph keeps the callback registered under its token.
        self._graph = tf.function(call, autograph=False).get_concrete_function().graph
        callback = next(op for op in self._graph.get_operations() if op.type == "PyFunc")
        self._token = callback.get_attr("token")

    def _hear(self, text: bytes, end: bytes, stream: bytes) -> None:
        if self.listener:
            self.listener((text + end).decode(errors="replace"), stream == b"stdout")

    def rewrite(self, graph_def: graph_defs.GraphDef, returns_datasets: bool) -> None:
        """A dataset that is returned outlives the call, so its own prints are left as they are."""
        library = {function.signature.name: function for function in graph_def.library.function}
        pending = [(graph_def.node, "")]
        while pending:
            nodes, output = pending.pop()
            for node in list(nodes):
                if node.op == "PrintV2":
                    self._redirect(node, nodes, output)
                if not (returns_datasets and "Dataset" in node.op and node.op != "ReduceDataset"):
                    names = [node.op, *(ref.name for ref in graph_defs.function_references(node))]
                    called = [library.pop(name) for name in names if name in library]
                    pending += [(function.node_def, ":output:0") for function in called]
        graph_defs.name_functions_by_content(graph_def)

    def _redirect(self, node: Any, nodes: Any, output: str) -> None:
        settings = {"end": b"\n", "output_stream": b"stderr"}
        settings |= {name: node.attr[name].s for name in settings if name in node.attr}
        if settings["output_stream"].startswith(b"file://"):
            return
        names = [graph_defs.add_constant(nodes, f"{node.name}/{k}", v) for k, v in settings.items()]
        node.op = "PyFunc"
        node.input[1:1] = [name + output for name in names]
        node.ClearField("attr")
        node.attr["token"].s = self._token
        node.attr["Tin"].list.type.extend([tf.string.as_datatype_enum] * 3)
        node.attr["Tout"].list.SetInParent()


_channels: list[Channel] = []
_lock = threading.Lock()


@contextlib.contextmanager
def channel_to(hear: Listener) -> Iterator[Channel]:
    with _lock, tf.init_scope():
        channel = next((channel for channel in _channels if channel.listener is None), None)
        if channel is None:
            _channels.append(channel := Channel())
        channel.listener = hear
    try:
        yield channel
    finally:
        channel.listener = None
