"""The environment variable that switches speed-ups off."""

import functools
import os
from typing import Literal, get_args

from fedlab.kernel import call_state

VARIABLE = "FEDLAB_NO_FAST_PATHS"
Name = Literal[
    "bare_leaves",
    "batching",
    "chunking",
    "compiled_training",
    "inline_call",
    "loops",
    "planning",
    "small_arithmetic",
]
NAMES: tuple[Name, ...] = get_args(Name)


def is_on(name: Name) -> bool:
    return name not in switched_off()


def switched_off() -> frozenset[str]:
    """A call reads the variable once, when it begins."""
    known = call_state.current().switched_off
    return _parse(os.environ.get(VARIABLE, "")) if known is None else known


@functools.lru_cache(1)
def _parse(text: str) -> frozenset[str]:
    if text in ("0", "1"):
        return frozenset(NAMES if text == "1" else ())
    names = frozenset(text.replace(",", " ").split())
    if not names.issubset(NAMES):
        raise ValueError(
            f"{VARIABLE} must be 1, or some of {', '.join(NAMES)} with commas between them; "
            f"got {text!r}."
        )
    return names
