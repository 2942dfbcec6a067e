"""Conveniences on `Struct`s that TensorFlow Federated has and the runtime itself does not need."""

import collections
from collections.abc import Iterator
from typing import Any

from fedlab.language import containers, structure
from fedlab.language.structure import Struct


def iter_elements(struct: Struct[Any]) -> Iterator[tuple[str | None, Any]]:
    return iter(structure.to_elements(struct))


def name_list_with_nones(struct: Struct[Any]) -> list[str | None]:
    return list(structure.names(struct))


def name_to_index_map(struct: Struct[Any]) -> dict[str, int]:
    return {name: index for index, name in enumerate(structure.names(struct)) if name}


def has_field(struct: Struct[Any], field: str) -> bool:
    return field in structure.name_list(struct)


def is_same_structure(first: Any, second: Any) -> bool:
    """Whether the two are nested and named alike, whatever their leaves."""
    if not isinstance(first, Struct) or not isinstance(second, Struct):
        return isinstance(first, Struct) == isinstance(second, Struct)
    same_names = structure.names(first) == structure.names(second)
    return same_names and all(map(is_same_structure, first, second))


def to_odict(struct: Struct[Any], recursive: bool = False) -> collections.OrderedDict[str, Any]:
    if None in structure.names(struct):
        raise ValueError(f"Only a struct whose elements all have names is a dict, not {struct}.")
    items = [to_odict(v, True) if recursive and isinstance(v, Struct) else v for v in struct]
    return collections.OrderedDict(zip(structure.name_list(struct), items, strict=True))


def to_odict_or_tuple(struct: Struct[Any], recursive: bool = True) -> Any:
    names = structure.names(struct)
    if any(names) and not all(names):
        raise ValueError(f"A struct with only some names is neither a dict nor a tuple: {struct}.")
    items = [to_odict_or_tuple(v) if recursive and isinstance(v, Struct) else v for v in struct]
    return containers.build(None, names, items)


def update_struct(struct: Any, **updates: Any) -> Any:
    """A copy of a `Struct`, a dict or a record, with some fields replaced."""
    elements = containers.elements_of(struct)
    if elements is None or isinstance(struct, list) or type(struct) is tuple:
        raise TypeError(f"Only a container with named fields can be updated, not {struct!r}.")
    names = [name for name, _ in elements]
    if unknown := [name for name in updates if name not in names]:
        raise KeyError(f"There is no field {unknown[0]!r} to update, only {names}.")
    values = [updates.get(str(name), value) for name, value in elements]
    return containers.build(containers.container_of(struct) or Struct, names, values)
