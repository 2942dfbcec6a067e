"""Inputs, labels and outputs may be tuples or dicts of tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.language.type_system import containers


def map_leaves(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, np.ndarray) or (parts := containers.elements_of(nested)) is None:
        return function(nested)
    mapped = [map_leaves(function, part) for _, part in parts]
    return containers.build(type(nested), [name for name, _ in parts], mapped)


def flatten(nested: Any) -> list[Any]:
    if isinstance(nested, np.ndarray) or (parts := containers.elements_of(nested)) is None:
        return [nested]
    return [leaf for _, part in parts for leaf in flatten(part)]


def count(labels: Any) -> int:
    return len(flatten(labels)[0])
