"""`python_computation`: any Python function on NumPy arrays, as a step."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

from fedlab.frontend import builder, decorators
from fedlab.frontend.computation import Stager
from fedlab.frontend.decorators import Decorated, Decorator, Function
from fedlab.frontend.parameters import Parameters
from fedlab.language import source, types
from fedlab.language.errors import short_tracebacks
from fedlab.language.types import FederatedType, FunctionType, Type, TypeSpec
from fedlab.python_steps import trial
from fedlab.python_steps.function import Code, PythonFunction


@decorators.with_overloads
def python_computation(
    *args: Function | TypeSpec | None, returns: TypeSpec | None = None
) -> Decorated | Decorator:
    """Turns a Python function into a computation that can run at the server or on a client.

    The function runs in every call, on its own copies of NumPy arrays, in the containers of their
    types. A sequence arrives as an iterable of its elements. It needs no TensorFlow.

    Args:
        *args: As for `tf_computation`.
        returns: The type of its result, to which numbers are cast. Without it, the function is
            tried on zeros when it is defined.

    Returns:
        The computation if a function was given, and otherwise a decorator that makes one.

    Example:
        >>> import fedlab as fl
        >>> import numpy as np
        >>> @fl.python_computation(fl.SequenceType((np.float32, [None])), returns=np.float32)
        ... def median(batches):
        ...     return np.median(np.concatenate(list(batches)))
        >>> print(median.type_signature)
        (float32[?]* -> float32)
        >>> print(median([[1.0, 9.0], [4.0]]))
        4.0
    """
    with short_tracebacks():
        return decorators.decorate(stager(returns), args)


def stager(returns: TypeSpec | None, only_reads: bool = False) -> Stager:
    """A function that `only_reads` gets read-only arrays in place of copies."""
    result = None if returns is None else types.to_type(returns)
    return Stager("python", functools.partial(_stage, result, only_reads))


def _stage(
    result: Type | None,
    only_reads: bool,
    function: Callable[..., Any],
    name: str,
    declared: Parameters,
) -> PythonFunction:
    _check_local(declared.type, name, "take")
    positional = len(declared.spread_over(function, declared.names)[0])
    open_ended = FunctionType(declared.type, ())
    code = Code(function, open_ended, declared.names, positional, result is None, only_reads)
    if result is None:
        with builder.building(None):
            result = trial.result_type(code, name)
    _check_local(result, name, "return")
    signature = FunctionType(declared.type, result)
    code = dataclasses.replace(code, signature=signature, source_hash=_source_hash(function))
    return PythonFunction(code.itself, code.signature, name, source.definition_of(function))


def _source_hash(function: Callable[..., Any]) -> str:
    """Of its whole module, which has its constants and the functions that it calls."""
    module: Any = inspect.getmodule(function)
    try:
        return hashlib.sha256(inspect.getsource(module).encode()).hexdigest()
    except (OSError, TypeError):
        return ""


def _check_local(kind: Type | None, name: str, verb: str) -> None:
    if kind is not None and types.contains(kind, FunctionType, FederatedType):
        raise TypeError(
            f"{name} is a python_computation, so it can {verb} arrays, sequences and structs of "
            f"them, but not {kind}. To run it on a placed value, declare the type of one member "
            "and use fl.federated_map."
        )
