"""The interface that every executor implements."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from fedlab.kernel import call_state
from fedlab.language import ir, python_values, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.programs.steps import Op
from fedlab.language.structure import Struct
from fedlab.language.type_system import containers
from fedlab.language.types import StructType, Type, TypeSpec

_OPERATIONS: tuple[Op, ...] = ("create_value", "create_call", "create_struct", "create_selection")
_serials = itertools.count(1)
_CACHED_TYPES = 1024
_struct_types: dict[tuple[Any, ...], StructType] = {}  # Each round builds the same structs.


def _observe_methods(cls: Any, ops: Iterable[Op]) -> None:
    """Wraps the interface's methods, so that an executor's author writes nothing for the observer.

    A proxy around an executor would miss its calls on itself, and the executors nested inside it.
    """
    for op in ops:
        method = getattr(cls, op)
        is_abstract = getattr(method, "__isabstractmethod__", False)
        if not is_abstract and getattr(method, "_wrapper", None) is not method:
            setattr(cls, op, _observed(op, method))
    cls._outermost = {op: getattr(cls, op) for op in ops}


def _observed(op: Op, method: Callable[..., Any]) -> Callable[..., Any]:
    is_compute = op == "compute"

    @functools.wraps(method)
    async def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        executor = self.made_by if is_compute else self
        # An override that calls `super()` is still one operation.
        if self._outermost[op] is not wrapper or executor is None:
            return await method(self, *args, **kwargs)
        state = call_state.current()
        operands = (self,) if is_compute else (*args, *kwargs.values()) if kwargs else args
        scope = state.observer.operation_began(op, executor, operands, state)
        if scope is None:
            result = await method(self, *args, **kwargs)
        else:
            token = call_state.enter(state, state.site, scope)
            try:
                result = await method(self, *args, **kwargs)
            except BaseException as error:
                state.observer.operation_failed(scope, error)
                raise
            finally:
                call_state.leave(token)
            state.observer.operation_ended(scope, operands, result)
        if not is_compute and getattr(result, "made_by", executor) is None:
            result.made_by = executor
        return result

    wrapper._wrapper = wrapper  # type: ignore[attr-defined]
    return wrapper


class ExecutorValue(abc.ABC):
    """A handle on a value that an executor holds. `await value.compute()` gives the value."""

    made_by: Executor | None = None
    """The executor that first returned it."""
    observer_note: PythonValue = None
    """What the observer knows of it."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _observe_methods(cls, ["compute"])

    @property
    @abc.abstractmethod
    def type_signature(self) -> Type:
        """The type of the value."""

    @abc.abstractmethod
    async def compute(self) -> PythonValue:
        """Returns the value: tensors and datasets, in `Struct`s; a list for the clients."""


Elements = Struct[ExecutorValue] | Sequence[ExecutorValue] | Mapping[str, ExecutorValue]


class Executor(abc.ABC):
    """Holds values and calls functions on them. Subclass it to write your own executor.

    Every subclass is traced, with no code for that. A subclass of fedlab's executors that overrides
    one of the four operations gets one operation for each client, and never a batch.

    Example:
        >>> import asyncio, fedlab as fl, tensorflow as tf
        >>> async def double(executor, number):
        ...     function = await executor.create_value(fl.tf_computation(lambda x: 2 * x, tf.int32))
        ...     result = await executor.create_call(function, await executor.create_value(number))
        ...     return await result.compute()
        >>> int(asyncio.run(double(fl.framework.EagerTFExecutor(), 21)))
        42
    """

    trace_id: str
    client_mapper: type | None = None
    """The kind of `Child` that runs this executor's clients, if not one by one."""
    only_calls_wait = False
    """Whether an operation is quick and awaits nothing, unless it loads or calls a function."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _observe_methods(cls, _OPERATIONS)
        # What a class says of its operations does not hold for an override.
        for name in ("client_mapper", "only_calls_wait"):
            declaring = next(owner for owner in cls.__mro__ if name in vars(owner))
            if any(getattr(cls, op) is not getattr(declaring, op) for op in _OPERATIONS):
                setattr(cls, name, getattr(Executor, name))

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        executor = super().__new__(cls)  # Here, since a subclass may not call `super().__init__`.
        executor.trace_id = f"e{next(_serials)}"
        return executor

    @abc.abstractmethod
    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> ExecutorValue:
        """Puts a value or a computation into this executor.

        Args:
            value: A tensor, a dataset, a container of those, or a computation.
            type_spec: Its type. By default the type is inferred.

        Returns:
            This executor's handle on the value.
        """

    @abc.abstractmethod
    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> ExecutorValue:
        """Calls a function that this executor holds.

        Args:
            fn: A value of this executor that is a function.
            arg: A value of this executor, or None if the function takes nothing.

        Returns:
            A handle on the result.
        """

    @abc.abstractmethod
    async def create_struct(self, elements: Elements) -> ExecutorValue:
        """Joins values of this executor into a struct.

        Args:
            elements: The values, in a `Struct`, a list, a tuple or a dict.

        Returns:
            A handle on the struct.
        """

    @abc.abstractmethod
    async def create_selection(self, source: ExecutorValue, index: int) -> ExecutorValue:
        """Picks one element of a struct.

        Args:
            source: A value of this executor that is a struct.
            index: The element's position.

        Returns:
            A handle on the element.
        """

    def children(self) -> Sequence[Executor]:
        """Returns the executors that it hands work to: by default, those among its attributes."""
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


class HeldValue(ExecutorValue):
    """An executor's value that is a type and whatever the executor keeps for it."""

    type_signature: Type = None  # type: ignore[assignment]  # A property would be slower.

    def __init__(self, held: object, type_spec: TypeSpec) -> None:
        self.internal_representation: Any = held
        self.type_signature = type_spec if isinstance(type_spec, Type) else types.to_type(type_spec)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of type {self.type_signature}>"


V = TypeVar("V", bound=ExecutorValue)


def typed(value: Any, type_spec: Any) -> tuple[Any, Type]:
    """The arguments of `create_value`, with a computation as its IR and the type filled in."""
    if isinstance(value, ir.Node) and value.type_signature is type_spec:
        return value, type_spec
    is_read = type_spec is None or isinstance(type_spec, Type)
    declared = type_spec if is_read else types.to_type(type_spec)
    node = python_values.as_node(value, declared)
    value = value if node is None else node
    return value, python_values.infer_type(value) if declared is None else declared


def checked_target(target: Any) -> Executor:
    if not isinstance(target, Executor):
        raise TypeError(f"The target must be an executor, got {target!r}.")
    return target


def own(value: Any, value_class: type[V], maker: Executor | None = None) -> V:
    """`maker` is given where the values of two executors of one class do not mix."""
    if not isinstance(value, value_class) or maker not in (None, value.made_by):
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
    key = structure.names(struct), *map(id, element_types)  # The cached type keeps them alive.
    if (found := _struct_types.get(key)) is None:
        if len(_struct_types) >= _CACHED_TYPES:
            _struct_types.clear()
        found = _struct_types[key] = StructType(structure.with_values(struct, element_types))
    return struct, found


def selected(source: ExecutorValue, index: int) -> tuple[int, Type]:
    """The position and the type of the element that `create_selection` is asked for."""
    struct = source.type_signature
    if not isinstance(struct, StructType):
        raise TypeError(f"Only a struct has elements to select, got {struct}.")
    position = structure.index_of(struct, index)
    return position, struct[position]


def result_type(fn: ExecutorValue, arg: ExecutorValue | None) -> Type:
    """The type that `create_call` will return, if the call is well typed."""
    return ir.result_of_call(fn.type_signature, None if arg is None else arg.type_signature)


async def create_fields(executor: Executor, value: Any, struct: StructType) -> Struct[Any]:
    """One value of the executor for each field of a Python container."""
    with python_values.explained("The value"):
        fields = zip(python_values.fields(value, struct), struct, strict=True)
    return structure.with_values(struct, [await executor.create_value(*field) for field in fields])


async def compute_all(elements: Struct[Any]) -> Struct[Any]:
    return structure.with_values(elements, [await element.compute() for element in elements])
