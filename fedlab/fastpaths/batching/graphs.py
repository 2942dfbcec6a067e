"""Runs a graph for every client of a batch in one TensorFlow call.

The clients still run one after another, inside a `tf.while_loop`, so each has its own variables
and random draws, and the results are those of one call each. What is saved is Python's time.
Only elementwise arithmetic, whose results are the same either way, does without the loop.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.fastpaths.batching import elementwise
from fedlab.graphs import quiet, tf
from fedlab.graphs.data import dataset_sizes, specs, values
from fedlab.graphs.data.values import Column
from fedlab.graphs.operators import overflow
from fedlab.graphs.running import calling, loader
from fedlab.language import ir, structure, types
from fedlab.language.types import StructType, Type

_lock = threading.Lock()


def map_at_once(
    node: ir.CompiledComputation, components: Sequence[Any], size: int
) -> list[Any] | None:
    """The columns that `node` returns on `size` clients, or None if it cannot be batched."""
    parameter, result = node.type_signature.parameter, node.type_signature.result
    results = structure.flatten(result)
    if not results or not types.has_fixed_shape(result):
        return None

    def loop(function: Any, count: Any, row: Callable[[Any], list[Any]]) -> Any:
        return tf.map_fn(
            lambda index: list(function(*row(index))[: len(results)]),
            tf.range(count),
            fn_output_signature=[specs.component_spec(component) for component in results],
            parallel_iterations=1,
        )

    stacks = _run(node, "map", loop, components, parameter, size)
    if stacks is None:
        return None
    return [
        Column(component, stack=stack) for component, stack in zip(results, stacks, strict=True)
    ]


def fold_at_once(
    node: ir.CompiledComputation, components: Sequence[Any], size: int
) -> list[Any] | None:
    """Folds `size` clients into a total with `node`, or returns None if it cannot be batched.

    `components` are those of the total so far, followed by the batch's.
    """
    parameter = node.type_signature.parameter
    assert isinstance(parameter, StructType)
    totals = structure.flatten(parameter[0])
    if not totals or types.contains(parameter[0], types.SequenceType):
        return None
    shapes = [specs.component_spec(component).shape for component in totals]

    def loop(function: Any, count: Any, row: Callable[[Any], list[Any]]) -> Any:
        def step(index: Any, total: list[Any]) -> tuple[Any, list[Any]]:
            added = function(*total, *row(index)[len(totals) :])[: len(totals)]
            return index + 1, list(map(specs.with_shape, added, totals))

        return tf.while_loop(
            lambda index, _: index < count,
            step,
            (0, row(0)[: len(totals)]),
            shape_invariants=(tf.TensorShape([]), shapes),
            parallel_iterations=1,
        )[1]

    return _run(node, "fold", loop, components, parameter, size)


def _run(
    node: ir.CompiledComputation,
    kind: str,
    loop: Callable[..., Any],
    components: Sequence[Any],
    parameter: Type | None,
    size: int,
) -> list[Any] | None:
    graph = loader.load(node.graph)
    if kind == "map" and "PrintV2" in graph.ops:
        if "for a batch" not in graph.derived:
            graph.derived["for a batch"] = overflow.failing_instead(node.graph)
        graph = graph.derived["for a batch"] or graph
    # A batch that fails is run again client by client, which must not print or call Python twice,
    # and would not find the clients whose random draw failed a check.
    checks_a_draw = graph.is_random and not graph.ops.isdisjoint({"Assert", "CheckNumerics"})
    if node.graph.python_callbacks or "PrintV2" in graph.ops or checks_a_draw:
        return None
    declared = values.components(parameter)
    for component, spec in zip(components, declared, strict=True):
        given = (
            component.rows
            if isinstance(component, Column) and isinstance(spec, types.SequenceType)
            else [component]
        )
        if not all(dataset_sizes.is_repeatable(d) for d in given if isinstance(d, tf.data.Dataset)):
            return None  # The second time it would read other data.
    stacked = tuple(isinstance(component, Column) for component in components)
    tensors = [
        component.stack if is_stacked else values.to_tensor(component, spec)
        for component, spec, is_stacked in zip(components, declared, stacked, strict=True)
    ]
    if any(tensor is None for tensor in tensors):
        return None
    with _lock:
        key = kind, stacked, node.type_signature
        if key not in graph.derived:
            flat = kind == "map" and elementwise.suits(graph.function)
            graph.derived[key] = _build(graph.function, None if flat else loop, declared, stacked)
    # A graph gives the same bits in a batch as alone only if both are optimized, or neither.
    inputs = [tf.constant(size), *tensors]
    return calling.run(graph.derived[key], inputs, node.graph.lines, not graph.runs_inline)


def _build(
    function: Any,
    loop: Callable[..., Any] | None,
    declared: list[Type],
    stacked: tuple[bool, ...],
) -> Any:
    def body(count: Any, *inputs: Any) -> Any:
        if loop is None:
            return elementwise.apply(function, count, inputs, stacked)
        pairs = list(zip(inputs, stacked, strict=True))
        return loop(function, count, lambda i: [tf.gather(t, i) if s else t for t, s in pairs])

    signature = [
        tf.TensorSpec([None] + spec.shape, spec.dtype) if is_stacked else spec  # noqa: RUF005
        for spec, is_stacked in zip(map(specs.component_spec, declared), stacked, strict=True)
    ]
    with quiet.without_warnings():
        count = tf.TensorSpec([], tf.int32)
        return tf.function(body, autograph=False).get_concrete_function(count, *signature)
