"""The reference interpreter's values, and how a trace reads them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from fedlab.graphs import closures
from fedlab.language import ir, steps, structure
from fedlab.language.coroutines import at_once
from fedlab.language.errors import ClientError
from fedlab.language.structure import Struct
from fedlab.language.types import StructType, Type
from fedlab.records.series import Absent
from fedlab.records.values import Captured
from fedlab.tracing import capture, looking, scopes
from fedlab.tracing.looking import Look
from fedlab.tracing.sites import Site, current_site, working_at


@dataclasses.dataclass
class Held:
    """A value, or a `Struct` of `Held`s, with what the trace knows of it."""

    value: Any
    _origins: tuple[int, ...] = ()
    _captured: Captured | None = None

    @classmethod
    def struct(cls, elements: Struct[Held]) -> Held:
        return cls(elements, tuple(dict.fromkeys(o for item in elements for o in item._origins)))

    def element(self, index: int) -> Held:
        item = self.value[index]
        if isinstance(item, Held):
            return item
        return Held(item, self._origins, self._captured and self._captured.element(index))

    def plain(self) -> Any:
        return structure.map_structure(
            lambda leaf: leaf.plain() if isinstance(leaf, Held) else leaf, self.value
        )


@dataclasses.dataclass(frozen=True)
class Function:
    node: ir.Node
    captured: dict[str, Held]
    call: Callable[[Held | None], Held]

    def __call__(self, *arguments: Any) -> Any:
        """On plain values, as an operator calls it: a part of a step, and not one itself."""
        argument = (
            structure.unnamed(*arguments) if len(arguments) > 1 else next(iter(arguments), None)
        )
        with scopes.entered(scopes.Scope(None)), working_at(Site(is_root=False)):
            return self.call(None if argument is None else Held(argument)).plain()


def made_here(value: Any) -> Held:
    step = scopes.current().step
    return Held(value, (step.id,) if step else ())


def as_ir(leaf: Any) -> Any:
    """A function leaves the interpreter as a node that stands alone."""
    if not isinstance(leaf, Function):
        return leaf
    if not isinstance(leaf.node, ir.Lambda):
        return leaf.node
    references = (node for node in ir.walk(leaf.node) if isinstance(node, ir.Reference))
    types = {node.name: node.type_signature for node in references}
    captured = {
        name: (structure.map_structure(as_ir, held.plain()), types[name])
        for name, held in leaf.captured.items()
    }
    return closures.closed(leaf.node, captured)


@dataclasses.dataclass
class _Typed:
    """A `Held` as the trace reads an executor's value."""

    held: Held
    type_signature: Type

    @property
    def _captured(self) -> Captured | None:
        return self.held._captured

    @_captured.setter
    def _captured(self, captured: Captured) -> None:
        self.held._captured = captured

    @property
    def internal_representation(self) -> Any:
        struct = self.type_signature
        if not isinstance(struct, StructType):
            return self.held.value
        elements = (_Typed(self.held.element(index), t) for index, t in enumerate(struct))
        return structure.with_values(struct, elements)

    async def _peek(self, look: Look) -> list[Any]:
        held = self.internal_representation
        if isinstance(self.type_signature, StructType):
            return [entry for item in held for entry in await looking.peek(item, look)]
        if isinstance(held, Function):
            try:
                return [as_ir(held)]
            except TypeError:  # It uses a placed value, so only its name can be told.
                return [Absent("function", steps.function_name(held.node))]
        return looking.entries_of(held, self.type_signature)


def watched(
    work: Callable[[], Held], result: Type, *operands: tuple[Held | None, Type | None]
) -> Held:
    """`capture.watched`, for a function and an argument with their types. Nothing in it waits."""
    if not current_site().is_root:
        return work()

    async def typed_work() -> _Typed:
        try:
            return _Typed(work(), result)
        except ClientError as error:
            error._partial = error._partial and _Typed(Held(error._partial), result)
            raise

    typed = [_Typed(held, kind) if held and kind is not None else None for held, kind in operands]
    return at_once(capture.watched(typed_work, *typed)).held
