"""Python's containers (tuples, dicts, dataclasses, ...) taken apart and put back together."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.structure import Struct
from fedlab.language.type_system import dtypes, nesting


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class AttrsObject(Protocol):
    __attrs_attrs__: ClassVar[Any]


# What can stand for a struct.
Container = Sequence[object] | Mapping[str, object] | Struct[object] | Dataclass | AttrsObject
Elements = list[tuple[str | None, Any]]

RAGGED_FIELDS = ("flat_values", "nested_row_splits")
SPARSE_FIELDS = ("indices", "values", "dense_shape")


def composite_fields(container: type | None) -> tuple[str, ...]:
    """A ragged or sparse tensor is the struct of these dense ones. Other classes have none."""
    if dtypes.is_tensorflow_class(container, "RaggedTensor"):
        return RAGGED_FIELDS
    return SPARSE_FIELDS if dtypes.is_tensorflow_class(container, "SparseTensor") else ()


def is_named_tuple(container: type) -> bool:
    return issubclass(container, tuple) and hasattr(container, "_fields")


def elements_of(value: Any) -> Elements | None:
    """The (name, element) pairs of a container, or None if `value` is no container."""
    container = type(value)
    if isinstance(value, Struct):
        return structure.to_elements(value)
    if is_named_tuple(container):
        return list(zip(value._fields, value, strict=True))
    if isinstance(value, list | tuple):
        return [(None, element) for element in value]
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"A dict used as a struct must have strings as keys, got {key!r}.")
        return list(value.items())
    fields = _record_fields(container)
    return None if fields is None else [(name, getattr(value, name)) for name in fields]


def _record_fields(container: type) -> list[str] | None:
    if dataclasses.is_dataclass(container):
        return [field.name for field in dataclasses.fields(container)]
    if hasattr(container, "__attrs_attrs__"):
        return [field.name for field in container.__attrs_attrs__]
    return list(composite_fields(container)) or None


def container_of(value: Any) -> type | None:
    """The class in which to hand `value` back; None for a bare `Struct`."""
    return None if isinstance(value, Struct) else type(value)


def build(container: type | None, names: Sequence[str | None], values: Sequence[Any]) -> Any:
    """Puts values into `container`. With none, the names choose a dict, a tuple or a `Struct`."""
    if container is None or (container in (list, tuple) and any(names)):
        if not any(names):
            return tuple(values)
        container = collections.OrderedDict if all(names) else Struct
    pairs = list(zip(names, values, strict=True))
    if container is Struct:
        return Struct(pairs)
    if is_named_tuple(container):
        return container(*values)
    if issubclass(container, list | tuple):
        return container(values)
    if issubclass(container, collections.defaultdict):
        return container(None, pairs)
    if issubclass(container, Mapping):
        return container(dict(pairs))  # type: ignore[call-arg]
    if composite_fields(container) is RAGGED_FIELDS:
        return container.from_nested_row_splits(*values, validate=False)  # type: ignore[attr-defined]
    if composite_fields(container):
        return container(*values)
    return _build_record(container, pairs)


def _build_record(container: type, pairs: Elements) -> Any:
    # The constructor is skipped: its converters and checks ran on the values that the user gave,
    # and would choke on types, tensors or symbolic values.
    record: Any = object.__new__(container)
    for name, value in pairs:
        object.__setattr__(record, str(name), value)
    return record


@nesting.limited(nesting.check_type_depth)
def from_container(value: object, recursive: bool = False) -> Struct[PythonValue]:
    """Converts a Python container to a `Struct`.

    Args:
        value: A list, tuple, dict, named tuple, dataclass or attrs object.
        recursive: Whether to convert the containers inside it too.

    Returns:
        A struct with the same elements and names.

    Example:
        >>> import fedlab as fl
        >>> print(fl.structure.from_container({"a": 1, "b": (2, 3)}, recursive=True))
        <a=1,b=<2,3>>
    """
    elements = elements_of(value)
    if elements is None:
        raise TypeError(
            f"`value` must be a container such as a list or a dict, got {type(value).__name__}."
        )
    if recursive:
        elements = [
            (name, item if elements_of(item) is None else from_container(item, True))
            for name, item in elements
        ]
    return Struct(elements)


def match(given: Struct[Any], wanted: Struct[Any]) -> list[Any]:
    """The elements of `given` in the order of `wanted`: by name if both have names throughout."""
    given_names, wanted_names = structure.names(given), structure.names(wanted)
    if given_names == wanted_names:
        return list(given)
    if given_names and wanted_names and all(given_names) and all(wanted_names):
        problems = [f"{name!r} is missing" for name in wanted_names if name not in given_names]
        problems += [f"{name!r} is unknown" for name in given_names if name not in wanted_names]
        if problems:
            expected = ", ".join(map(repr, wanted_names))
            raise TypeError(f"expected the fields {expected}, but {' and '.join(problems)}.")
        return [given[str(name)] for name in wanted_names]
    if len(given) != len(wanted):
        raise TypeError(f"expected {wanted}, of length {len(wanted)}, but got {len(given)}.")
    for name, expected_name in zip(given_names, wanted_names, strict=True):
        if name not in (None, expected_name):
            raise TypeError(f"expected {wanted}, which has no field {name!r} in that position.")
    return list(given)
