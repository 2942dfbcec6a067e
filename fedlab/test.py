"""Helpers for testing federated programs, under pytest or unittest."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fedlab.language.context_stack import Context, get_context_stack
from fedlab.language.types import Type

__all__ = [
    "assert_type_assignable_from",
    "assert_types_equivalent",
    "assert_types_identical",
    "with_context",
    "with_contexts",
]

_ContextFn = Callable[[], Context] | Context
_EnvironmentFn = Callable[[], Iterable[contextlib.AbstractContextManager[object]] | None]
_NamedContext = tuple[str | None, _ContextFn] | tuple[str | None, _ContextFn, _EnvironmentFn | None]
_Decorator = Callable[[Callable[..., object]], Callable[..., object]]


def with_context(
    context_fn: _ContextFn, environment_fn: _EnvironmentFn | None = None
) -> _Decorator:
    """Makes a decorator that runs a test in a given context.

    Args:
        context_fn: A function that makes the context, which is closed after the test. Or a
            context, which stays open.
        environment_fn: A function that returns context managers to enter first.

    Returns:
        The decorator, for a plain or an `async` test.

    Example:
        >>> import fedlab as fl
        >>> @fl.test.with_context(fl.contexts.reference)
        ... def test_double():
        ...     assert fl.tf_computation(lambda x: 2 * x, int)(2) == 4
        >>> test_double()
    """
    return with_contexts((None, context_fn, environment_fn))


def with_contexts(*named_contexts: _NamedContext) -> _Decorator:
    """Makes a decorator that runs a test once in each of several contexts.

    The first failure ends the test, with a note that names the context.

    Args:
        *named_contexts: Tuples `(name, context_fn)` or `(name, context_fn, environment_fn)`,
            with the arguments of `with_context`.

    Returns:
        The decorator, for a plain or an `async` test.

    Example:
        >>> import fedlab as fl
        >>> @fl.test.with_contexts(("local", fl.contexts.local), ("plain", fl.contexts.reference))
        ... def test_double():
        ...     print(fl.tf_computation(lambda x: 2 * x, int)(2))
        >>> test_double()
        4
        4
    """
    if not named_contexts:
        raise ValueError("with_contexts needs at least one (name, context_fn) pair.")
    for entry in named_contexts:
        if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
            raise TypeError(f"Each argument must be a pair (name, context_fn), got {entry!r}.")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        def blocking(*args: Any, **kwargs: Any) -> Any:
            for entry in named_contexts:
                with _inside(*entry):
                    result = test(*args, **kwargs)
            return result

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            for entry in named_contexts:
                with _inside(*entry):
                    result = await test(*args, **kwargs)
            return result

        return functools.wraps(test)(awaiting if inspect.iscoroutinefunction(test) else blocking)

    return decorate


@contextlib.contextmanager
def _inside(
    name: str | None, context_fn: _ContextFn, environment_fn: _EnvironmentFn | None = None
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for manager in (environment_fn and environment_fn()) or ():
            stack.enter_context(manager)
        context = context_fn if isinstance(context_fn, Context) else context_fn()
        if context is not context_fn and hasattr(context, "close"):
            stack.callback(context.close)
        stack.enter_context(get_context_stack().install(context))
        try:
            yield
        except Exception as error:
            error.add_note(f"In the context {context if name is None else name!r}.")
            raise


def _assertion(check: Callable[[Any], None], other: Type) -> None:
    try:
        check(other)
    except TypeError as error:
        raise AssertionError(str(error)) from None


def assert_type_assignable_from(target_type: Type, source_type: Type) -> None:
    """Raises `AssertionError` unless a value of one type can be used as another.

    Args:
        target_type: The type that is expected.
        source_type: The type of the value.

    Example:
        >>> import fedlab as fl
        >>> fl.test.assert_type_assignable_from(fl.TensorType(int, [None]), fl.TensorType(int, [3]))
    """
    _assertion(target_type.check_assignable_from, source_type)


def assert_types_equivalent(first_type: Type, second_type: Type) -> None:
    """Raises `AssertionError` unless each of two types is assignable from the other.

    Args:
        first_type: A type.
        second_type: Another type.

    Example:
        >>> import fedlab as fl
        >>> fl.test.assert_types_equivalent(fl.to_type([int, int]), fl.to_type((int, int)))
    """
    _assertion(first_type.check_equivalent_to, second_type)


def assert_types_identical(first_type: Type, second_type: Type) -> None:
    """Raises `AssertionError` unless two types are equal and have the same Python containers.

    Args:
        first_type: A type.
        second_type: Another type.

    Example:
        >>> import fedlab as fl
        >>> fl.test.assert_types_identical(fl.to_type([int, int]), fl.to_type((int, int)))
        Traceback (most recent call last):
        AssertionError: The types ... as list and ... as tuple are not identical.
    """
    _assertion(first_type.check_identical_to, second_type)
