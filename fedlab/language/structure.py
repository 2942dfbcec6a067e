"""`Struct`, the ordered and partly named tuple that carries every compound value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar, overload

from fedlab.language.aliases import PythonValue

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Struct(Generic[T_co]):
    """A tuple whose elements may have names. It cannot be changed after it is made.

    Its helpers are functions of `fl.structure`, because a method would hide a field with its name.

    Args:
        elements: (name, value) pairs. The name is None for an element without one.

    Example:
        >>> import fedlab as fl
        >>> s = fl.structure.Struct([("a", 1), (None, 2)])
        >>> s.a, s["a"], s[1]
        (1, 1, 2)
    """

    __slots__ = ("_names", "_values")

    def __init__(self, elements: Iterable[tuple[str | None, T_co]]) -> None:
        pairs = tuple(elements)
        self._names: tuple[str | None, ...] = tuple([name for name, _ in pairs])
        self._values: tuple[T_co, ...] = tuple([value for _, value in pairs])
        seen = set()
        for name in self._names:
            if name is None:
                continue
            if not isinstance(name, str) or not name:
                raise TypeError(f"A field's name must be a non-empty string, got {name!r}.")
            if name in seen:
                raise ValueError(f"The field name {name!r} is used twice in one struct.")
            seen.add(name)

    @classmethod
    def named(cls, **elements: T) -> Struct[T]:
        """Returns a struct of the keyword arguments, under their names."""
        return Struct(elements.items())

    @classmethod
    def unnamed(cls, *elements: T) -> Struct[T]:
        """Returns a struct of the arguments, without names."""
        return unnamed(*elements)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[T_co]:
        return iter(self._values)

    @overload
    def __getitem__(self, key: int | str) -> T_co: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[T_co, ...]: ...
    def __getitem__(self, key: int | str | slice) -> T_co | tuple[T_co, ...]:
        if isinstance(key, slice) or (type(key) is int and 0 <= key < len(self._values)):
            return self._values[key]
        return self._values[index_of(self, key)]

    def __getattr__(self, name: str) -> T_co:
        # Copying asks for the slots before they are set.
        if name in Struct.__slots__:
            raise AttributeError(name)
        if name not in self._names:
            raise AttributeError(_no_such_field(self, name))
        return self._values[self._names.index(name)]

    def __dir__(self) -> list[str]:
        return name_list(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Struct):
            return NotImplemented
        return self._names == other._names and self._values == other._values

    def __hash__(self) -> int:
        return hash((self._names, self._values))

    def __repr__(self) -> str:
        return f"Struct({to_elements(self)!r})"

    def __str__(self) -> str:
        fields = (f"{name}={value}" if name else str(value) for name, value in to_elements(self))
        return f"<{','.join(fields)}>"


def _no_such_field(struct: Struct[Any], name: str) -> str:
    fields = ", ".join(map(repr, name_list(struct)))
    known = f"its fields are {fields}" if fields else "its fields have no names"
    return f"The struct has no field {name!r}: {known}."


def unnamed(*values: T) -> Struct[T]:
    struct: Struct[T] = object.__new__(Struct)
    struct._names, struct._values = (None,) * len(values), values
    return struct


def with_values(template: Struct[Any], values: Iterable[T]) -> Struct[T]:
    """A struct with the names of `template`, which need no second check, and these values."""
    struct: Struct[T] = object.__new__(Struct)
    struct._names, struct._values = template._names, tuple(values)
    if len(struct._values) != len(struct._names):
        raise ValueError(f"Expected {len(template)} values for a struct, got {len(struct)}.")
    return struct


def index_of(struct: Struct[Any], key: int | str) -> int:
    """The position of a field that is given by name or by a possibly negative index."""
    if isinstance(key, str):
        if key not in struct._names:
            raise KeyError(_no_such_field(struct, key))
        return struct._names.index(key)
    if not -len(struct) <= key < len(struct):
        raise IndexError(f"Index {key} is out of range for a struct of {len(struct)} elements.")
    return int(key) % len(struct)


def names(struct: Struct[Any]) -> tuple[str | None, ...]:
    """Each element's name, or None where it has none."""
    return struct._names


def name_list(struct: Struct[object]) -> list[str]:
    """Lists the names in a struct.

    Args:
        struct: The struct.

    Returns:
        The names, in order. Elements without a name are left out.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.name_list(fl.structure.Struct([("a", 1), (None, 2)]))
        ['a']
    """
    return [name for name in struct._names if name is not None]


def to_elements(struct: Struct[T]) -> list[tuple[str | None, T]]:
    """Lists the elements of a struct with their names.

    Args:
        struct: The struct.

    Returns:
        (name, value) pairs. The name is None for an element without one.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.to_elements(fl.structure.Struct.named(a=1, b=2))
        [('a', 1), ('b', 2)]
    """
    return list(zip(struct._names, struct._values, strict=True))


def flatten(value: object) -> list[PythonValue]:
    """Lists the values inside nested structs.

    Args:
        value: A struct. Anything else, even a list or a dict, counts as one value.

    Returns:
        The values, from left to right.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.flatten(fl.structure.from_container([1, {"a": 2}], recursive=True))
        [1, 2]
    """
    if not isinstance(value, Struct):
        return [value]
    leaves = []
    for element in value._values:
        if isinstance(element, Struct):
            leaves.extend(flatten(element))
        else:
            leaves.append(element)
    return leaves


def pack_sequence_as(template: object, leaves: Iterable[object]) -> PythonValue:
    """Puts a flat list of values into nested structs. It is the inverse of `flatten`.

    Args:
        template: A struct with the wanted nesting and names.
        leaves: One value for each of `flatten(template)`.

    Returns:
        A struct like `template`, with the new values.

    Example:
        >>> import fedlab as fl
        >>> print(fl.structure.pack_sequence_as(fl.structure.Struct.named(a=0, b=0), [1, 2]))
        <a=1,b=2>
    """
    remaining = iter(leaves)
    if not isinstance(template, Struct):
        return next(remaining)
    values = []
    for part in template._values:
        values.append(
            pack_sequence_as(part, remaining) if isinstance(part, Struct) else next(remaining)
        )
    return with_values(template, values)


def map_structure(function: Callable[..., object], first: object, *others: object) -> PythonValue:
    """Applies a function to each value inside nested structs.

    Args:
        function: Gets one value of `first`, and the matching value of each of `others`.
        first: A struct.
        *others: More structs with the same nesting.

    Returns:
        A struct like `first`, with the results.

    Example:
        >>> import fedlab as fl
        >>> s = fl.structure.Struct.named(a=1, b=2)
        >>> print(fl.structure.map_structure(lambda x, y: x + y, s, s))
        <a=2,b=4>
    """
    if not isinstance(first, Struct):
        return function(first, *others)
    values = []
    for row in zip(first._values, *others, strict=True):
        is_nested = isinstance(row[0], Struct)
        values.append(map_structure(function, *row) if is_nested else function(*row))
    return with_values(first, values)
