"""How deeply types and programs may nest, so that none overflows Python's stack or protobuf's."""

import functools
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# protobuf reads messages up to 100 deep, and each struct takes three.
MAX_TYPE_DEPTH = 24
# A computation that calls another adds three or four levels.
MAX_PROGRAM_DEPTH = 150


def check_type_depth(depth: int) -> int:
    if depth > MAX_TYPE_DEPTH:
        raise ValueError(
            f"This type or value is nested more than {MAX_TYPE_DEPTH} deep, which is fedlab's "
            "limit. Flatten it; a struct may have any number of elements."
        )
    return depth


def check_program_depth(depth: int) -> int:
    if depth > MAX_PROGRAM_DEPTH:
        raise ValueError(
            f"This program is nested more than {MAX_PROGRAM_DEPTH} expressions deep (about 40 "
            "computations that call one another), which is fedlab's limit. Call them one after "
            "another instead; a program may have any number of steps."
        )
    return depth


def limited(check: Callable[[int], int]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Checks a recursive reader's depth on its way down, before there is anything to measure."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        state = threading.local()

        @functools.wraps(function)
        def counted(*args: P.args, **kwargs: P.kwargs) -> T:
            depth = check(getattr(state, "depth", 0))
            state.depth = depth + 1
            try:
                return function(*args, **kwargs)
            finally:
                state.depth = depth

        return counted

    return decorate
