"""Which context a call of a computation goes to."""

import abc
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from fedlab.language.ambient import AmbientStack


class Context(abc.ABC):
    """Gives a meaning to calling a computation."""

    @abc.abstractmethod
    def invoke(self, comp: Any, arg: Any) -> Any:
        """Runs `comp` on `arg`, which is None if it has no parameter."""


C = TypeVar("C", bound=Context)


class ContextStack:
    """The contexts that are installed, above a default one that starts at first use."""

    def __init__(self) -> None:
        self._installed: AmbientStack[Any] = AmbientStack("fedlab contexts")
        self._default: Context | None = None
        self._make_default: Callable[[], Any] | None = None
        self._self_started: Any = None
        self._lock = threading.Lock()

    @property
    def current(self) -> Context:
        installed = self._installed.items()
        if installed:
            return installed[-1]
        with self._lock:
            if self._default is None:
                assert self._make_default, "importing fedlab sets it"
                self._default = self._self_started = self._make_default()
            return self._default

    def install(self, context: C) -> contextlib.AbstractContextManager[C]:
        """Makes `context` the current one inside a `with` block, and leaves it open afterwards."""
        return self._installed.push(_checked(context))

    def _replace_default(self, context: Context | None) -> None:
        with self._lock:
            self._default = context
            self_started, self._self_started = self._self_started, None
        if self_started is not None and self_started is not context:
            self_started.close()  # Nobody else would.


def _checked(context: C) -> C:
    if not isinstance(context, Context):
        raise TypeError(f"Expected a context such as fl.contexts.local(), not {context!r}.")
    return context


_STACK = ContextStack()


def get_context_stack() -> ContextStack:
    """The one context stack of this process."""
    return _STACK


def set_default_context(context: Context | None) -> None:
    """Sends calls to `context` wherever no other is installed. With None, one starts at first use.

    An earlier default stays open if it was the user's.
    """
    _STACK._replace_default(None if context is None else _checked(context))


def set_first_use_context(make: Callable[[], Context]) -> None:
    """The runtime lies above the language, so the package's top tells the stack how to start it."""
    _STACK._make_default = make
