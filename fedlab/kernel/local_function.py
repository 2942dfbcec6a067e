"""The second seam: what a leaf executor runs. Each kind of `ir.LocalFunction` registers a call."""

import functools
from typing import Any

from fedlab.language import ir


@functools.singledispatch
def call(function: ir.Node, argument: Any) -> Any:
    """Runs a function on the value of one client or the server. It may raise `ComputationError`."""
    raise TypeError(f"A leaf executor cannot run {function}, which is a {type(function).__name__}.")


@functools.singledispatch
def is_short(function: object) -> bool:
    """Whether one call takes less time than the way to another thread and back."""
    return False
