"""Questions about types that TensorFlow Federated has and the runtime itself does not ask."""

from collections.abc import Callable
from typing import Any

from fedlab.language import dtypes, structure, types
from fedlab.language.types import FederatedType, FunctionType, TensorType, Type

_Predicate = Callable[[Type], bool]


def count(type_signature: Type, predicate: _Predicate) -> int:
    """For how many of a type and the types inside it `predicate` holds."""
    return sum(bool(predicate(part)) for part in types.walk(type_signature))


def contains(type_signature: Type, predicate: _Predicate) -> bool:
    return any(map(predicate, types.walk(type_signature)))


def contains_only(type_signature: Type, predicate: _Predicate) -> bool:
    return all(map(predicate, types.walk(type_signature)))


def _made_of(type_spec: Type, allowed: Callable[[dtypes.DType], bool]) -> bool:
    return all(
        _made_of(leaf.member, allowed)
        if isinstance(leaf, FederatedType)
        else isinstance(leaf, TensorType) and allowed(leaf.dtype)
        for leaf in structure.flatten(type_spec)
    )


def is_structure_of_floats(type_spec: Type) -> bool:
    return _made_of(type_spec, lambda dtype: dtypes.is_real(dtype) and dtypes.is_inexact(dtype))


def is_structure_of_integers(type_spec: Type) -> bool:
    return _made_of(type_spec, dtypes.is_integer)


def is_structure_of_tensors(type_spec: Type) -> bool:
    return all(isinstance(leaf, TensorType) for leaf in structure.flatten(type_spec))


def is_tensorflow_compatible_type(type_spec: Type | None) -> bool:
    return type_spec is None or not types.contains(type_spec, FederatedType, FunctionType)


def structure_from_tensor_type_tree(fn: Callable[[TensorType], Any], type_spec: Type) -> Any:
    """`fn` of each tensor type, in the type's Python containers."""
    if not is_structure_of_tensors(type_spec):
        raise ValueError(f"Expected a type made of tensors and structs, not {type_spec}.")
    return types.to_containers(type_spec, type_spec, lambda leaf, _: fn(leaf))


def type_to_py_container(value: Any, type_spec: Type) -> Any:
    """Nested `Struct`s in the Python containers of their type."""

    def leaf(item: Any, item_type: Type) -> Any:
        if not isinstance(item_type, FederatedType):
            return item
        if item_type.all_equal:
            return type_to_py_container(item, item_type.member)
        return [type_to_py_container(member, item_type.member) for member in item]

    return types.to_containers(value, type_spec, leaf)
