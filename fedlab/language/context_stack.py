"""Which context a call of a computation goes to."""

import abc
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from fedlab.language.aliases import PythonValue
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.support.ambient import AmbientStack


class Context(abc.ABC):
    """The base class of contexts. The current context runs each call of a computation."""

    @abc.abstractmethod
    def invoke(self, comp: BaseComputation, arg: object) -> PythonValue:
        """Runs one call.

        Args:
            comp: The computation.
            arg: Its argument: a struct if it has several parameters, and None if it has none.

        Returns:
            The result of the call.
        """


C = TypeVar("C", bound=Context)


class ContextStack:
    """Chooses the current context: the one installed last, or else the default one."""

    def __init__(self) -> None:
        self._installed: AmbientStack[Any] = AmbientStack("fedlab contexts")
        self._default: Context | None = None
        self._make_default: Callable[[], Any] | None = None
        self._self_started: Any = None
        self._lock = threading.Lock()

    @property
    def current(self) -> Context:
        """The context that runs the next call. If there is none, a local one is started."""
        installed = self._installed.items()
        if installed:
            return installed[-1]
        with self._lock:
            if self._default is None:
                assert self._make_default, "importing fedlab sets it"
                self._default = self._self_started = self._make_default()
            return self._default

    def install(self, context: C) -> contextlib.AbstractContextManager[C]:
        """Makes a context the current one inside a `with` block.

        Args:
            context: The context. It stays open after the block.

        Returns:
            A context manager that gives `context`.
        """
        return self._installed.push(_checked(context))

    def _replace_default(self, context: Context | None) -> None:
        with self._lock:
            self._default = context
            self_started, self._self_started = self._self_started, None
        if self_started is not None and self_started is not context:
            self_started.close()  # Nobody else would.


def _checked(context: C) -> C:
    if not isinstance(context, Context):
        raise TypeError(
            f"`context` must be a context such as fl.contexts.local(), got {context!r}."
        )
    return context


_STACK = ContextStack()


def get_context_stack() -> ContextStack:
    """Gives access to the current context.

    Returns:
        The one `ContextStack` of this process.

    Example:
        >>> import fedlab as fl
        >>> with fl.contexts.reference() as context:
        ...     fl.framework.get_context_stack().current is context
        True
    """
    return _STACK


def set_default_context(context: Context | None) -> None:
    """Sets the context that runs the calls outside any `with context:` block.

    If you made the previous default context, it stays open.

    Args:
        context: The new default. With None, a local context starts at the next call.
    """
    _STACK._replace_default(None if context is None else _checked(context))


def set_first_use_context(make: Callable[[], Context]) -> None:
    """The runtime lies above the language, so the package's top tells the stack how to start it."""
    _STACK._make_default = make
