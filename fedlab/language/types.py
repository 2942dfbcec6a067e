"""The type system: tensors, structs, sequences, functions and placed values."""

from __future__ import annotations

import abc
import functools
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from fedlab.language import structure
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.structure import Struct
from fedlab.language.type_system import containers, dtypes, nesting, shapes
from fedlab.language.type_system.type_methods import TypeMethods

_Show = Callable[[Any], str]


class _Abstract(abc.ABCMeta):
    __instancecheck__ = type.__instancecheck__  # ABCMeta's is slow, and each operation asks often.


class Type(TypeMethods, metaclass=_Abstract):
    """The base class of all types. A type cannot be changed after it is made.

    Two types are equal if they print the same, unless they name different Python containers for a
    struct. Wherever a signature says `TypeSpec`, you may pass anything that `to_type` reads.

    Example:
        >>> import fedlab as fl
        >>> readings = fl.type_at_clients(float)
        >>> readings.is_federated(), readings.member.is_tensor()
        (True, True)
    """

    _depth = 0

    @abc.abstractmethod
    def is_assignable_from(self, source: Type) -> bool:
        """Tests whether a value of another type can be used where this type is expected.

        Args:
            source: The type of the value.

        Returns:
            True if the value fits.

        Example:
            >>> import fedlab as fl
            >>> any_length, three = fl.TensorType(float, [None]), fl.TensorType(float, [3])
            >>> any_length.is_assignable_from(three), three.is_assignable_from(any_length)
            (True, False)
        """

    def children(self) -> Iterator[Type]:
        """Returns the types that are directly inside this one."""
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
            isinstance(component, TensorType) and shapes.is_shape_fully_defined(component.shape)
            for component in structure.flatten(self)
        )

    @functools.cached_property
    def python_containers(self) -> tuple[type | None, ...]:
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


class TensorFlowSpec(Protocol):
    """A `tf.TypeSpec`, such as a `tf.TensorSpec` or a dataset's spec."""

    @property
    def value_type(self) -> type: ...


# What `to_type` reads.
TypeSpec = Type | dtypes.DTypeSpec | TensorFlowSpec | containers.Container


class TensorType(Type):
    """The type of a tensor: a dtype and a shape.

    Args:
        dtype: A TensorFlow, NumPy or Python dtype, or its name. `int` and `float` have 32 bits.
        shape: A list of sizes, with None for an unknown size. None alone is an unknown rank.

    Attributes:
        dtype: The NumPy dtype.
        shape: A tuple of sizes, or None.

    Example:
        >>> import fedlab as fl
        >>> print(fl.TensorType(float, [None, 3]))
        float32[?,3]
    """

    def __init__(self, dtype: dtypes.DTypeSpec | str, shape: shapes.ShapeSpec = ()) -> None:
        self.dtype = dtypes.to_dtype(dtype)
        self.shape = shapes.to_shape(shape)
        self.known_shape = self.shape  # It says more only for a ragged tensor's values.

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
    """The type of a struct: a tuple whose elements may have names.

    Args:
        elements: A dict or another container of types, or a list of types and (name, type) pairs.

    Example:
        >>> import fedlab as fl
        >>> point = fl.StructType([("x", float), ("y", float), int])
        >>> print(point, point.x, point[2])
        <x=float32,y=float32,int32> float32 int32
    """

    python_container: type | None = None
    _last_assigned: object = ()  # Each executor asks the same, for each client, in each round.

    def __init__(self, elements: Iterable[object] | TypeSpec) -> None:
        pairs = containers.elements_of(elements)
        if pairs is None:
            pairs = [(None, element) for element in elements]  # type: ignore[union-attr]
        named = [spec if name is None and _is_pair(spec) else (name, spec) for name, spec in pairs]
        Struct.__init__(self, [(name, to_type(spec)) for name, spec in named])
        self._check_depth()

    def is_assignable_from(self, source: Type) -> bool:
        if self is source or source is self._last_assigned:
            return True
        # An unnamed element can take a name, but a named one keeps its own.
        fits = (
            isinstance(source, StructType)
            and len(self) == len(source)
            and all(given in (None, own) for own, given in zip(self._names, source._names))  # noqa: B905
            and all(own.is_assignable_from(given) for own, given in zip(self, source))  # noqa: B905
        )
        if fits:
            self._last_assigned = source
        return fits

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
    """A struct type whose values are returned in a given Python container.

    Args:
        elements: As for `StructType`.
        container_type: The class of the container, such as `dict`, `list` or a dataclass.

    Example:
        >>> import fedlab as fl
        >>> fl.StructWithPythonType([("count", int)], dict).python_container
        <class 'dict'>
    """

    def __init__(self, elements: Iterable[object] | TypeSpec, container_type: type) -> None:
        super().__init__(elements)
        self.python_container = container_type

    def __repr__(self) -> str:
        assert self.python_container
        return f"{super().__repr__()} as {self.python_container.__name__}"


class SequenceType(Type):
    """The type of a sequence. Its values are `tf.data.Dataset` objects.

    Args:
        element: The type of each element: a tensor, or a struct of tensors.

    Example:
        >>> import fedlab as fl
        >>> print(fl.SequenceType({"x": (float, [2]), "y": int}))
        <x=float32[2],y=int32>*
    """

    def __init__(self, element: TypeSpec) -> None:
        self.element = to_type(element)
        self._check_depth()
        if contains(self.element, SequenceType, FunctionType, FederatedType):
            raise ValueError(
                f"`element` must be a tensor or a struct of tensors, got {self.element}."
            )

    def is_assignable_from(self, source: Type) -> bool:
        return isinstance(source, SequenceType) and self.element.is_assignable_from(source.element)

    def _format(self, show: _Show, spread: bool = False) -> str:
        return f"{show(self.element)}*"

    def _parts(self) -> tuple[Any, ...]:
        return (self.element,)

    def __repr__(self) -> str:
        return f"SequenceType({self.element!r})"


class FunctionType(Type):
    """The type of a computation.

    Args:
        parameter: The type that it takes: a struct for several parameters, and None for none.
        result: The type that it returns.

    Example:
        >>> import fedlab as fl
        >>> print(fl.FunctionType([int, int], float))
        (<int32,int32> -> float32)
    """

    def __init__(self, parameter: TypeSpec | None, result: TypeSpec) -> None:
        self.parameter = None if parameter is None else to_type(parameter)
        self.result = to_type(result)
        self._check_depth()

    def is_assignable_from(self, source: Type) -> bool:
        if self is source or not isinstance(source, FunctionType):
            return self is source
        return source.accepts(self.parameter) and self.result.is_assignable_from(source.result)

    def accepts(self, argument: Type | None) -> bool:
        """Returns whether the function can take an `argument` of this type. None is no argument."""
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
    """The type of a value that is at the server, or of one value on each client.

    Args:
        member: The type of the value in each place.
        placement: `fl.SERVER` or `fl.CLIENTS`.
        all_equal: Whether the value is the same in each place. By default it is True at the
            server and False at the clients.

    Example:
        >>> import fedlab as fl
        >>> print(fl.FederatedType(float, fl.CLIENTS))
        {float32}@CLIENTS
    """

    def __init__(
        self, member: TypeSpec, placement: Placement, all_equal: bool | None = None
    ) -> None:
        if not isinstance(placement, Placement):
            raise TypeError(f"`placement` must be fl.CLIENTS or fl.SERVER, got {placement!r}.")
        self.member = to_type(member)
        if contains(self.member, FederatedType, FunctionType):
            raise ValueError(
                f"Only tensors, sequences and structs of them can be placed, got {self.member}."
            )
        if not isinstance(all_equal, bool | np.bool_ | None):
            raise TypeError(
                f"`all_equal` must be True or False, got {all_equal!r}. To give a shape, pair it "
                "with the dtype, as in fl.type_at_clients((tf.float32, [3]))."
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


def type_at_clients(member: TypeSpec, all_equal: bool = False) -> FederatedType:
    """Makes the type of a value that each client holds.

    Args:
        member: The type of one client's value.
        all_equal: Whether all clients hold the same value, as they do after a broadcast.

    Returns:
        The type `{member}@CLIENTS`, or `member@CLIENTS` with `all_equal`.

    Example:
        >>> import fedlab as fl
        >>> print(fl.type_at_clients((float, [3])))
        {float32[3]}@CLIENTS
    """
    return FederatedType(member, CLIENTS, all_equal)


def type_at_server(member: TypeSpec) -> FederatedType:
    """Makes the type of a value that the server holds.

    Args:
        member: The type of the value.

    Returns:
        The type `member@SERVER`.

    Example:
        >>> import fedlab as fl
        >>> print(fl.type_at_server(int))
        int32@SERVER
    """
    return FederatedType(member, SERVER)


def struct_type(elements: containers.Elements, container: type | None = None) -> StructType:
    return StructType(elements) if container is None else StructWithPythonType(elements, container)


def to_type(spec: TypeSpec) -> Type:
    """Converts a description of a type to a `Type`.

    Args:
        spec: A dtype, a (dtype, shape) pair, a TensorFlow spec or a `Type`. Or a list, tuple,
            dict, named tuple, dataclass or attrs object of those, which gives a struct.

    Returns:
        The type.

    Example:
        >>> import fedlab as fl
        >>> print(fl.to_type({"weights": (float, [2, None]), "count": int}))
        <weights=float32[2,?],count=int32>
    """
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
            flat_values.known_shape = shapes.to_shape([None, *spec.shape[spec.ragged_rank + 1 :]])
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


def placements_in(type_spec: Type) -> frozenset[Placement]:
    return type_spec._placements


def has_fixed_shape(type_spec: Type) -> bool:
    """Whether the type is made of tensors alone, and all their sizes are known."""
    return type_spec._has_fixed_shape


def map_components(function: Callable[[Any], Type], type_spec: Type) -> Type:
    """Replaces whatever is not a struct, and keeps the names and containers around it."""
    if not isinstance(type_spec, StructType):
        return function(type_spec)
    elements = structure.to_elements(type_spec)
    mapped = [(name, map_components(function, element)) for name, element in elements]
    return struct_type(mapped, type_spec.python_container)


def to_containers(value: Any, type_spec: Type, component: Callable[[Any, Any], Any]) -> Any:
    """Nested structs in the containers of their type, with `component(value, type)` inside."""
    if not isinstance(type_spec, StructType):
        return component(value, type_spec)
    items = [to_containers(*pair, component) for pair in zip(value, type_spec, strict=True)]
    return containers.build(type_spec.python_container, structure.names(type_spec), items)
