"""`tf_computation` and `federated_computation`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, Protocol, cast, overload

from fedlab.frontend import builder, computation, parameters, symbols
from fedlab.frontend.computation import Computation, PolymorphicComputation, Stager
from fedlab.frontend.parameters import Parameters
from fedlab.frontend.settings import Settings
from fedlab.graphs import not_converted
from fedlab.graphs.defining import staging
from fedlab.language import ir, source, types
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.language.type_system import dtypes
from fedlab.language.types import TypeSpec

Function = Callable[..., object]
Decorated = Computation | PolymorphicComputation
Decorator = Callable[[Function], Decorated]


class _Overloads(Protocol):
    """What a decorator returns for each way of calling it."""

    @overload
    def __call__(  # `int` is a type, and can be called.
        self, spec: TypeSpec, /, *more: TypeSpec, **options: Any
    ) -> Callable[[Function], Computation]: ...
    @overload
    def __call__(
        self, function: Function, spec: TypeSpec, /, *more: TypeSpec, **options: Any
    ) -> Computation: ...
    @overload
    def __call__(
        self, function: Callable[Concatenate[Any, ...], object], /, **options: Any
    ) -> Decorated: ...
    @overload
    def __call__(self, function: Function, spec: None = None, /, **options: Any) -> Computation: ...
    @overload
    def __call__(self, spec: None = None, /, **options: Any) -> Decorator: ...


def with_overloads(decorator: Callable[..., Decorated | Decorator]) -> _Overloads:
    return cast(_Overloads, decorator)


@with_overloads
def tf_computation(*args: Function | TypeSpec | None) -> Decorated | Decorator:
    """Turns TensorFlow code into a computation that can run at the server or on a client.

    The Python function runs once, on symbolic tensors, to build a graph. Variables that it
    creates start again from their initial values in every call.

    Args:
        *args: One type for each parameter, or one struct type for all of them. The function may
            come first, as in `tf_computation(function, tf.int32)`. With no types, a graph is
            built for each type of argument that the computation gets.

    Returns:
        The computation if a function was given, and otherwise a decorator that makes one.

    Example:
        >>> import fedlab as fl
        >>> import tensorflow as tf
        >>> @fl.tf_computation(tf.float32, tf.float32)
        ... def larger(a, b):
        ...     return tf.maximum(a, b)
        >>> print(larger.type_signature)
        (<a=float32,b=float32> -> float32)
        >>> print(larger(2.0, 3.0))
        3.0
    """
    with short_tracebacks():
        return decorate(Stager("tf", _stage_tensorflow), args)


@with_overloads
def federated_computation(*args: Function | TypeSpec | None) -> Decorated | Decorator:
    """Turns a function that uses the `federated_*` operators into a computation.

    The Python function runs once, on symbolic values, to record its steps.

    Args:
        *args: As for `tf_computation`. The types are usually placed, such as
            `fl.type_at_clients(tf.float32)`.

    Returns:
        The computation if a function was given, and otherwise a decorator that makes one.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients(float))
        ... def average(readings):
        ...     return fl.federated_mean(readings)
        >>> print(average.type_signature)
        ({float32}@CLIENTS -> float32@SERVER)
        >>> print(average([18.0, 21.0, 24.0]))
        21.0
    """
    with short_tracebacks():
        return decorate(Stager("federated", _stage_federated), args)


def decorate(stager: Stager, args: tuple[Any, ...]) -> Any:
    has_function = bool(args) and callable(args[0]) and not dtypes.is_dtype(args[0])
    given = args[1:] if has_function else args
    several = len(given) > 1
    parameter: types.Type | None = None
    if several:
        parameter = types.StructWithPythonType([types.to_type(spec) for spec in given], tuple)
    elif given and given[0] is not None:
        parameter = types.to_type(given[0])

    def wrap(function: Callable[..., Any]) -> Any:
        with short_tracebacks():
            if not callable(function):
                raise TypeError(f"The decorator must be applied to a function, got {function!r}.")
            _, required = parameters.python_parameters(function, computation.name_of(function))
            if parameter is None and required:
                return PolymorphicComputation(stager, function)
            return computation.define(stager, function, parameter, several or None)

    return wrap(args[0]) if has_function else wrap


def _stage_tensorflow(function: Callable[..., Any], name: str, declared: Parameters) -> ir.Node:
    settings = Settings(function, name)

    def body(*packed: Any) -> Any:
        return staging.call_with_autograph(function, *declared.unpack(function, *packed))

    def eagerly(*packed: Any) -> Any:
        settings.warn_if_changed()
        args, kwargs = declared.unpack(function, *packed)
        return function(*args, **kwargs)

    with builder.building(None):
        at = source.definition_of(function)
        return staging.stage(body, declared.type, name=name, location=at, eagerly=eagerly)


def _stage_federated(function: Callable[..., Any], name: str, declared: Parameters) -> ir.Node:
    at = source.definition_of(function)
    body = builder.Builder(builder.current())
    parameter_name = None
    nodes: list[ir.Node] = []
    if declared.type is not None:
        parameter_name = body.namer.unique("args" if declared.spread else declared.names[0])
        nodes = [ir.Reference(parameter_name, declared.type, location=at)]
        if declared.spread:
            nodes = [ir.Selection(nodes[0], field, location=at) for field in declared.names]
    with builder.building(body):
        args, kwargs = declared.spread_over(function, [symbols.Value(node) for node in nodes])
        result = function(*args, **kwargs)
        if result is None:
            raise ValueError(f"{name} returned None. Return a value, or () if there is none.")
        node = body.finish(symbols.to_node(result))
    return ir.Lambda(parameter_name, declared.type, node, name=name, location=at)


def check_returns_type(*args: Function | TypeSpec) -> Callable[..., PythonValue]:
    """Checks the type that a function returns, when it is turned into a computation.

    Put it below the computation's decorator. A different type raises `TypeError`.

    Args:
        *args: The expected type, or a function and then the type.

    Returns:
        The checked function if one was given, and otherwise a decorator that makes one.

    Example:
        >>> import fedlab as fl
        >>> @fl.tf_computation(float)
        ... @fl.check_returns_type(int)
        ... def half(x):
        ...     return x / 2
        Traceback (most recent call last):
        TypeError: ...half returns float32, but is declared to return int32...
    """
    if len(args) not in (1, 2):
        raise TypeError(
            f"check_returns_type takes a type, or a function and a type; got {len(args)} arguments."
        )
    expected = types.to_type(cast(TypeSpec, args[-1]))

    def wrap(function: Any) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*given: Any, **named: Any) -> Any:
            result = function(*given, **named)
            check(computation.name_of(function), result)
            return result

        return checked

    @not_converted
    def check(name: str, result: Any) -> None:
        actual = None if result is None else computation.type_of(result)
        if actual is None or not expected.is_identical_to(actual):
            detail = f" ({actual!r} against {expected!r})" if actual == expected else ""
            raise TypeError(
                f"{name} returns {actual}, but is declared to return {expected}{detail}."
            )

    return wrap(args[0]) if len(args) == 2 else wrap
