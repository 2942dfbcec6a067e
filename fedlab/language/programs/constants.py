"""The tensors that a sum, a minimum or a maximum starts from."""

from typing import Any

import ml_dtypes
import numpy as np

from fedlab.language.type_system import dtypes
from fedlab.language.types import TensorType

NO_TOTAL_YET = (0, 0, 0)  # The shape that a total of unknown shape starts with.


def zeros(component: TensorType) -> Any:
    return np.zeros(NO_TOTAL_YET if component.shape is None else component.shape, component.dtype)


def limit(component: TensorType, highest: bool, finite: bool = False) -> Any:
    """The tensor that is at or above every other, or at or below."""
    is_integer = dtypes.is_integer(component.dtype)
    if is_integer or finite:
        limits: Any = np.iinfo(component.dtype) if is_integer else ml_dtypes.finfo(component.dtype)
        return np.full_like(zeros(component), limits.max if highest else limits.min)
    return np.full_like(zeros(component), np.inf if highest else -np.inf)
