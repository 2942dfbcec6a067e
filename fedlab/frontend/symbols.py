"""`Value`: what the body of a federated computation works with, in place of numbers."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from fedlab.frontend import builder, field_order
from fedlab.graphs.data import conversion, values
from fedlab.graphs.operators import arithmetic
from fedlab.language import ir, operators, python_values, source, structure, types
from fedlab.language.placements import SERVER, Placement
from fedlab.language.programs.operator_types import RESULTS
from fedlab.language.type_system import containers, dtypes, nesting
from fedlab.language.types import FederatedType, FunctionType, StructType, TensorType, Type


class Value:
    """A symbolic value in the body of a federated computation. It has a type, but no data.

    You can pass it to an operator or a computation, return it, or add it to another with `+`.
    If it is a struct, `x.a`, `x["a"]` and `x[0]` select from it.

    Example:
        >>> import fedlab as fl
        >>> @fl.federated_computation(fl.type_at_clients({"loss": float, "count": int}))
        ... def examples(reports):
        ...     print(reports.count.type_signature)
        ...     return fl.federated_sum(reports.count)
        {int32}@CLIENTS
    """

    def __init__(self, node: ir.Node, owner: builder.Builder | None = None) -> None:
        self._node = node
        self._builder = owner or builder.require("A symbolic value")

    @property
    def type_signature(self) -> Type:
        """The type of the data that it stands for."""
        return self._node.type_signature

    def __repr__(self) -> str:
        return (
            f"<symbolic value of type {self.type_signature}. The body of a federated computation "
            "runs once, with no data, to record its steps. To see values, return them, or use "
            "tf.print in a tf_computation>"
        )

    def _struct_type(self) -> StructType | None:
        type_spec = self.type_signature
        member = type_spec.member if isinstance(type_spec, FederatedType) else type_spec
        return member if isinstance(member, StructType) else None

    def _require_struct(self, action: str) -> StructType:
        struct = self._struct_type()
        return self._refuse(action) if struct is None else struct

    def __len__(self) -> int:
        return len(self._require_struct("take the length of"))

    def __iter__(self) -> Iterator[Value]:
        return iter([self[index] for index in range(len(self._require_struct("loop over")))])

    def __getitem__(self, key: int | str | slice) -> Value:
        struct = self._require_struct("index")
        if isinstance(key, Value):
            self._refuse("index a struct with")
        if not isinstance(self.type_signature, FederatedType):
            return Value(_select(self._node, key), self._builder)
        selected = _select(ir.Reference("struct", struct), key, keep_names=True)
        field = (selected.name or selected.index) if isinstance(selected, ir.Selection) else "slice"
        name = f"select_{field}"
        function = ir.Lambda("struct", struct, selected, name=name, location=selected.location)
        return Value(map_over(function, to_node(self), keep_all_equal=True))

    def __getattr__(self, name: str) -> Value:
        if "_node" not in vars(self) or name.startswith("__"):
            raise AttributeError(name)
        struct = self._struct_type()
        if struct is None:
            raise AttributeError(self._explanation(f"get .{name} of"))
        structure.Struct.__getattr__(struct, name)  # Raises if there is no such field.
        return self[name]

    def __dir__(self) -> list[str]:
        struct = self._struct_type()
        return ["type_signature", *([] if struct is None else structure.name_list(struct))]

    def __call__(self, *args: object, **kwargs: object) -> Value:
        if not isinstance(self.type_signature, FunctionType):
            self._refuse("call")
        if len(args) == 1 and not kwargs:
            return call(to_node(self), args[0])
        elements = [*((None, arg) for arg in args), *kwargs.items()]
        return call(to_node(self), structure.Struct(elements) if elements else None)

    def _explanation(self, action: str) -> str:
        placed = types.placements_in(self.type_signature)
        remedy = "apply that with fl.federated_map" if placed else "call that"
        return (
            f"Cannot {action} a symbolic value (of type {self.type_signature}), because it has no "
            "data while the federated computation is being defined. Put this code in a "
            f"@fl.tf_computation, and {remedy}."
        )

    def _refuse(self, action: str) -> NoReturn:
        raise TypeError(self._explanation(action))

    def __bool__(self) -> bool:
        self._refuse("branch on")

    def _compare(self, other: object) -> Any:
        self._refuse("compare")

    def _calculate(self, *others: object) -> Any:
        self._refuse("do arithmetic on")

    def __add__(self, other: ValueLike | ArrayLike) -> Value:
        """Adds two values of one type, where they are."""
        left = to_node(self)
        placed = types.placements_in(left.type_signature)
        if placed and not _has_symbols(other):
            self._calculate()
        return Value(_add(left, to_node(other, left.type_signature)))

    def _to_number(self, *args: object, **kwargs: object) -> Any:
        self._refuse("make a number or a tensor of")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _calculate
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _calculate
    __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _calculate
    __float__ = __int__ = __array__ = __tf_tensor__ = _to_number
    __hash__ = object.__hash__


# What an operator takes as a value: a symbolic one, or a container of them, which may be nested.
ValueLike = Value | containers.Container


def _select(node: ir.Node, key: int | str | slice, keep_names: bool = False) -> ir.Node:
    struct = node.type_signature
    assert isinstance(struct, StructType)
    at = source.caller()
    if isinstance(key, slice):
        picked = [_select(node, index) for index in range(len(struct))[key]]
        if keep_names:
            return ir.Struct(zip(structure.names(struct)[key], picked, strict=True), location=at)
        return ir.Struct(picked, list, location=at)
    if isinstance(node, ir.Struct):  # Otherwise a field carried through a loop would nest for ever.
        return node.elements[key]
    if isinstance(key, str):
        return ir.Selection(node, key, location=at)
    return ir.Selection(node, index=key, location=at)


def _add(left: ir.Node, right: ir.Node) -> ir.Node:
    first, second = left.type_signature, right.type_signature
    at = source.caller()
    if (
        isinstance(first, StructType)
        and types.placements_in(first)
        and first.is_equivalent_to(second)
    ):
        sums = [_add(_select(left, index), _select(right, index)) for index in range(len(first))]
        pairs = zip(structure.names(first), sums, strict=True)
        return ir.Struct(pairs, first.python_container, location=at)
    member = first.member if isinstance(first, FederatedType) else first
    addable = types.has_fixed_shape(member) and all(
        dtypes.is_numeric(component.dtype) for component in structure.flatten(member)
    )
    if not addable or not (first.is_assignable_from(second) or second.is_assignable_from(first)):
        raise TypeError(
            f"`+` needs numbers of one type, shape and placement, got {first} and {second}. Put "
            "other arithmetic in a @fl.tf_computation, and apply that with fl.federated_map."
        )
    add = copy.copy(arithmetic.for_any_leaf().sum_of(member).merge)
    add.type_signature = FunctionType([member, member], member)  # With the user's containers.
    pair = ir.Struct([left, right], location=at)
    if not isinstance(first, FederatedType):
        return builder.require("+").bind(ir.Call(add, pair, location=at))
    return map_over(add, zip_placed(pair, first.placement))


@nesting.limited(nesting.check_type_depth)
def to_node(value: Any, hint: Type | None = None, subject: str = "A constant") -> ir.Node:
    """The IR for a `Value`, a computation, a constant, or a container of those.

    `hint` is the type that is wanted: it gives constants their dtype, and fields their order.
    """
    current = builder.require("A symbolic value")
    if isinstance(value, Value):
        if not current.is_inside(value._builder):
            raise TypeError("This symbolic value belongs to the body of another computation.")
        if current is not value._builder and not isinstance(value._node, ir.Reference):
            # A nested body captures only this element, since the rest of its struct may be placed.
            name = value._node.name if isinstance(value._node, ir.Selection) else None
            value._node = value._builder.bind(value._node, name)
        return value._node
    if hasattr(type(value), "_node_for"):
        return value._node_for(hint.parameter if isinstance(hint, FunctionType) else None)
    at = source.caller()
    elements = containers.elements_of(value)
    if elements is not None and (not isinstance(hint, TensorType) or _has_symbols(value)):
        hints: list[Type | None] = [None] * len(elements)
        container = containers.container_of(value)
        if isinstance(hint, StructType):
            with python_values.explained(subject):
                items = python_values.fields(value, hint)
            elements, hints = list(zip(structure.names(hint), items, strict=True)), list(hint)
            container = hint.python_container
        pairs = zip(elements, hints, strict=True)
        nodes = [(name, to_node(item, wanted, subject)) for (name, item), wanted in pairs]
        return ir.Struct(nodes, container, location=at)
    return _constant(value, hint, subject, at)


@nesting.limited(nesting.check_type_depth)
def _has_symbols(value: Any) -> bool:
    elements = containers.elements_of(value) or ()
    return isinstance(value, Value) or any(_has_symbols(item) for _, item in elements)


def _constant(value: Any, hint: Type | None, subject: str, at: source.SourceLine | None) -> ir.Node:
    if callable(value):
        name = getattr(value, "__name__", repr(value))
        raise TypeError(
            f"{name} is a plain Python function. Decorate it with @fl.tf_computation, or with "
            "@fl.python_computation."
        )
    wanted = hint if isinstance(hint, TensorType) else python_values.infer_type(value)
    if not isinstance(wanted, TensorType):
        raise TypeError(
            "A dataset cannot be a constant of a federated computation. Pass it as an argument, "
            "or make it in a tf_computation."
        )
    array = values.to_numpy(conversion.convert(value, wanted, subject))
    literal_type = TensorType(wanted.dtype, getattr(array, "shape", ()))
    return ir.Literal(array, literal_type, location=at)


def call(function: ir.Node, argument: Any) -> Value:
    """Records a call of a computation by another."""
    signature = function.type_signature
    assert isinstance(signature, FunctionType)
    name = getattr(function, "name", "The function")
    node = None
    if argument is not None:
        node = to_node(argument, signature.parameter, f"The argument of {name}")
        if signature.parameter is not None:
            node = field_order.reordered(
                node, signature.parameter, functools.partial(map_over, keep_all_equal=True)
            )
    given = None if node is None else node.type_signature
    if not signature.accepts(given):
        hint = ""
        if given is not None and types.placements_in(given) and not types.placements_in(signature):
            hint = f" To run it where the value is, write fl.federated_map({name}, ...)."
        raise TypeError(f"{name} takes {signature.parameter}, but got {given}.{hint}")
    return Value(builder.require(name).bind(ir.Call(function, node, location=source.caller())))


def apply(operator: operators.Operator, *operands: ir.Node, result: Type | None = None) -> ir.Node:
    """Records a use of an operator."""
    at = source.caller()
    argument = ir.Struct(operands, location=at) if len(operands) > 1 else operands[0]
    given = argument.type_signature
    signature = FunctionType(given, RESULTS[operator](given) if result is None else result)
    function = ir.Intrinsic(operator.uri, signature, location=at)
    return builder.require(operator.name).bind(ir.Call(function, argument, location=at))


def zip_placed(struct: ir.Node, placement: Placement) -> ir.Node:
    return apply(
        operators.ZIP_AT_SERVER if placement is SERVER else operators.ZIP_AT_CLIENTS, struct
    )


def map_over(function: ir.Node, placed: ir.Node, keep_all_equal: bool = False) -> ir.Node:
    operand = placed.type_signature
    assert isinstance(operand, FederatedType)
    if operand.placement is SERVER:
        return apply(operators.APPLY, function, placed)
    all_equal = keep_all_equal and operand.all_equal
    return apply(operators.MAP_ALL_EQUAL if all_equal else operators.MAP, function, placed)
