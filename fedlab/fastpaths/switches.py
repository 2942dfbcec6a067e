"""The environment variable that switches speed-ups off."""

import functools
import os
from typing import Literal, get_args

VARIABLE = "FEDLAB_NO_FAST_PATHS"
Name = Literal[
    "bare_leaves",
    "batching",
    "chunking",
    "compiled_training",
    "direct_steps",
    "inline_call",
    "loops",
    "small_arithmetic",
]
NAMES: tuple[Name, ...] = get_args(Name)


def is_on(name: Name) -> bool:
    return name not in switched_off()


def switched_off() -> frozenset[str]:
    return _parse(os.environ.get(VARIABLE, ""))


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
