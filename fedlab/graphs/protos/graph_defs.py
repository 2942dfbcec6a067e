"""Reading and rewriting GraphDef messages."""

import contextlib
import graphlib
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.protos import lines
from fedlab.kernel import interrupts
from fedlab.language.errors import ComputationError
from fedlab.language.source import SourceLine

GraphDef = Any

_PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
# These name Python objects of the process that staged the graph, and differ with each staging.
_LOCAL_ATTRIBUTES = ("_gradient_op_type", "forward_function_name", "backward_function_name")


def all_nodes(graph: GraphDef) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def calls_python(graph: GraphDef) -> bool:
    return any(node.op in _PYTHON_OPS for node in all_nodes(graph))


def is_random(ops: Iterable[str]) -> bool:
    words = ("Random", "Multinomial", "TruncatedNormal", "Shuffle", "Sampler", "Timestamp")
    return any(word in op and "Stateless" not in op for op in ops for word in words)


def add_constant(nodes: Any, name: str, value: Any) -> str:
    node = nodes.add(name=name, op="Const")
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    node.attr["dtype"].type = node.attr["value"].tensor.dtype
    return name


def function_references(node: Any) -> Iterator[Any]:
    # A protobuf map has another order in each process, and a library's order follows this one.
    for name in sorted(node.attr):
        value = node.attr[name]
        if value.HasField("func"):
            yield value.func
        elif value.HasField("list"):
            yield from value.list.func


def in_order(nodes: Iterable[Any]) -> list[Any]:
    """Control inputs put the reads and writes of a variable in the order of the program."""
    by_name = {node.name: node for node in nodes}
    needs = {
        name: [source.lstrip("^").partition(":")[0] for source in node.input]
        for name, node in by_name.items()
    }
    order = graphlib.TopologicalSorter(needs).static_order()
    return [by_name[name] for name in order if name in by_name]


def reachable(functions: Mapping[str, Any], name: str) -> list[str]:
    """A function's name, and those of all that it calls."""
    names = [name]
    for caller in names:
        called = (f.name for node in functions[caller].node_def for f in function_references(node))
        names += [other for other in dict.fromkeys(called) if other not in names]
    return names


def name_functions_by_content(graph: GraphDef) -> None:
    """Renames the library's functions after a hash of what they do, and drops the unused.

    TensorFlow keeps one table of functions for each process and numbers them from zero, so
    two graphs from different processes would otherwise run each other's functions.
    """
    library = {function.signature.name: function for function in graph.library.function}
    new_names: dict[str, str] = {}
    renamed: dict[str, Any] = {}

    def rename_in(nodes: Iterable[Any]) -> None:
        for node in nodes:
            _drop_local_attributes(node)
            if node.op in library:
                node.op = new_name(node.op)
            for reference in function_references(node):
                if reference.name in library:
                    reference.name = new_name(reference.name)

    def new_name(name: str) -> str:
        if name not in new_names:
            function = type(library[name])()
            function.CopyFrom(library[name])
            rename_in(function.node_def)
            _drop_local_attributes(function)
            function.signature.name = ""
            digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
            new_names[name] = function.signature.name = f"fedlab_{digest[:32]}"
            renamed[new_names[name]] = function
        return new_names[name]

    rename_in(graph.node)
    graph.ClearField("library")
    graph.library.function.extend(renamed.values())


def _drop_local_attributes(message: Any) -> None:
    for attribute in _LOCAL_ATTRIBUTES:
        if attribute in message.attr:
            del message.attr[attribute]


@contextlib.contextmanager
def failures_explained(known: Mapping[str, SourceLine] | None = None) -> Iterator[None]:
    """`known` are the lines of the graph that runs in the block."""
    try:
        yield
    except tf.errors.OpError as error:
        interrupts.check()
        line = lines.failing_line(str(error.message), known or {})
        raise ComputationError(reason(error), source=line) from None


def reason(error: Any) -> str:
    """What went wrong in a TensorFlow `OpError`, without the frames and the names of nodes."""
    text = str(error.message).removeprefix("Graph execution error:")
    text = re.sub(r"Detected at node .*\n(<stack traces unavailable>\n|(  .*\n|\n)*)", "", text)
    text = re.split(r"\n\s*\[\[|\s*\[Op:|\n=== Source Location", text)[0]
    text = re.sub(r"\{\{function_node [^}]*\}\}\s*", "", text).strip()
    if "Traceback (most recent call last)" in text:  # From a Python callback.
        text = text.split("\n")[0]
    text = re.sub(r"Error in user-defined function passed to .* with iterator: \S+: ", "", text)
    return lines.untagged(text).replace("assertion failed: [] ", "assertion failed: ")
