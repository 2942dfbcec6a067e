"""`tf_computation` and `federated_computation`."""

import functools
from collections.abc import Callable
from typing import Any

from fedlab.frontend import builder, computation, parameters, symbols
from fedlab.frontend.parameters import Parameters
from fedlab.frontend.settings import Settings
from fedlab.graphs import tf
from fedlab.graphs.defining import tracer
from fedlab.language import dtypes, ir, source, types
from fedlab.language.errors import short_tracebacks


def tf_computation(*args: Any) -> Any:
    """Turns TensorFlow code into a computation that can run at the server or on a client.

    Use it as `@tf_computation(tf.float32, tf.int32)`, with a type for each parameter; as
    `tf_computation(function, *types)`; or with no types, to have it traced for each use.
    The function runs once, on symbolic tensors. Its variables start afresh on every call.
    """
    with short_tracebacks():
        return decorate(_trace_tensorflow, args)


def federated_computation(*args: Any) -> Any:
    """Turns a function that uses the `federated_*` operators into a computation.

    It takes types as `tf_computation` does, usually placed ones such as
    `type_at_clients(tf.float32)`. The function runs once, on symbolic values, to record its steps.
    """
    with short_tracebacks():
        return decorate(_trace_federated, args)


def decorate(trace: computation.Tracer, args: tuple[Any, ...]) -> Any:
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
                raise TypeError(f"Expected a function to decorate, not {function!r}.")
            _, required = parameters.python_parameters(function, computation.name_of(function))
            if parameter is None and required:
                return computation.PolymorphicComputation(trace, function)
            return computation.define(trace, function, parameter, several or None)

    return wrap(args[0]) if has_function else wrap


def _trace_tensorflow(function: Callable[..., Any], name: str, declared: Parameters) -> ir.Node:
    settings = Settings(function, name)

    def spread(packed: tuple[Any, ...]) -> Any:
        values = [argument.value for argument in declared.arguments(*packed or [None])]
        return declared.spread_over(function, values)

    def body(*packed: Any) -> Any:
        return tracer.call_with_autograph(function, *spread(packed))

    def eagerly(*packed: Any) -> Any:
        settings.warn_if_changed()
        args, kwargs = spread(packed)
        return function(*args, **kwargs)

    with builder.building(None):
        at = source.definition_of(function)
        return tracer.trace(body, declared.type, name=name, location=at, eagerly=eagerly)


def _trace_federated(function: Callable[..., Any], name: str, declared: Parameters) -> ir.Node:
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


def check_returns_type(*args: Any) -> Any:
    """Checks, while a function is traced, the type of what it returns.

    Put `@check_returns_type(type)` below the computation's decorator, or call it as
    `check_returns_type(function, type)`.
    """
    if len(args) not in (1, 2):
        raise TypeError("check_returns_type takes a type, or a function and a type.")
    expected = types.to_type(args[-1])

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*given: Any, **named: Any) -> Any:
            result = function(*given, **named)
            check(computation.name_of(function), result)
            return result

        return checked

    @tf.autograph.experimental.do_not_convert
    def check(name: str, result: Any) -> None:
        actual = None if result is None else computation.type_of(result)
        if actual is None or not expected.is_identical_to(actual):
            detail = f" ({actual!r} against {expected!r})" if actual == expected else ""
            raise TypeError(
                f"{name} returns {actual}, but is declared to return {expected}{detail}."
            )

    return wrap(args[0]) if len(args) == 2 else wrap
