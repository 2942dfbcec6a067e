"""An executor that keeps a plain list of what it was asked."""

import itertools
from typing import Any

from fedlab.executors.forwarding import ForwardedValue, ForwardingExecutor
from fedlab.kernel import base
from fedlab.kernel.base import Elements, Executor, ExecutorValue
from fedlab.language import structure
from fedlab.language.types import TypeSpec

MAX_ENTRIES = 100_000


def _indices(*values: Any) -> list[int]:
    return [value.index for value in values if value is not None]


class TracingExecutor(ForwardingExecutor):
    """Lists in `trace` each operation on `target` that succeeds. It needs no `fl.trace()`.

    Values are numbered from 1, and an entry ends with the number of the value that it made:
    `("create_value", value, type, 1)`, `("create_call", 1, 2, 3)`, `("create_struct", <1,2>, 3)`,
    `("create_selection", 3, index, 4)`; and `("compute", 4, result)`. A type or an argument that
    was not given is left out. `dropped` counts the oldest entries, which go when the list is full.
    """

    def __init__(self, target: Executor) -> None:
        super().__init__(target)
        self.trace: list[tuple[Any, ...]] = []
        self.dropped = 0
        self._numbers = itertools.count(1)

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> ForwardedValue:
        made = await super().create_value(value, type_spec)
        return self._made(made, "create_value", value, *([] if type_spec is None else [type_spec]))

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> ForwardedValue:
        made = await super().create_call(fn, arg)
        return self._made(made, "create_call", *_indices(fn, arg))

    async def create_struct(self, elements: Elements) -> ForwardedValue:
        struct = base.own_elements(elements, ForwardedValue)[0]
        numbers = structure.with_values(struct, _indices(*struct))
        return self._made(await super().create_struct(struct), "create_struct", numbers)

    async def create_selection(self, source: ExecutorValue, index: int) -> ForwardedValue:
        made = await super().create_selection(source, index)
        return self._made(made, "create_selection", *_indices(source), index)

    async def _compute(self, value: Any) -> Any:
        result = await super()._compute(value)
        self._note("compute", value.index, result)
        return result

    def _made(self, value: Any, *entry: Any) -> ForwardedValue:
        value.index = next(self._numbers)
        self._note(*entry, value.index)
        return value

    def _note(self, *entry: Any) -> None:
        if len(self.trace) >= MAX_ENTRIES:
            del self.trace[: MAX_ENTRIES // 2]
            self.dropped += MAX_ENTRIES // 2
        self.trace.append(entry)
