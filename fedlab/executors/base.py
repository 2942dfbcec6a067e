"""The interface that every executor implements."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Sequence
from typing import Any, Self, TypeVar

from fedlab.frontend import conversion
from fedlab.graphs import specs
from fedlab.language import containers, ir, structure, types
from fedlab.language.structure import Struct
from fedlab.language.types import StructType, Type
from fedlab.records.model import OPS
from fedlab.records.series import Absent
from fedlab.records.values import count_leaves
from fedlab.tracing import looking, wrapping
from fedlab.tracing.looking import Look
from fedlab.wire import programs  # noqa: F401 (so that `create_value` can take its messages)

_serials = itertools.count(1)


class ExecutorValue(wrapping.Marked, abc.ABC):
    """A handle on a value that an executor holds."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        wrapping.trace_methods(cls, ["compute"])

    @property
    @abc.abstractmethod
    def type_signature(self) -> Type: ...

    @abc.abstractmethod
    async def compute(self) -> Any:
        """The value itself: tensors and datasets, in `Struct`s; a list for the clients."""

    async def _peek(self, look: Look) -> list[Any]:
        """What it holds, for the trace. A value that wraps others is read through them."""
        wanted = self.type_signature
        for held in vars(self).values():
            if isinstance(held, ExecutorValue) and wanted.is_assignable_from(held.type_signature):
                return await looking.peek(held, look)
            if type(held) is Struct and all(isinstance(item, ExecutorValue) for item in held):
                return [entry for item in held for entry in await looking.peek(item, look)]
        reason = f"a {type(self).__name__} does not show what it holds."
        return [Absent("withheld", reason)] * count_leaves(wanted)


class Executor(abc.ABC):
    """Holds values and calls functions on them. Every subclass is traced, with no code for it."""

    _trace_id: str

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        wrapping.trace_methods(cls, [op for op in OPS if op != "compute"])

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        executor = super().__new__(cls)  # Here, since a subclass may not call `super().__init__`.
        executor._trace_id = f"e{next(_serials)}"
        return executor

    @abc.abstractmethod
    async def create_value(self, value: Any, type_spec: Any = None) -> ExecutorValue:
        """Takes in a value or a computation. Without `type_spec`, the type is inferred."""

    @abc.abstractmethod
    async def create_call(self, fn: Any, arg: Any = None) -> ExecutorValue:
        """Calls one of this executor's values on another."""

    @abc.abstractmethod
    async def create_struct(self, elements: Any) -> ExecutorValue:
        """Makes a struct of this executor's values, given in a `Struct`, list, tuple or dict."""

    @abc.abstractmethod
    async def create_selection(self, source: Any, index: int) -> ExecutorValue:
        """Picks an element of a struct."""

    def children(self) -> Sequence[Executor]:
        """The executors that this one hands work to: by default, those among its attributes."""
        found = []
        for value in vars(self).values():
            items = value if isinstance(value, list | tuple) else [value]
            found += [item for item in items if isinstance(item, Executor)]
        return found

    def close(self) -> None:
        """Releases what this executor and its children hold."""
        for child in self.children():
            child.close()

    def describe(self) -> str:
        """A few words for its box in the tree."""
        return ""

    @property
    def num_clients(self) -> int | None:
        """How many clients it federates over, or None if it is a leaf."""
        children = self.children()
        return children[0].num_clients if len(children) == 1 else None

    @property
    def _batches(self) -> bool:
        """Whether it takes a cohort's values, and at a batched site calls once for each client."""
        return False


class HeldValue(ExecutorValue):
    """An executor's value that is a type and whatever the executor keeps for it."""

    def __init__(self, held: Any, type_spec: Any) -> None:
        self.internal_representation = held
        self._type = types.to_type(type_spec)

    @property
    def type_signature(self) -> Type:
        return self._type

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of type {self._type}>"


V = TypeVar("V", bound=ExecutorValue)


def typed(value: Any, type_spec: Any) -> tuple[Any, Type]:
    """The arguments of `create_value`, with a computation as its IR and the type filled in."""
    declared = None if type_spec is None else types.to_type(type_spec)
    node = conversion.as_node(value, declared)
    value = value if node is None else node
    return value, specs.infer_type(value) if declared is None else declared


def checked_target(target: Any) -> Executor:
    if not isinstance(target, Executor):
        raise TypeError(f"Expected an executor as the target, not {target!r}.")
    return target


def own(value: Any, value_class: type[V], maker: Executor | None = None) -> V:
    """`maker` is given where the values of two executors of one class do not mix."""
    if not isinstance(value, value_class) or maker not in (None, value._maker):
        raise TypeError(
            f"Expected a {value_class.__name__} that this executor made, but got {value!r}. "
            "Pass the value to create_value first."
        )
    return value


def own_elements(
    elements: Any, value_class: type[V], maker: Executor | None = None
) -> tuple[Struct[V], StructType]:
    """The argument of `create_struct` as a `Struct`, and its type."""
    struct = elements if isinstance(elements, Struct) else containers.from_container(elements)
    element_types = [own(element, value_class, maker).type_signature for element in struct]
    return struct, StructType(structure.with_values(struct, element_types))


def selected(source: ExecutorValue, index: int) -> tuple[int, Type]:
    """The position and the type of the element that `create_selection` is asked for."""
    struct = source.type_signature
    if not isinstance(struct, StructType):
        raise TypeError(f"Only a struct has elements to select, not {struct}.")
    position = structure.index_of(struct, index)
    return position, struct[position]


def result_type(fn: ExecutorValue, arg: ExecutorValue | None) -> Type:
    """The type that `create_call` will return, if the call is well typed."""
    return ir.result_of_call(fn.type_signature, None if arg is None else arg.type_signature)


async def compute_all(elements: Struct[Any]) -> Struct[Any]:
    return structure.with_values(elements, [await element.compute() for element in elements])
