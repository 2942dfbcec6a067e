"""Inputs, labels and outputs may be tuples or dicts of tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fedlab.language.type_system import containers
from fedlab.learning.parts import vectors

_LEAVES = np.ndarray, torch.Tensor  # Asking for these first is quicker.


def map_leaves(function: Callable[[Any], Any], nested: Any) -> Any:
    return function(nested) if type(nested) in _LEAVES else vectors.map_leaves(function, nested)


def flatten(nested: Any) -> list[Any]:
    if type(nested) in _LEAVES or (parts := containers.elements_of(nested)) is None:
        return [nested]
    return [tensor for _, part in parts for tensor in flatten(part)]


def count(labels: Any) -> int:
    return len(flatten(labels)[0])
