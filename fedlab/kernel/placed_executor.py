"""A child executor together with the place that it has under its parent."""

from collections.abc import Awaitable
from typing import Any, TypeVar, cast

from fedlab.kernel import call_state
from fedlab.kernel.base import Executor, ExecutorValue
from fedlab.kernel.call_state import Site
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.placements import NO_CLIENTS, Placement
from fedlab.language.structure import Struct
from fedlab.language.types import Type

T = TypeVar("T")


class PlacedExecutor:
    """Runs operations on `executor`, and sets the site, which says for whom they are.

    `holds` and `serves` count from the parent's first client.
    """

    def __init__(
        self,
        executor: Executor,
        placement: Placement | None = None,
        holds: range = NO_CLIENTS,
        serves: range = NO_CLIENTS,
        batched: bool = False,
    ) -> None:
        self.executor, self.placement = executor, placement
        self.holds, self.serves, self.batched = holds, serves, batched
        self._last: tuple[Site | None, Site] = None, Site()

    def site(self) -> Site:
        parent = call_state.current_site()
        known_parent, site = self._last
        if parent is not known_parent:
            holds, serves = parent.absolute(self.holds), parent.absolute(self.serves)
            uri = self.placement and self.placement.uri
            site = Site(uri, holds, serves, parent.labels, self.batched, False)
            self._last = parent, site
        return site

    async def _at_site(self, operation: Awaitable[T]) -> T:
        state = call_state.current()
        parent, site = self._last
        token = call_state.enter(state, site if parent is state.site else self.site(), state.scope)
        try:
            return await operation
        finally:
            call_state.leave(token)

    def embed(self, value: Any, type_spec: Type | None = None) -> Awaitable[ExecutorValue]:
        """Without a type, `value` is an IR function."""
        wanted = value.type_signature if type_spec is None else type_spec
        return self._at_site(self.executor.create_value(value, wanted))

    async def call(self, function: ExecutorValue, *arguments: ExecutorValue) -> ExecutorValue:
        """Several arguments are passed as one struct."""
        if len(arguments) > 1:
            arguments = (await self.struct(structure.unnamed(*arguments)),)
        return await self._at_site(self.executor.create_call(function, *arguments))

    async def struct(self, elements: object) -> ExecutorValue:
        """Nested `Struct`s of the executor's values as one value."""
        if not isinstance(elements, Struct):
            return cast(ExecutorValue, elements)
        items = [await self.struct(e) if isinstance(e, Struct) else e for e in elements]
        struct = structure.with_values(elements, items)
        return await self._at_site(self.executor.create_struct(struct))

    def select(self, source: ExecutorValue, index: int) -> Awaitable[ExecutorValue]:
        return self._at_site(self.executor.create_selection(source, index))

    def compute(self, value: ExecutorValue) -> Awaitable[PythonValue]:
        return self._at_site(value.compute())
