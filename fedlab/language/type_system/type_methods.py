"""The questions that TensorFlow Federated lets a program ask of any type."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedlab.language.types import Type


class TypeNotAssignableError(TypeError):
    """A value of one type was given where another was needed."""


class TypesNotEquivalentError(TypeError):
    """Two types are not each assignable from the other."""


class TypesNotIdenticalError(TypeError):
    """Two types differ, if only in their Python containers."""


class UnexpectedTypeError(TypeError):
    """A type is not of the kind that was needed."""


def _kind(class_name: str) -> tuple[Callable[[Any], bool], Callable[[Any], None]]:
    def test(self: Any) -> bool:
        return any(base.__name__ == class_name for base in type(self).__mro__)

    def check(self: Any) -> None:
        if not test(self):
            raise UnexpectedTypeError(f"Expected a {class_name}, but got {self}.")

    test.__doc__ = f"Returns whether this is a `{class_name}`."
    check.__doc__ = f"Raises `UnexpectedTypeError` unless this is a `{class_name}`."
    return test, check


class TypeMethods:
    is_tensor, check_tensor = _kind("TensorType")
    is_struct, check_struct = _kind("StructType")
    is_struct_with_python, check_struct_with_python = _kind("StructWithPythonType")
    is_sequence, check_sequence = _kind("SequenceType")
    is_function, check_function = _kind("FunctionType")
    is_federated, check_federated = _kind("FederatedType")

    def check_assignable_from(self: Any, source: Type) -> None:
        """Raises `TypeNotAssignableError` unless a value of type `source` fits this type."""
        if not self.is_assignable_from(source):
            message = f"Expected a value of type {self}, but got one of type {source}."
            raise TypeNotAssignableError(message)

    def is_equivalent_to(self: Any, other: Type) -> bool:
        """Returns whether this type and `other` are each assignable from the other."""
        return self.is_assignable_from(other) and other.is_assignable_from(self)

    def check_equivalent_to(self, other: Type) -> None:
        """Raises `TypesNotEquivalentError` unless this type is equivalent to `other`."""
        if not self.is_equivalent_to(other):
            raise TypesNotEquivalentError(f"The types {self} and {other} are not equivalent.")

    def is_identical_to(self: Any, other: Type) -> bool:
        """Returns whether this type equals `other`, and has the same Python containers too."""
        return self == other and self.python_containers == other.python_containers

    def check_identical_to(self, other: Type) -> None:
        """Raises `TypesNotIdenticalError` unless this type is identical to `other`."""
        if not self.is_identical_to(other):
            raise TypesNotIdenticalError(f"The types {self!r} and {other!r} are not identical.")

    def compact_representation(self) -> str:
        """Returns the type on one line, as `str` does."""
        return str(self)

    def formatted_representation(self: Any) -> str:
        """Returns the type as text, with each element of a struct on its own line."""
        return self._format(TypeMethods.formatted_representation, spread=True)
