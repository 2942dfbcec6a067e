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
_EnvironmentFn = Callable[[], Iterable[contextlib.AbstractContextManager[Any]] | None]
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def with_context(
    context_fn: _ContextFn, environment_fn: _EnvironmentFn | None = None
) -> _Decorator:
    """Runs a test in the context that `context_fn()` makes, and closes that afterwards.

    The context managers that `environment_fn()` lists are entered first. A context may be given in
    place of the function, and then it stays open.
    """
    return with_contexts((None, context_fn, environment_fn))


def with_contexts(*named_contexts: tuple[Any, ...]) -> _Decorator:
    """Runs a test once in each context, given as `(name, context_fn[, environment_fn])`.

    The first failure ends the test, with a note that names its context.
    """
    if not named_contexts:
        raise ValueError("with_contexts needs at least one (name, context_fn) pair.")
    for entry in named_contexts:
        if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
            raise TypeError(f"Expected a pair (name, context_fn), not {entry!r}.")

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
    _assertion(target_type.check_assignable_from, source_type)


def assert_types_equivalent(first_type: Type, second_type: Type) -> None:
    _assertion(first_type.check_equivalent_to, second_type)


def assert_types_identical(first_type: Type, second_type: Type) -> None:
    _assertion(first_type.check_identical_to, second_type)
