"""The type system: tensors, structs, sequences, functions and placed values."""

from __future__ import annotations

import abc
import functools
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedlab.language import containers, dtypes, nesting, shapes, structure
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.structure import Struct
from fedlab.language.type_methods import TypeMethods

_Show = Callable[[Any], str]


class Type(TypeMethods, abc.ABC):
    """A type. Types are immutable.

    Two are equal when they print alike, unless they name different Python containers for a struct.
    """

    _depth = 0

    @abc.abstractmethod
    def is_assignable_from(self, source: Type) -> bool:
        """Whether a value of type `source` can stand where this type is expected."""

    def children(self) -> Iterator[Type]:
        """The types directly inside this one."""
        return (part for part in self._parts() if isinstance(part, Type))

    def _check_depth(self) -> None:
        self._depth = nesting.check_type_depth(
            1 + max((c._depth for c in self.children()), default=0)
        )

    @functools.cached_property
    def _kinds(self) -> frozenset[type]:
        """The classes of the types in it. Each executor of a stack asks, so this is kept."""
        return frozenset(type(self).__mro__).union(*(child._kinds for child in self.children()))

    @functools.cached_property
    def _placements(self) -> frozenset[Placement]:
        own = {self.placement} if isinstance(self, FederatedType) else set()
        return frozenset(own).union(*(child._placements for child in self.children()))

    @functools.cached_property
    def _has_fixed_shape(self) -> bool:
        return all(
            isinstance(leaf, TensorType) and shapes.is_shape_fully_defined(leaf.shape)
            for leaf in structure.flatten(self)
        )

    @functools.cached_property
    def _containers(self) -> tuple[type | None, ...]:
        return tuple(part.python_container for part in walk(self) if isinstance(part, StructType))

    @abc.abstractmethod
    def _format(self, show: _Show, spread: bool = False) -> str: ...

    @abc.abstractmethod
    def _parts(self) -> tuple[Any, ...]:
        """What makes this type the one that it is."""

    # Every traced operation asks for these, so they are worked out once.
    @functools.cached_property
    def _text(self) -> str:
        return self._format(str)

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Type):
            return NotImplemented
        named = {vars(side).get("python_container") for side in (self, other)} - {None}
        return self is other or (
            len(named) < 2 and self._text == other._text and self._parts() == other._parts()
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text)


class TensorType(Type):
    """A tensor. In `shape`, None is an unknown size; a shape of None is an unknown rank."""

    def __init__(self, dtype: Any, shape: Any = ()) -> None:
        self.dtype = dtypes.to_dtype(dtype)
        self.shape = shapes.to_shape(shape)
        self._known_shape = self.shape  # It says more only for a ragged tensor's values.

    def is_assignable_from(self, source: Type) -> bool:
        return self is source or (
            isinstance(source, TensorType)
            and self.dtype == source.dtype
            and shapes.shape_fits(source.shape, self.shape)
        )

    def _format(self, show: _Show, spread: bool = False) -> str:
        name = dtypes.name_of(self.dtype)
        if self.shape is None:
            return f"{name!r}(shape=None)"
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{name}[{sizes}]" if sizes else name

    def _parts(self) -> tuple[Any, ...]:
        return self.dtype, self.shape

    def __repr__(self) -> str:
        shape = "" if self.shape == () else f", {self.shape}"
        name = {"bool": "bool_", "str": "str_"}.get(self.dtype.name, self.dtype.name)
        return f"TensorType({'ml_dtypes' if name == 'bfloat16' else 'np'}.{name}{shape})"


class StructType(Type, Struct[Type]):
    """An ordered, partly named tuple of types. Elements are types or (name, type) pairs."""

    python_container: type | None = None

    def __init__(self, elements: Any) -> None:
        pairs = containers.elements_of(elements)
        if pairs is None:
            pairs = [(None, element) for element in elements]
        named = [spec if name is None and _is_pair(spec) else (name, spec) for name, spec in pairs]
        Struct.__init__(self, [(name, to_type(spec)) for name, spec in named])
        self._check_depth()

    def is_assignable_from(self, source: Type) -> bool:
        # An unnamed element can take a name, but a named one keeps its own.
        return self is source or (
            isinstance(source, StructType)
            and len(self) == len(source)
            and all(given in (None, own) for own, given in zip(self._names, source._names))  # noqa: B905
            and all(own.is_assignable_from(given) for own, given in zip(self, source))  # noqa: B905
        )

    def _format(self, show: _Show, spread: bool = False) -> str:
        fields = [f"{n}={show(t)}" if n else show(t) for n, t in structure.to_elements(self)]
        if spread and fields:
            return "<\n" + textwrap.indent(",\n".join(fields), "  ") + "\n>"
        return f"<{','.join(fields)}>"

    def children(self) -> Iterator[Type]:
        return iter(self._values)

    def _parts(self) -> tuple[Any, ...]:
        return self._names, self._values

    def __repr__(self) -> str:
        elements = [(name, item) if name else item for name, item in structure.to_elements(self)]
        return f"StructType({elements!r})"


def _is_pair(spec: Any) -> bool:
    return (
        isinstance(spec, tuple | list)
        and len(spec) == 2
        and (spec[0] is None or isinstance(spec[0], str))
    )


class StructWithPythonType(StructType):
    """A struct type that remembers the Python container in which its values are handed back."""

    def __init__(self, elements: Any, container_type: type) -> None:
        super().__init__(elements)
        self.python_container = container_type

    def __repr__(self) -> str:
        assert self.python_container
        return f"{super().__repr__()} as {self.python_container.__name__}"


class SequenceType(Type):
    """A sequence of tensors or structs of tensors; its values are `tf.data.Dataset`s."""

    def __init__(self, element: Any) -> None:
        self.element = to_type(element)
        self._check_depth()
        if contains(self.element, SequenceType, FunctionType, FederatedType):
            raise ValueError(f"A sequence holds tensors or structs of them, not {self.element}.")

    def is_assignable_from(self, source: Type) -> bool:
        return isinstance(source, SequenceType) and self.element.is_assignable_from(source.element)

    def _format(self, show: _Show, spread: bool = False) -> str:
        return f"{show(self.element)}*"

    def _parts(self) -> tuple[Any, ...]:
        return (self.element,)

    def __repr__(self) -> str:
        return f"SequenceType({self.element!r})"


class FunctionType(Type):
    """A function of one parameter, which may be a struct, or of none."""

    def __init__(self, parameter: Any, result: Any) -> None:
        self.parameter = None if parameter is None else to_type(parameter)
        self.result = to_type(result)
        self._check_depth()

    def is_assignable_from(self, source: Type) -> bool:
        if not isinstance(source, FunctionType):
            return False
        return source.accepts(self.parameter) and self.result.is_assignable_from(source.result)

    def accepts(self, argument: Type | None) -> bool:
        """Whether the function can be called on a value of this type; None is no argument."""
        if self.parameter is None or argument is None:
            return self.parameter is argument
        return self.parameter.is_assignable_from(argument)

    def _format(self, show: _Show, spread: bool = False) -> str:
        return f"({'' if self.parameter is None else show(self.parameter)} -> {show(self.result)})"

    def _parts(self) -> tuple[Any, ...]:
        return self.parameter, self.result

    def __repr__(self) -> str:
        return f"FunctionType({self.parameter!r}, {self.result!r})"


class FederatedType(Type):
    """A value at the server, or one at each client. `all_equal` says that they are all the same."""

    def __init__(self, member: Any, placement: Placement, all_equal: bool | None = None) -> None:
        if not isinstance(placement, Placement):
            raise TypeError(f"A placement is fl.CLIENTS or fl.SERVER, not {placement!r}.")
        self.member = to_type(member)
        if contains(self.member, FederatedType, FunctionType):
            raise ValueError(
                f"Only tensors, sequences and structs of them can be placed, not {self.member}."
            )
        if not isinstance(all_equal, bool | np.bool_ | None):
            raise TypeError(
                f"all_equal is True or False, not {all_equal!r}. A shape goes with its dtype, as "
                "in fl.type_at_clients((tf.float32, [3]))."
            )
        self.placement = placement
        self.all_equal = placement.default_all_equal if all_equal is None else bool(all_equal)
        self._check_depth()

    def is_assignable_from(self, source: Type) -> bool:
        return (
            isinstance(source, FederatedType)
            and self.placement is source.placement
            and (source.all_equal or not self.all_equal)
            and self.member.is_assignable_from(source.member)
        )

    def _format(self, show: _Show, spread: bool = False) -> str:
        member = show(self.member) if self.all_equal else f"{{{show(self.member)}}}"
        return f"{member}@{self.placement}"

    def _parts(self) -> tuple[Any, ...]:
        return self.member, self.placement, self.all_equal

    def __repr__(self) -> str:
        placement = f"PlacementLiteral({self.placement.uri!r})"
        return f"FederatedType({self.member!r}, {placement}, {self.all_equal})"


def type_at_clients(member: Any, all_equal: bool = False) -> FederatedType:
    """The type of a value of which each client holds its own: `{member}@CLIENTS`."""
    return FederatedType(member, CLIENTS, all_equal)


def type_at_server(member: Any) -> FederatedType:
    """The type of a value that the server holds: `member@SERVER`."""
    return FederatedType(member, SERVER)


def struct_type(elements: containers.Elements, container: type | None = None) -> StructType:
    return StructType(elements) if container is None else StructWithPythonType(elements, container)


def to_type(spec: Any) -> Type:
    """The type for a dtype, a (dtype, shape) pair, a TensorFlow spec, or a container of those."""
    if isinstance(spec, Type):
        return spec
    return _read_type(spec)


@nesting.limited(nesting.check_type_depth)
def _read_type(spec: Any) -> Type:
    if dtypes.is_dtype(spec):
        return TensorType(spec)
    if dtypes.is_tensorflow(spec, "TensorSpec"):
        return TensorType(spec.dtype, spec.shape)
    if dtypes.is_tensorflow(spec, "data.DatasetSpec"):
        return SequenceType(spec.element_spec)
    if dtypes.is_tensorflow(spec, "RaggedTensorSpec"):
        splits = (TensorType(spec.row_splits_dtype, [None]),) * spec.ragged_rank
        if not splits:  # tf.data describes a dense tensor so, if it is to be batched raggedly.
            return TensorType(spec.dtype, spec.shape)
        # TFF leaves their rank out of the type, but most ragged operations cannot do without it.
        flat_values = TensorType(spec.dtype, None)
        if spec.shape.rank is not None:
            flat_values._known_shape = shapes.to_shape([None, *spec.shape[spec.ragged_rank + 1 :]])
        fields = zip(containers.RAGGED_FIELDS, (flat_values, splits), strict=True)
        return StructWithPythonType(fields, spec.value_type)
    if dtypes.is_tensorflow(spec, "SparseTensorSpec"):
        rank = spec.shape.rank
        parts = (np.int64, [None, rank]), (spec.dtype, [None]), (np.int64, [rank])
        return StructWithPythonType(
            zip(containers.SPARSE_FIELDS, parts, strict=True), spec.value_type
        )
    if type(spec) is tuple and len(spec) == 2:
        if dtypes.is_dtype(spec[0]) and shapes.is_shape(spec[1]):
            return TensorType(*spec)
        if isinstance(spec[0], str):
            return StructType([spec])
    if containers.elements_of(spec) is None:
        raise TypeError(
            f"Cannot read {spec!r} as a type. Use a dtype such as tf.float32, a pair such as "
            "(tf.float32, [3]), a fedlab type, or a list, tuple or dict of those."
        )
    struct = StructType(spec)
    container = containers.container_of(spec)
    if container in (list, tuple) and structure.name_list(struct):
        return struct
    return struct_type(structure.to_elements(struct), container)


def walk(type_spec: Type) -> Iterator[Type]:
    """A type and every type inside it."""
    yield type_spec
    for child in type_spec.children():
        yield from walk(child)


def contains(type_spec: Type, *kinds: type[Type]) -> bool:
    return not type_spec._kinds.isdisjoint(kinds)


def placements_in(type_spec: Type) -> set[Placement]:
    return set(type_spec._placements)


def has_fixed_shape(type_spec: Type) -> bool:
    """Whether the type is made of tensors alone, and all their sizes are known."""
    return type_spec._has_fixed_shape


def map_leaves(function: Callable[[Any], Type], type_spec: Type) -> Type:
    """Replaces whatever is not a struct, and keeps the names and containers around it."""
    if not isinstance(type_spec, StructType):
        return function(type_spec)
    elements = structure.to_elements(type_spec)
    mapped = [(name, map_leaves(function, element)) for name, element in elements]
    return struct_type(mapped, type_spec.python_container)


def to_containers(value: Any, type_spec: Type, leaf: Callable[[Any, Any], Any]) -> Any:
    """Nested structs in the Python containers of their type, with `leaf(value, type)` inside."""
    if not isinstance(type_spec, StructType):
        return leaf(value, type_spec)
    items = [to_containers(*pair, leaf) for pair in zip(value, type_spec, strict=True)]
    return containers.build(type_spec.python_container, structure.names(type_spec), items)
