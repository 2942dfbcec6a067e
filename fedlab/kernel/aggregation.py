"""A sum, a mean or any other aggregation, and the running total that the server keeps of it."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Protocol

from fedlab.kernel import interrupts
from fedlab.kernel.base import ExecutorValue
from fedlab.kernel.observer import TotalObserver
from fedlab.kernel.placed_executor import PlacedExecutor
from fedlab.language import ir
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ComputationError
from fedlab.language.types import StructType, Type


@dataclasses.dataclass(frozen=True)
class Aggregation:
    """`accumulate` adds a client to a total, `merge` adds two totals, and `report` finishes."""

    kind: Literal["sum", "mean", "weighted mean", "extreme", "custom"]
    member: Type
    """The type of one client's value, without its weight."""
    zero: PythonValue
    zero_type: Type
    accumulate: ir.Node
    merge: ir.Node
    report: ir.Node | None = None


class OverflowCheck(Protocol):
    """Follows a sum of integers with `estimates` in floating point, which cannot wrap around."""

    estimates: list[Any]

    def add(self, value: Any, count: int, estimates: Sequence[Any] | None) -> None: ...

    def warnings(self, operator: str) -> list[str]: ...


class ComputationFactory(abc.ABC):
    """Builds the values and the arithmetic that operators need, in a form that the leaves run."""

    @abc.abstractmethod
    def convert(self, value: object, type_spec: Type) -> PythonValue:
        """A Python value as nested `Struct`s of tensors, with a list for the clients."""

    @abc.abstractmethod
    def sum_of(self, member: Type) -> Aggregation:
        """The sum of values of this type."""

    @abc.abstractmethod
    def mean_of(self, member: Type, weight: Type | None) -> Aggregation:
        """Its totals are <sum, weight>. With a weight, each client sends <weight, value>."""

    @abc.abstractmethod
    def extreme_of(self, member: Type, lowest: bool) -> Aggregation:
        """The elementwise minimum or maximum."""

    @abc.abstractmethod
    def identity(self, operand: Type) -> ir.Node:
        """A function that returns its argument."""

    def overflow_check(self, member: Type) -> OverflowCheck | None:
        """A check for a sum of this type, or None if it cannot overflow."""
        return None

    def estimated_sum_of(self, member: Type) -> Aggregation:
        """For a factory with an `overflow_check`: a sum whose totals are <sum, estimates>."""
        raise TypeError(f"{type(self).__name__} makes no estimates of a sum.")


@dataclasses.dataclass(frozen=True)
class Contribution:
    """What a child sends up to an aggregation: the value of `count` clients, or a subtotal."""

    value: PythonValue
    type: Type
    count: int = 1
    estimates: Sequence[Any] | None = None

    async def add_to(self, total: "Total") -> None:
        await total.add(self.value, self.type)


@dataclasses.dataclass
class Total:
    """`value` is the total so far, which `server` holds. `function` adds one more to it."""

    server: PlacedExecutor
    aggregation: Aggregation
    function: ir.Node
    value: ExecutorValue
    observer: TotalObserver | None
    overflow: OverflowCheck | None
    _embedded: ExecutorValue | None = None

    async def add(self, value: Any, type_spec: Type) -> None:
        interrupts.check()
        if self._embedded is None:
            self._embedded = await self.server.embed(self.function)
        await self.add_with(self._embedded, value, type_spec, 1)

    async def add_with(self, adder: ExecutorValue, value: Any, type_spec: Type, count: int) -> None:
        operand = await self.server.embed(value, type_spec)
        self.value = await self.server.call(adder, self.value, operand)
        if self.observer:
            await self.observer.added(self.value, value, count)


def check_weights(total: Any) -> None:
    if total == 0:
        raise ComputationError("the weights add up to 0, so the mean is undefined.")


def total_type(function: ir.Node) -> Type:
    """The type of the running total that an `accumulate` or a `merge` takes."""
    parameter = getattr(function.type_signature, "parameter", None)
    if not isinstance(parameter, StructType) or len(parameter) != 2:
        raise TypeError(f"An aggregation needs a function of two parameters, got {parameter}.")
    return parameter[0]
