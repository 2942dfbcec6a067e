"""Notices when a sum of integers does not fit its dtype.

Beside each sum goes an estimate of it in float64. A sum that has wrapped around is off by a
multiple of 2**bits, which is far more than the estimate's rounding. So a sum that leaves the range
and comes back, and is right, gives no warning, however the clients were grouped.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import values
from fedlab.graphs.protos import graph_defs
from fedlab.graphs.running import loader
from fedlab.language import ir, notices, structure
from fedlab.language.type_system import dtypes
from fedlab.language.types import Type
from fedlab.records.captured.values import components_of


def integers(value: Any, member: Type) -> list[Any]:
    """The tensors of a value, or of the type itself, that are integers."""
    pairs = zip(structure.flatten(value), _are_integers(member), strict=True)
    return [component for component, is_integer in pairs if is_integer]


@functools.lru_cache(256)
def _are_integers(member: Type) -> list[bool]:
    return [dtypes.is_integer(kind.dtype) for kind in structure.flatten(member)]


def zero_estimates(member: Type) -> list[Any]:
    return [np.zeros(component.shape, np.float64) for component in integers(member, member)]


@functools.lru_cache(256)
def _checks(operator: str, member: Type) -> list[tuple[float, str]]:
    """For each integer tensor: the gap from its estimate that is an overflow, and the warning."""
    checks = []
    for path, _, component in components_of(member):
        dtype = component.dtype  # type: ignore[attr-defined]
        if dtypes.is_integer(dtype):
            wider = "float64" if dtype.itemsize == 8 else "int64"
            warning = (
                f"{operator} overflowed{f' in field {path}' * bool(path)}. The sum does not fit in "
                f"{dtype.name}, so it has wrapped around. Cast the values to {wider} first."
            )
            checks.append((2.0 ** (8 * dtype.itemsize - 1), warning))
    return checks


class Tally:
    """Follows a sum in NumPy, beside whatever really adds it up."""

    def __init__(self, member: Type) -> None:
        self._member = member
        self._sums = [np.zeros(kind.shape, kind.dtype) for kind in integers(member, member)]
        self.estimates = zero_estimates(member)

    @classmethod
    def of(cls, member: Type) -> "Tally | None":
        """None if the type has no integer."""
        return cls(member) if any(_are_integers(member)) else None

    def add(self, value: Any, count: int = 1, estimates: Sequence[Any] | None = None) -> None:
        """Adds a batch of `count` clients, or a subtotal that has `estimates` of its own."""
        for index, component in enumerate(integers(value, self._member)):
            total, estimate = self._sums[index], self.estimates[index]
            rows = values.rows_of(component, count)
            near: Any = [values.view(estimates[index])] if estimates else rows
            for running, terms in ((total, rows), (estimate, near)):
                is_stack = isinstance(terms, np.ndarray) and count > 1
                for term in [terms.sum(0, running.dtype)] if is_stack else terms:
                    running += term

    def warnings(self, operator: str) -> list[str]:
        components = zip(self._sums, self.estimates, _checks(operator, self._member), strict=True)
        return [text for total, near, (gap, text) in components if (abs(near - total) > gap).any()]


def add_to_estimates(estimates: Any, value: Any, member: Type) -> list[Any]:
    """In a graph."""
    pairs = zip(estimates, integers(value, member), strict=True)
    return [estimate + tf.cast(component, tf.float64) for estimate, component in pairs]


def warn_in_graph(operator: str, total: Any, estimates: Any, member: Type) -> None:
    components = zip(integers(total, member), estimates, _checks(operator, member), strict=True)
    for component, estimate, (gap, warning) in components:
        has_wrapped = tf.reduce_any(tf.abs(estimate - tf.cast(component, tf.float64)) > gap)
        tf.cond(has_wrapped, functools.partial(_print, notices.WARNING + warning), lambda: False)


def _print(text: str) -> bool:
    tf.raw_ops.PrintV2(input=text)
    return True


def _is_warning(node: Any) -> bool:
    texts = node.attr["value"].tensor.string_val if node.op == "Const" else ()
    return any(text.startswith(notices.WARNING.encode()) for text in texts)


def failing_instead(graph: ir.TensorFlowGraph) -> loader.LoadedGraph | None:
    """A copy that fails where the graph would warn, or None if it never would.

    A batch of clients cannot say who printed, but one that fails is run again client by client.
    """
    graph_def = tf.compat.v1.GraphDef.FromString(graph.graph_def)
    prints = [
        (function.node_def, node)
        for function in graph_def.library.function
        for node in function.node_def
        if node.op == "PrintV2" and any(map(_is_warning, function.node_def))
    ]
    if not prints:
        return None
    for nodes, node in prints:
        never = graph_defs.add_constant(nodes, f"{node.name}/never", False)
        node.op = "Assert"
        node.input.insert(0, f"{never}:output:0")
        node.ClearField("attr")
        node.attr["T"].list.type.append(tf.string.as_datatype_enum)
    graph_defs.name_functions_by_content(graph_def)
    return loader.LoadedGraph(dataclasses.replace(graph, graph_def=graph_def.SerializeToString()))
