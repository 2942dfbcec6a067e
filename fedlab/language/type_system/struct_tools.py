"""Conveniences on `Struct`s that TensorFlow Federated has and the runtime itself does not need."""

import collections
from collections.abc import Iterator

from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.structure import Struct, T
from fedlab.language.type_system import containers


def iter_elements(struct: Struct[T]) -> Iterator[tuple[str | None, T]]:
    """Iterates over the elements of a struct with their names.

    Args:
        struct: The struct.

    Returns:
        An iterator over the pairs of `to_elements`.

    Example:
        >>> import fedlab as fl
        >>> next(fl.structure.iter_elements(fl.structure.Struct.named(a=1, b=2)))
        ('a', 1)
    """
    return iter(structure.to_elements(struct))


def name_list_with_nones(struct: Struct[object]) -> list[str | None]:
    """Lists the name of every element of a struct.

    Args:
        struct: The struct.

    Returns:
        The names, in order, with None for an element without one.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.name_list_with_nones(fl.structure.Struct([("a", 1), (None, 2)]))
        ['a', None]
    """
    return list(structure.names(struct))


def name_to_index_map(struct: Struct[object]) -> dict[str, int]:
    """Finds the position of each named element of a struct.

    Args:
        struct: The struct.

    Returns:
        A dict from name to position.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.name_to_index_map(fl.structure.Struct([(None, 1), ("b", 2)]))
        {'b': 1}
    """
    return {name: index for index, name in enumerate(structure.names(struct)) if name}


def has_field(struct: Struct[object], field: str) -> bool:
    """Tests whether a struct has an element with a given name.

    Args:
        struct: The struct.
        field: The name.

    Returns:
        True if it has one.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.has_field(fl.structure.Struct.named(a=1), "b")
        False
    """
    return field in structure.name_list(struct)


def is_same_structure(first: object, second: object) -> bool:
    """Tests whether two structs have the same nesting and names.

    Args:
        first: A struct.
        second: Another struct.

    Returns:
        True if they differ at most in their values.

    Example:
        >>> import fedlab as fl
        >>> Struct = fl.structure.Struct
        >>> fl.structure.is_same_structure(Struct.named(a=1), Struct.named(a="one"))
        True
    """
    if not isinstance(first, Struct) or not isinstance(second, Struct):
        return isinstance(first, Struct) == isinstance(second, Struct)
    same_names = structure.names(first) == structure.names(second)
    return same_names and all(map(is_same_structure, first, second))


def to_odict(
    struct: Struct[object], recursive: bool = False
) -> collections.OrderedDict[str, PythonValue]:
    """Converts a struct to an `OrderedDict`.

    Args:
        struct: A struct in which every element has a name.
        recursive: Whether to convert the structs inside it too.

    Returns:
        The elements, under their names.

    Example:
        >>> import fedlab as fl
        >>> dict(fl.structure.to_odict(fl.structure.Struct.named(a=1)))
        {'a': 1}
    """
    if None in structure.names(struct):
        raise ValueError(f"Every element of `struct` must have a name, got {struct}.")
    items = [to_odict(v, True) if recursive and isinstance(v, Struct) else v for v in struct]
    return collections.OrderedDict(zip(structure.name_list(struct), items, strict=True))


def to_odict_or_tuple(
    struct: Struct[object], recursive: bool = True
) -> collections.OrderedDict[str, PythonValue] | tuple[PythonValue, ...]:
    """Converts a struct to an `OrderedDict` if it has names, and to a tuple if it has none.

    Args:
        struct: A struct in which all elements have a name, or none does.
        recursive: Whether to convert the structs inside it too.

    Returns:
        The dict or the tuple.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.to_odict_or_tuple(fl.structure.Struct.unnamed(1, 2))
        (1, 2)
    """
    names = structure.names(struct)
    if any(names) and not all(names):
        raise ValueError(
            f"`struct` must have names for all its elements or for none, got {struct}."
        )
    items = [to_odict_or_tuple(v) if recursive and isinstance(v, Struct) else v for v in struct]
    return containers.build(None, names, items)


def update_struct(struct: T, **updates: object) -> T:
    """Copies a container, and replaces some of its fields.

    Args:
        struct: A `Struct`, dict, named tuple, dataclass or attrs object.
        **updates: The new values. Each name must be a field already.

    Returns:
        A new container of the same class.

    Example:
        >>> import fedlab as fl
        >>> fl.structure.update_struct({"round": 1, "rate": 0.5}, round=2)
        {'round': 2, 'rate': 0.5}
    """
    elements = containers.elements_of(struct)
    if elements is None or isinstance(struct, list) or type(struct) is tuple:
        raise TypeError(f"`struct` must be a container with named fields, got {struct!r}.")
    names = [name for name, _ in elements]
    if unknown := [name for name in updates if name not in names]:
        raise KeyError(f"There is no field {unknown[0]!r} to update. The fields are {names}.")
    values = [updates.get(str(name), value) for name, value in elements]
    return containers.build(containers.container_of(struct) or Struct, names, values)
