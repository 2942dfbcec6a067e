"""A child executor together with the place that it has under its parent."""

import dataclasses
from typing import Any, cast

from fedlab.kernel import call_state
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.call_state import Site
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.placements import NO_CLIENTS, Placement
from fedlab.language.structure import Struct
from fedlab.language.types import Type


@dataclasses.dataclass(frozen=True, slots=True)
class PlacedExecutor:
    """Runs operations on `executor`, and sets the site, which says for whom they are.

    `holds` and `serves` count from the parent's first client.
    """

    executor: Executor
    placement: Placement | None = None
    holds: range = NO_CLIENTS
    serves: range = NO_CLIENTS
    batched: bool = False

    def site(self) -> Site:
        parent = call_state.current_site()
        return Site(
            self.placement and self.placement.uri,
            parent.absolute(self.holds),
            parent.absolute(self.serves),
            parent.labels,
            self.batched,
            is_root=False,
        )

    async def embed(self, value: Any, type_spec: Type | None = None) -> ExecutorValue:
        """Without a type, `value` is an IR function."""
        with call_state.at_site(self.site()):
            wanted = value.type_signature if type_spec is None else type_spec
            return await self.executor.create_value(value, wanted)

    async def call(self, function: ExecutorValue, *arguments: ExecutorValue) -> ExecutorValue:
        """Several arguments are passed as one struct."""
        if len(arguments) > 1:
            arguments = (await self.struct(structure.unnamed(*arguments)),)
        with call_state.at_site(self.site()):
            return await self.executor.create_call(function, *arguments)

    async def struct(self, elements: object) -> ExecutorValue:
        """Nested `Struct`s of the executor's values as one value."""
        if not isinstance(elements, Struct):
            return cast(ExecutorValue, elements)
        items = [await self.struct(element) for element in elements]
        with call_state.at_site(self.site()):
            return await self.executor.create_struct(structure.with_values(elements, items))

    async def select(self, source: ExecutorValue, index: int) -> ExecutorValue:
        with call_state.at_site(self.site()):
            return await self.executor.create_selection(source, index)

    async def compute(self, value: ExecutorValue) -> PythonValue:
        with call_state.at_site(self.site()):
            return await value.compute()
