"""The executor that runs sequence operators over a leaf that knows nothing of sequences."""

import dataclasses
from collections.abc import AsyncIterator
from typing import Any

from fedlab.graphs.data import conversion, datasets
from fedlab.graphs.operators import arithmetic, fusion, overflow
from fedlab.kernel import base
from fedlab.kernel.base import Elements, Executor, ExecutorValue, HeldValue
from fedlab.language import ir, operators, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.structure import Struct
from fedlab.language.types import FunctionType, SequenceType, Type, TypeSpec
from fedlab.records.captured.series import Absent
from fedlab.tracing import print_capture, snapshot
from fedlab.tracing.snapshot import Quota


@dataclasses.dataclass(frozen=True)
class _Lazy:
    """A dataset, and the target's functions that are still to be applied to each element."""

    dataset: Any
    element: Type
    functions: tuple[ExecutorValue, ...] = ()


class SequenceValue(HeldValue):
    """A value of the target, a lazy sequence, a sequence operator, or a `Struct` of these."""

    def __init__(self, held: Any, type_spec: Type, executor: "SequenceExecutor") -> None:
        super().__init__(held, type_spec)
        self._executor = executor

    async def compute(self) -> PythonValue:
        held = self.internal_representation
        if isinstance(held, _Lazy):
            return await self._executor._dataset(self)
        if isinstance(held, Struct):
            return await base.compute_all(held)
        return held if isinstance(held, ir.Intrinsic) else await held.compute()


@snapshot.contents.register
async def _contents(value: SequenceValue, quota: Quota) -> list[Any]:
    held = value.internal_representation
    if isinstance(held, _Lazy):
        return [Absent("dataset", "not made yet") if held.functions else held.dataset]
    return [held] if isinstance(held, ir.Intrinsic) else await snapshot.of_wrapped(value, quota)


class SequenceExecutor(Executor):
    """Runs `sequence_map`, `sequence_reduce` and `sequence_sum` one element at a time.

    A map runs only when its elements are needed.

    Args:
        target_executor: The executor that calls the function on each element.
    """

    def __init__(self, target_executor: Executor) -> None:
        self._target = base.checked_target(target_executor)

    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> SequenceValue:
        value, type_spec = base.typed(value, type_spec)
        held = conversion.convert(value, type_spec)
        if isinstance(held, Struct) and types.contains(type_spec, SequenceType, FunctionType):
            fields = zip(held, type_spec.children(), strict=True)
            held = structure.with_values(
                held, [await self.create_value(*field) for field in fields]
            )
        elif isinstance(type_spec, SequenceType) and not isinstance(held, ir.Data):
            held = _Lazy(held, type_spec.element)
        elif not (isinstance(held, ir.Intrinsic) and held.operator.kind == "local"):
            runnable = fusion.as_local(held) if isinstance(held, ir.Lambda) else held
            held = await self._target.create_value(runnable, type_spec)
        return SequenceValue(held, type_spec, self)

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> SequenceValue:
        function = base.own(fn, SequenceValue).internal_representation
        arg = None if arg is None else base.own(arg, SequenceValue)
        result_type = base.result_type(fn, arg)
        result: Any
        if arg is None or not isinstance(function, ir.Intrinsic):
            argument = None if arg is None else await self._in_target(arg)
            result = await self._target.create_call(function, argument)
        elif await self._is_for_the_target(function, arg):
            operator = await self._target.create_value(function)
            result = await self._target.create_call(operator, await self._in_target(arg))
        elif function.operator is operators.SEQUENCE_MAP:
            mapper, sequence = arg.internal_representation
            lazy = await self._lazy(sequence)
            result = dataclasses.replace(
                lazy, functions=(*lazy.functions, await self._in_target(mapper))
            )
        elif function.operator is operators.SEQUENCE_REDUCE:
            sequence, zero, op = arg.internal_representation
            result = await self._fold(
                sequence, await self._in_target(zero), await self._in_target(op)
            )
        else:
            adding = arithmetic.for_any_leaf().sum_of(result_type)
            start = await self._target.create_value(adding.zero, result_type)
            tally = overflow.Tally.of(result_type)
            add = await self._target.create_value(adding.merge)
            result = await self._fold(arg, start, add, tally)
            print_capture.warn(tally.warnings("sequence_sum") if tally else ())
        return SequenceValue(result, result_type, self)

    async def create_struct(self, elements: Elements) -> SequenceValue:
        return SequenceValue(*base.own_elements(elements, SequenceValue), self)

    async def create_selection(self, source: ExecutorValue, index: int) -> SequenceValue:
        source = base.own(source, SequenceValue)
        position, element_type = base.selected(source, index)
        held = source.internal_representation
        if isinstance(held, Struct):
            return held[position]
        return SequenceValue(
            await self._target.create_selection(held, position), element_type, self
        )

    async def _is_for_the_target(self, function: ir.Intrinsic, arg: SequenceValue) -> bool:
        """A map over an endless sequence can only be a graph, which some leaves can make."""
        is_map = function.operator is operators.SEQUENCE_MAP
        if not (is_map and getattr(self._target, "_maps_endless", False)):
            return False
        return datasets.is_endless((await self._lazy(arg.internal_representation[1])).dataset)

    async def _in_target(self, value: SequenceValue) -> ExecutorValue:
        held = value.internal_representation
        if isinstance(held, Struct):
            elements = [await self._in_target(element) for element in held]
            return await self._target.create_struct(structure.with_values(held, elements))
        if isinstance(held, _Lazy):
            return await self._target.create_value(await self._dataset(value), value.type_signature)
        return held

    async def _lazy(self, sequence: Any) -> _Lazy:
        held = sequence.internal_representation
        if isinstance(held, _Lazy):
            return held
        return _Lazy(await held.compute(), sequence.type_signature.element)

    async def _elements(self, lazy: _Lazy) -> AsyncIterator[ExecutorValue]:
        if datasets.is_endless(lazy.dataset):
            raise ValueError(
                "This sequence never ends, and a SequenceExecutor would have to go through all of "
                "it. Shorten it with take() before the sequence operator."
            )
        for item in datasets.iterate(lazy.dataset, lazy.element):
            element = await self._target.create_value(item, lazy.element)
            for function in lazy.functions:
                element = await self._target.create_call(function, element)
            yield element

    async def _fold(
        self,
        sequence: Any,
        total: ExecutorValue,
        op: ExecutorValue,
        tally: overflow.Tally | None = None,
    ) -> ExecutorValue:
        async for element in self._elements(await self._lazy(sequence)):
            if tally:
                tally.add(conversion.convert(await element.compute(), element.type_signature))
            pair = await self._target.create_struct(structure.unnamed(total, element))
            total = await self._target.create_call(op, pair)
        return total

    async def _dataset(self, sequence: Any) -> Any:
        lazy = sequence.internal_representation
        if not lazy.functions:
            return lazy.dataset
        elements = [await element.compute() async for element in self._elements(lazy)]
        return datasets.from_elements(elements, sequence.type_signature.element)
