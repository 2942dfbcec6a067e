"""Tells which framework a model is of, and imports only that one."""

import importlib
import random
import sys
from types import ModuleType
from typing import Any


def of(model: Any) -> ModuleType:
    """It has `Learner(model, data, options)` and `evaluation(model, data, options)`."""
    name = "pytorch" if _is_of_pytorch(model) else "keras"
    return importlib.import_module(f"fedlab.learning.{name}.learner")


def _is_of_pytorch(model: Any) -> bool:
    torch, keras = sys.modules.get("torch"), sys.modules.get("keras")
    if not torch or (keras and isinstance(model, keras.Layer)):
        return False
    if isinstance(model, torch.nn.Module) or not keras:
        return True
    if not callable(model):
        return isinstance(model, dict)  # A state dict, which gets its error there.
    before = random.getstate()  # Making a model to look at must not move the user's generators.
    try:
        with torch.random.fork_rng(devices=[]):
            return _is_module(model(), torch, keras)
    finally:
        random.setstate(before)


def _is_module(made: Any, torch: Any, keras: Any) -> bool:
    """With Keras's torch backend, a Keras layer is a module too."""
    return isinstance(made, torch.nn.Module) and not isinstance(made, keras.Layer)
