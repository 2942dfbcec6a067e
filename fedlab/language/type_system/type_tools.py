"""Questions about types that TensorFlow Federated has and the runtime itself does not ask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fedlab.language import structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.type_system import dtypes
from fedlab.language.types import FederatedType, FunctionType, TensorType, Type

_Predicate = Callable[[Type], bool]


def count(type_signature: Type, predicate: _Predicate) -> int:
    """Counts the parts of a type that pass a test.

    Args:
        type_signature: The type. It counts as one of its own parts.
        predicate: The test, which gets each part.

    Returns:
        The number of parts that pass.

    Example:
        >>> import fedlab as fl
        >>> fl.types.count(fl.to_type([int, [float, bool]]), fl.Type.is_tensor)
        3
    """
    return sum(bool(predicate(part)) for part in types.walk(type_signature))


def contains(type_signature: Type, predicate: _Predicate) -> bool:
    """Tests whether any part of a type passes a test.

    Args:
        type_signature: The type. It counts as one of its own parts.
        predicate: The test, which gets each part.

    Returns:
        True if at least one part passes.

    Example:
        >>> import fedlab as fl
        >>> fl.types.contains(fl.type_at_clients(fl.SequenceType(int)), fl.Type.is_sequence)
        True
    """
    return any(map(predicate, types.walk(type_signature)))


def contains_only(type_signature: Type, predicate: _Predicate) -> bool:
    """Tests whether every part of a type passes a test.

    Args:
        type_signature: The type. It counts as one of its own parts.
        predicate: The test, which gets each part.

    Returns:
        True if all parts pass.

    Example:
        >>> import fedlab as fl
        >>> fl.types.contains_only(fl.to_type([int, int]), fl.Type.is_tensor)  # One is a struct.
        False
    """
    return all(map(predicate, types.walk(type_signature)))


def _made_of(type_spec: Type, allowed: Callable[[dtypes.DType], bool]) -> bool:
    return all(
        _made_of(component.member, allowed)
        if isinstance(component, FederatedType)
        else isinstance(component, TensorType) and allowed(component.dtype)
        for component in structure.flatten(type_spec)
    )


def is_structure_of_floats(type_spec: Type) -> bool:
    """Tests whether a type holds only floating-point tensors.

    Args:
        type_spec: The type, which may be placed.

    Returns:
        True for a float tensor, or for structs of them.

    Example:
        >>> import fedlab as fl
        >>> fl.types.is_structure_of_floats(fl.type_at_clients([float, float]))
        True
    """
    return _made_of(type_spec, lambda dtype: dtypes.is_real(dtype) and dtypes.is_inexact(dtype))


def is_structure_of_integers(type_spec: Type) -> bool:
    """Tests whether a type holds only integer tensors.

    Args:
        type_spec: The type, which may be placed.

    Returns:
        True for an integer tensor, or for structs of them.

    Example:
        >>> import fedlab as fl
        >>> fl.types.is_structure_of_integers(fl.to_type([int, float]))
        False
    """
    return _made_of(type_spec, dtypes.is_integer)


def is_structure_of_tensors(type_spec: Type) -> bool:
    """Tests whether a type holds only tensors.

    Args:
        type_spec: The type.

    Returns:
        True for a tensor, or for structs of tensors. False if any part is placed.

    Example:
        >>> import fedlab as fl
        >>> fl.types.is_structure_of_tensors(fl.to_type({"x": float, "y": int}))
        True
    """
    return all(isinstance(component, TensorType) for component in structure.flatten(type_spec))


def is_tensorflow_compatible_type(type_spec: Type | None) -> bool:
    """Tests whether a `tf_computation` can take or return a type.

    Args:
        type_spec: The type, or None for no parameter.

    Returns:
        True if it holds no placed value and no function.

    Example:
        >>> import fedlab as fl
        >>> fl.types.is_tensorflow_compatible_type(fl.type_at_server(int))
        False
    """
    return type_spec is None or not types.contains(type_spec, FederatedType, FunctionType)


def structure_from_tensor_type_tree(
    fn: Callable[[TensorType], object], type_spec: Type
) -> PythonValue:
    """Makes a value with the structure of a type, by calling a function for each tensor.

    Args:
        fn: Gets the type of each tensor, and returns what to put in its place.
        type_spec: A tensor type, or structs of them.

    Returns:
        The results of `fn`, in the Python containers of the type.

    Example:
        >>> import fedlab as fl
        >>> import numpy as np
        >>> model = fl.to_type({"w": (float, [2])})
        >>> fl.structure_from_tensor_type_tree(lambda t: np.zeros(t.shape, t.dtype), model)
        {'w': array([0., 0.], dtype=float32)}
    """
    if not is_structure_of_tensors(type_spec):
        raise ValueError(f"`type_spec` must hold only tensors and structs, got {type_spec}.")
    return types.to_containers(type_spec, type_spec, lambda component, _: fn(component))


def type_to_py_container(value: object, type_spec: Type) -> PythonValue:
    """Converts nested `Struct` objects to the Python containers that a type names.

    Args:
        value: The value. A value at the clients is a list, unless it is the same on all.
        type_spec: Its type.

    Returns:
        The same elements, in dicts, tuples and other containers.

    Example:
        >>> import fedlab as fl
        >>> fl.types.type_to_py_container(fl.structure.Struct.named(a=1), fl.to_type({"a": int}))
        {'a': 1}
    """

    def component(item: Any, item_type: Type) -> Any:
        if not isinstance(item_type, FederatedType):
            return item
        if item_type.all_equal:
            return type_to_py_container(item, item_type.member)
        return [type_to_py_container(member, item_type.member) for member in item]

    return types.to_containers(value, type_spec, component)
