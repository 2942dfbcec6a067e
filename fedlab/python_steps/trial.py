"""Finds the type that a function returns, by calling it on zeros."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedlab.graphs.data import datasets
from fedlab.language import python_values, structure, types
from fedlab.language.type_system import containers, dtypes
from fedlab.language.types import SequenceType, StructType, TensorType, Type
from fedlab.python_steps import running
from fedlab.python_steps.function import Code

_SIZES = (2, 3)  # Of each size that the parameter leaves open. One would broadcast.
_LOOKED_AT = 100  # Elements of a generator.


def result_type(code: Code, name: str) -> Type:
    """A size that differs between two trials is left open. `code` has no result type yet."""
    parameter = code.signature.parameter
    is_fixed = parameter is None or types.has_fixed_shape(parameter)
    try:
        with running.unnoticed(), np.errstate(all="ignore"):
            sizes = _SIZES[:1] if is_fixed else _SIZES
            return _common([_type_of(code.apply(_zeros(parameter, size))) for size in sizes])
    except Exception as error:
        line = running.users_line(error)
        raise TypeError(
            f"{name} was tried on zeros, to learn the type of its result, and that failed. "
            f"{type(error).__name__}: {error}\n"
            + (f"It failed at {line.quote()}\n" if line else "")
            + "If it works on real values, pass that type as `returns=`. Then there is no trial."
        ) from error


def _zeros(kind: Any, size: int) -> Any:
    if kind is None:
        return None
    if isinstance(kind, StructType):
        return structure.with_values(kind, [_zeros(field, size) for field in kind])
    if isinstance(kind, SequenceType):
        return datasets.from_elements([_zeros(kind.element, size)] * size, kind.element)
    if kind.shape is None:
        raise TypeError(f"{kind} has no known rank.")
    shape = [size if known is None else known for known in kind.shape]
    return (
        np.full(shape, b"", object) if kind.dtype == dtypes.STRING else np.zeros(shape, kind.dtype)
    )


def _type_of(result: Any) -> Type:
    if result is None:
        raise ValueError("it returned None. Return a value, or () if there is none.")
    if isinstance(result, Iterator):
        return SequenceType(_common(list(map(_type_of, itertools.islice(result, _LOOKED_AT)))))
    if (elements := containers.elements_of(result)) is not None:
        fields = [(name, _type_of(item)) for name, item in elements]
        return types.struct_type(fields, containers.container_of(result))
    is_array = hasattr(result, "__array__")
    kind = python_values.infer_type(np.asarray(result) if is_array else result)
    if not isinstance(kind, TensorType):
        return kind
    # Such as `x[x > 0]`, which zeros leave empty.
    return TensorType(kind.dtype, [size or None for size in kind.shape or ()])


def _common(kinds: list[Any]) -> Type:
    if not kinds:
        raise ValueError("it yielded no element.")
    first = kinds[0]
    if all(isinstance(kind, SequenceType) for kind in kinds):
        return SequenceType(_common([kind.element for kind in kinds]))
    if all(isinstance(kind, StructType) and len(kind) == len(first) for kind in kinds):
        fields = [_common(list(same)) for same in zip(*kinds, strict=True)]
        named = list(zip(structure.names(first), fields, strict=True))
        return types.struct_type(named, first.python_container)
    if all(isinstance(kind, TensorType) for kind in kinds) and (
        len({(kind.dtype, len(kind.shape)) for kind in kinds}) == 1
    ):
        axes = zip(*(kind.shape for kind in kinds), strict=True)
        return TensorType(first.dtype, [same[0] if len(set(same)) == 1 else None for same in axes])
    raise TypeError(f"it gave both {first} and {next(kind for kind in kinds if kind != first)}.")
