"""The base of executors that hand every operation to one target."""

from collections.abc import Awaitable, Coroutine
from typing import Any

from fedlab.kernel import base
from fedlab.kernel.base import Elements, Executor, ExecutorValue, HeldValue
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.types import TypeSpec
from fedlab.tracing import snapshot
from fedlab.tracing.snapshot import Quota


class ForwardedValue(HeldValue):
    """A value of the target."""

    _given: Any = None
    """What a trace records in its place, if not what it holds."""

    def __init__(self, target_value: ExecutorValue, executor: "ForwardingExecutor") -> None:
        super().__init__(target_value, target_value.type_signature)
        self._executor = executor

    async def compute(self) -> PythonValue:
        return await self._executor._compute(self)


@snapshot.contents.register
async def _contents(value: ForwardedValue, quota: Quota) -> list[Any]:
    if value._given is not None:
        return snapshot.entries_of(value._given, value.type_signature)
    return await snapshot.read(value.internal_representation, quota)


class ForwardingExecutor(Executor):
    """Subclasses override the operations that they have something to add to."""

    def __init__(self, target: Executor) -> None:
        self._target = base.checked_target(target)

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> ForwardedValue:
        creation = self._target.create_value(value, type_spec)
        return ForwardedValue(await self._run(creation, value), self)

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> ForwardedValue:
        argument = None if arg is None else _unwrap(arg)
        call = self._target.create_call(_unwrap(fn), argument)
        return ForwardedValue(await self._run(call, _unwrap(fn), is_call=True), self)

    async def create_struct(self, elements: Elements) -> ForwardedValue:
        struct, _ = base.own_elements(elements, ForwardedValue)
        unwrapped = structure.with_values(struct, map(_unwrap, struct))
        return ForwardedValue(await self._run(self._target.create_struct(unwrapped)), self)

    async def create_selection(self, source: ExecutorValue, index: int) -> ForwardedValue:
        selection = self._target.create_selection(_unwrap(source), index)
        return ForwardedValue(await self._run(selection), self)

    async def _compute(self, value: ForwardedValue) -> Any:
        return await self._run(value.internal_representation.compute())

    def _run(
        self, operation: Coroutine[Any, Any, Any], subject: Any = None, is_call: bool = False
    ) -> Awaitable[Any]:
        """`subject` is the value that is being created, or the function that is being called."""
        return operation


def _unwrap(value: Any) -> ExecutorValue:
    return base.own(value, ForwardedValue).internal_representation
