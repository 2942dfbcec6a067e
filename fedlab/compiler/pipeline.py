"""Compiles each computation once."""

import threading
import weakref
from collections.abc import Callable

from fedlab.frontend.computation import Computation

MAX_COMPILED = 128


class CompilerPipeline:
    """Compiles each computation once, and keeps the latest 128 results while they are in use.

    Args:
        compilation_fn: The compiler, such as `transform_to_native_form`.
    """

    def __init__(self, compilation_fn: Callable[[Computation], Computation]) -> None:
        self._compile = compilation_fn
        # None is a computation that compiles to itself, which would otherwise keep itself alive.
        self._compiled: weakref.WeakKeyDictionary[Computation, Computation | None] = (
            weakref.WeakKeyDictionary()
        )
        self._lock = threading.RLock()

    def compile(self, comp: Computation) -> Computation:
        """Compiles a computation, unless the result is already kept.

        Args:
            comp: The computation.

        Returns:
            The compiled computation.
        """
        with self._lock:
            compiled = (
                (self._compiled.pop(comp) or comp)
                if comp in self._compiled
                else self._compile(comp)
            )
            self._compiled[comp] = None if compiled is comp else compiled
            if len(self._compiled) > MAX_COMPILED:
                del self._compiled[next(iter(self._compiled))]
            return compiled
