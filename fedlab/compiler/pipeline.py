"""Compiles each computation once."""

import functools
from collections.abc import Callable

from fedlab.frontend.computation import Computation

MAX_COMPILED = 128


class CompilerPipeline:
    """Remembers what `compilation_fn` made of the most recently used computations."""

    def __init__(self, compilation_fn: Callable[[Computation], Computation]) -> None:
        self._compile = functools.lru_cache(MAX_COMPILED)(compilation_fn)

    def compile(self, comp: Computation) -> Computation:
        return self._compile(comp)
