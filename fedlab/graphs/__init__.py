"""TensorFlow graphs: from a Python function to a graph, and from a graph to its results.

Other packages take `tf` from here. It imports TensorFlow, without its start-up messages, when one
of its attributes is first used. So code that Python steps pass through asks `has_tensorflow` first.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from fedlab.graphs import quiet

F = TypeVar("F", bound=Callable[..., Any])

load_tensorflow = functools.cache(quiet.import_tensorflow)


class _OnDemand:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        load_tensorflow()
        vars(self)[name] = found = getattr(importlib.import_module(self._module), name)
        return found


def on_demand(module: str) -> Any:
    """Stands for a module of TensorFlow, and imports it at first use."""
    return _OnDemand(module)


tf = on_demand("tensorflow")


def has_tensorflow() -> bool:
    """Whether anyone has imported it. Until then, no value can be a tensor or a dataset."""
    return sys.modules.get("tensorflow") is not None


def not_converted(function: F) -> F:
    """Marks a function that AutoGraph must call as it is, without importing TensorFlow for that."""
    vars(function)["autograph_info__"] = None
    return function


if has_tensorflow():  # The user imported it first, so its log is still loud.
    load_tensorflow()
