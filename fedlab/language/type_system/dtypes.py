"""The dtypes that a tensor may have, as NumPy dtypes, without importing TensorFlow."""

import sys
from typing import Any, Protocol

import ml_dtypes
import numpy as np


class TensorFlowDType(Protocol):
    """A `tf.DType`, such as `tf.float32`."""

    @property
    def as_numpy_dtype(self) -> type: ...


DType = np.dtype[Any]
DTypeSpec = DType | type | TensorFlowDType

STRING: DType = np.dtype(np.str_)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

_NUMBERS = (
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
# As in TensorFlow, Python's own numbers are 32 bits wide.
_PYTHON_TYPES: dict[type, str] = {
    bool: "bool",
    int: "int32",
    float: "float32",
    complex: "complex128",
    str: "string",
    bytes: "string",
}
_BY_NAME = {**{name: np.dtype(name) for name in _NUMBERS}, "string": STRING}


def is_tensorflow_class(candidate: type | None, class_name: str) -> bool:
    """`issubclass(candidate, tf.<class_name>)`. There is none until TensorFlow is imported."""
    found: Any = sys.modules.get("tensorflow")
    for part in class_name.split("."):
        found = getattr(found, part, None)
    return found is not None and candidate is not None and issubclass(candidate, found)


def is_tensorflow(value: object, class_name: str) -> bool:
    return is_tensorflow_class(type(value), class_name)


def is_dtype(spec: object) -> bool:
    if isinstance(spec, type):
        return spec in _PYTHON_TYPES or issubclass(spec, np.generic)
    return isinstance(spec, np.dtype) or is_tensorflow(spec, "DType")


def to_dtype(spec: Any) -> DType:
    """The NumPy dtype for a TensorFlow, NumPy or Python dtype, or for the name of one."""
    if isinstance(spec, str):
        name = spec
    elif is_tensorflow(spec, "DType"):
        name = spec.name
    elif isinstance(spec, type) and spec in _PYTHON_TYPES:
        name = _PYTHON_TYPES[spec]
    elif is_dtype(spec):
        dtype = np.dtype(spec)
        name = "string" if dtype.kind in "USOT" else dtype.name
    else:
        raise TypeError(f"`dtype` must be a dtype such as tf.float32 or np.int32, got {spec!r}.")
    if name not in _BY_NAME:
        raise TypeError(f"The dtype {name} is not supported. Use one of {', '.join(_BY_NAME)}.")
    return _BY_NAME[name]


def name_of(dtype: DType) -> str:
    """The name that TensorFlow gives this dtype."""
    return "string" if dtype.kind == "U" else dtype.name


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_inexact(dtype: DType) -> bool:
    """Whether the dtype is floating-point or complex."""
    return dtype.kind in "fc" or dtype == BFLOAT16


def is_real(dtype: DType) -> bool:
    return is_numeric(dtype) and dtype.kind != "c"


def is_numeric(dtype: DType) -> bool:
    return is_integer(dtype) or is_inexact(dtype)
