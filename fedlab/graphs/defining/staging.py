"""Stages a Python function: turns it into a TensorFlow graph that stands alone."""

import dataclasses
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from fedlab.graphs import quiet, tf
from fedlab.graphs.data import datasets, specs, values
from fedlab.graphs.defining import captures, tables, variables
from fedlab.graphs.protos import graph_defs, lines, node_names
from fedlab.language import ir, python_values, source, structure, types
from fedlab.language.type_system import containers
from fedlab.language.types import FunctionType, SequenceType, StructType, TensorType, Type

F = TypeVar("F", bound=Callable[..., Any])

_unconverted: weakref.WeakSet[Callable[..., Any]] = weakref.WeakSet()


def stage(
    function: Callable[..., Any],
    parameter: Type | None,
    *,
    name: str,
    location: source.SourceLine | None = None,
    eagerly: Callable[..., Any] | None = None,
) -> ir.CompiledComputation:
    """`function` takes one value of type `parameter`, in its Python containers, or nothing.

    `eagerly` does the same for real tensors, if the function is one that a user may want to debug.
    """
    if parameter is not None and types.contains(parameter, FunctionType, types.FederatedType):
        raise TypeError(
            f"{name} is a tf_computation, so it takes tensors, datasets and structs of them, not "
            f"{parameter}. To run it on a placed value, declare the type of one member and use "
            "fl.federated_map."
        )
    result_types: list[Type] = []

    def body(tensors: Sequence[Any]) -> list[Any]:
        result = function() if parameter is None else function(unpack(tensors, parameter))
        result_types.append(_result_type(result, name))
        return pack(result, result_types[-1])

    def python(tensors: Sequence[Any]) -> list[Any]:
        assert eagerly
        result = eagerly() if parameter is None else eagerly(unpack(tensors, parameter))
        return pack(result, result_types[-1])

    graph = dataclasses.replace(stage_flat(body, parameter), python=python if eagerly else None)
    signature = FunctionType(parameter, result_types[-1])
    return ir.CompiledComputation(graph, signature, name=name, location=location)


def stage_flat(
    body: Callable[[Sequence[Any]], list[Any]], parameter: Type | None
) -> ir.TensorFlowGraph:
    """`body` takes a tensor for each component of `parameter`, and returns a list of tensors."""
    components = values.components(parameter)
    graphs: list[Any] = []

    def staged(*tensors: Any) -> list[Any]:
        graphs.append(tf.compat.v1.get_default_graph())
        with tf.variable_creator_scope(variables.fresh_on_each_call):
            return body(tensors)

    def back_into_graph(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        # Keras optimizers make their variables under `init_scope`, which leaves the graph.
        if not (graphs and tf.executing_eagerly()):
            return next_creator(**kwargs)
        with graphs[-1].as_default():
            return variables.fresh_on_each_call(next_creator, **kwargs)

    with quiet.without_warnings(), tables.noted(), tf.variable_creator_scope(back_into_graph):
        function = tf.function(staged, autograph=False)
        concrete = function.get_concrete_function(*map(specs.component_spec, components))
    return _serialize(concrete, len(components), len(concrete.structured_outputs))


def _result_type(result: Any, name: str) -> Type:
    if result is None:
        raise ValueError(f"{name} returned None. Return a value, or () if there is none.")
    try:
        result_type = python_values.infer_type(result)
    except TypeError as error:
        raise TypeError(f"In the result of {name}, {error}") from None
    if types.contains(result_type, FunctionType, types.FederatedType):
        raise TypeError(f"{name} is a tf_computation, so it cannot return {result_type}.")
    return result_type


def unpack(tensors: Any, type_spec: Type) -> Any:
    """A graph's flat tensors as the value that Python code expects."""

    def component(tensor: Any, type_spec: Type) -> Any:
        if isinstance(type_spec, SequenceType):
            dataset = datasets.from_variant(tensor, type_spec.element)
            return datasets.for_user(dataset, type_spec.element)
        assert isinstance(type_spec, TensorType)
        tensor.set_shape(type_spec.known_shape)
        return tensor

    return types.to_containers(structure.pack_sequence_as(type_spec, tensors), type_spec, component)


def pack(value: Any, type_spec: Type) -> list[Any]:
    """The inverse of `unpack`, for a value that is known to fit the type."""
    if isinstance(type_spec, StructType):
        items = containers.match(containers.from_container(value), type_spec)
        return [
            component for pair in zip(items, type_spec, strict=True) for component in pack(*pair)
        ]
    if isinstance(type_spec, SequenceType):
        return [datasets.to_variant(datasets.to_canonical(value, type_spec.element))]
    assert isinstance(type_spec, TensorType)
    plain = value.item() if isinstance(value, np.str_ | np.bytes_) else value
    return [tf.convert_to_tensor(plain, specs.tf_dtype(type_spec.dtype))]


def _serialize(concrete: Any, num_inputs: int, num_outputs: int) -> ir.TensorFlowGraph:
    graph = concrete.graph
    graph_def = graph.as_graph_def()
    captures.embed(graph, graph_def)
    tables.make_anonymous(graph_def)
    effects = ""
    if graph.control_outputs:
        effects = graph.unique_name("effects", mark_as_used=False)
        waits = [f"^{op.name}" for op in graph.control_outputs]
        graph_def.node.add(name=effects, op="NoOp", input=waits)
    tagged = lines.tag_nodes(graph, graph_def)
    names = node_names.number_all(graph_def)
    graph_defs.name_functions_by_content(graph_def)
    return ir.TensorFlowGraph(
        graph_def.SerializeToString(deterministic=True),
        inputs=tuple(node_names.renamed(t.name, names) for t in graph.inputs[:num_inputs]),
        outputs=tuple(node_names.renamed(t.name, names) for t in graph.outputs[:num_outputs]),
        effects=names.get(effects, ""),
        python_callbacks=graph_defs.calls_python(graph_def),
        owner=concrete,
        lines=tagged,
    )


def _apply(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


@functools.cache
def _converted_apply() -> Callable[..., Any]:
    # AutoGraph converts whatever a converted function calls, and falls back where it cannot.
    return tf.autograph.to_graph(_apply)


def without_autograph(function: F) -> F:
    """For fedlab's own steps. Converting a function takes far longer than staging it."""
    _unconverted.add(function)
    return function


def call_with_autograph(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls the user's function so that `if` and `for` work on tensors and datasets."""
    try:
        if inspect.isfunction(function) and function in _unconverted:
            return function(*args, **kwargs)
        return _converted_apply()(function, args, kwargs)
    except Exception as error:
        # The traceback shows AutoGraph's rewrite of the function, so say which line it stands for.
        frames = getattr(getattr(error, "ag_error_metadata", None), "translated_stack", ())
        frame = next((frame for frame in frames if not source.is_library(frame.filename)), None)
        if frame:
            line = source.line_at(frame.filename, frame.lineno)
            error.add_note(f"Raised at {line.quote()}")
            if line.text.startswith("assert ") and not isinstance(error, AssertionError):
                error.add_note("To check a tensor, write tf.Assert(condition, [message]).")
        if (keras := sys.modules.get("keras")) and keras.backend.backend() != "tensorflow":
            error.add_note(
                f"Keras's backend is {keras.backend.backend()!r}. To use Keras in a "
                "tf_computation, set KERAS_BACKEND=tensorflow before Python starts."
            )
        raise
