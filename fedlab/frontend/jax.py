"""`jax_computation`: JAX code, exported into a TensorFlow graph that runs without JAX."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedlab.frontend import builder, decorators
from fedlab.frontend.computation import Stager
from fedlab.frontend.decorators import Decorated, Decorator, Function
from fedlab.frontend.parameters import Parameters
from fedlab.graphs import tf
from fedlab.graphs.defining import staging
from fedlab.language import ir, source, structure, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import extras
from fedlab.language.type_system import containers
from fedlab.language.types import TensorType, Type, TypeSpec

_WIDE = ("int64", "uint64", "float64", "complex128")


@decorators.with_overloads
def jax_computation(*args: Function | TypeSpec | None) -> Decorated | Decorator:
    """Turns JAX code into a computation that can run at the server or on a client.

    Only the process that defines it needs JAX. If a parameter has 64 bits, JAX's 64-bit mode is
    on for the function.

    Args:
        *args: As for `tf_computation`. Each type must be a numeric tensor of known rank, or a
            struct of those.

    Returns:
        The computation if a function was given, and otherwise a decorator that makes one.

    Example:
        >>> import fedlab as fl
        >>> import jax.numpy as jnp
        >>> @fl.jax_computation((float, [None]))
        ... def norm(x):
        ...     return jnp.sqrt(jnp.sum(x**2))
        >>> print(norm([3.0, 4.0]))
        5.0
    """
    with short_tracebacks():
        extras.require("jax", "jax_computation")
        return decorators.decorate(Stager("jax", _stage_jax), args)


def _stage_jax(function: Callable[..., Any], name: str, declared: Parameters) -> ir.Node:
    jax = extras.require("jax", "jax_computation")
    components = _tensors(declared.type, name)
    wide = any(component.dtype.name in _WIDE for component in components)

    def stage(same_rows: bool) -> ir.Node:
        shapes = _shapes(components, same_rows)

        def body(*packed: Any) -> Any:
            tensors = staging.pack(packed[0], declared.type) if declared.type is not None else []
            with tf.control_dependencies(_size_checks(tensors, same_rows)):
                tensors = list(map(tf.identity, tensors))
            return _call_from_tensorflow(function, name, declared, tensors, shapes)

        def precision() -> Any:
            return jax.enable_x64(True) if wide else contextlib.nullcontext()

        def eagerly(*packed: Any) -> Any:
            with precision():
                given = [_map_leaves(lambda x: jax.numpy.asarray(x.numpy()), p) for p in packed]
                args, kwargs = declared.unpack(function, *given)
                result = function(*args, **kwargs)
            return _map_leaves(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, result)

        with builder.building(None), precision():
            at = source.definition_of(function)
            node = staging.stage(body, declared.type, name=name, location=at, eagerly=eagerly)
        if kernel := re.search(rb"lapack_[a-z0-9_]+", node.graph.graph_def):
            raise TypeError(
                f"{name} calls {kernel[0].decode()}, a kernel that only JAX's own runtime has. "
                "Use tf.linalg in a tf_computation for matrix decompositions and solvers."
            )
        return node

    # JAX must prove that sizes match, so unknown ones are tried as unrelated, then as a batch.
    if sum((component.shape or ())[:1] == (None,) for component in components) > 1:
        with contextlib.suppress(TypeError, ValueError):
            return stage(same_rows=False)
        return stage(same_rows=True)
    return stage(same_rows=False)


def _tensors(parameter: Type | None, name: str) -> list[TensorType]:
    components = [] if parameter is None else structure.flatten(parameter)
    for component in components:
        if not isinstance(component, TensorType) or component.dtype.kind == "U":
            raise TypeError(
                f"{name} is a jax_computation, so it takes numeric tensors and structs of them, "
                f"but got {component}. Use a tf_computation for strings and datasets, and "
                "fl.federated_map for placed values."
            )
        if component.shape is None:
            raise TypeError(f"{name} is a jax_computation, so it needs the rank of {component}.")
    return components


def _shapes(components: Sequence[TensorType], same_rows: bool) -> list[str]:
    """The shapes in JAX's notation, which has a name for each unknown size."""
    names = (f"size{number}" for number in itertools.count(1))

    def text(axis: int, size: int | None) -> str:
        if size is not None:
            return str(size)
        return "rows" if same_rows and axis == 0 else next(names)

    return [f"({', '.join(itertools.starmap(text, enumerate(x.shape or ())))})" for x in components]


def _size_checks(tensors: Sequence[Any], same_rows: bool) -> list[Any]:
    """What the export assumes. It checks that too, but its messages are about MLIR."""
    checks, rows = [], []
    for tensor in tensors:
        for axis in (axis for axis, size in enumerate(tensor.shape) if size is None):
            shape = tf.shape(tensor)
            checks.append(tf.Assert(shape[axis] > 0, ["JAX needs unknown sizes above 0:", shape]))
            if same_rows and axis == 0:
                rows.append(shape[0])
    if rows:
        same = tf.reduce_min(rows) == tf.reduce_max(rows)
        checks.append(tf.Assert(same, ["the arguments differ in their first size:", rows]))
    return checks


def _call_from_tensorflow(
    function: Callable[..., Any],
    name: str,
    declared: Parameters,
    tensors: Sequence[Any],
    shapes: Sequence[str],
) -> Any:
    """Only flat lists cross to JAX and back, since it doesn't know all of the user's containers."""
    jax = extras.require("jax", "jax_computation")
    jax2tf = extras.require("jax.experimental.jax2tf", "jax_computation")
    results = []

    def flat(*arrays: Any) -> list[Any]:
        packed = None
        if declared.type is not None:
            nested = structure.pack_sequence_as(declared.type, arrays)
            packed = types.to_containers(nested, declared.type, lambda array, _: array)
        args, kwargs = declared.unpack(function, packed)
        outputs: list[Any] = []

        def set_aside(component: Any) -> Any:
            if jax.export.is_symbolic_dim(component):
                component = jax.numpy.asarray(component, np.int32)
            if not isinstance(component, jax.Array):
                return component  # A constant has the type that it would have in a tf_computation.
            if jax.dtypes.issubdtype(component.dtype, jax.dtypes.prng_key):
                raise TypeError(f"{name} returned a random key. Return jax.random.key_data(key).")
            outputs.append(component)
            return _Output(len(outputs) - 1)

        results.append(_map_leaves(set_aside, function(*args, **kwargs)))
        return outputs

    # Without JAX's own kernels the export suits any device, so it is not tied to this machine's.
    outputs = jax2tf.convert(
        flat,
        polymorphic_shapes=list(shapes),
        native_serialization_platforms=["cpu"],
        native_serialization_disabled_checks=[jax.export.DisabledSafetyCheck.platform()],
    )(*tensors)
    return _map_leaves(lambda x: outputs[x] if isinstance(x, _Output) else x, results[0])


class _Output(int):
    """The position of an array among the outputs."""


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    elements = containers.elements_of(value)
    if elements is None:
        return function(value)
    items = [_map_leaves(function, element) for _, element in elements]
    return containers.build(containers.container_of(value), [name for name, _ in elements], items)
