"""The reference interpreter's values, and how a trace reads them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from fedlab.kernel import call_state, partial_results
from fedlab.kernel.call_state import Site, current_site
from fedlab.language import ir, structure
from fedlab.language.errors import ClientError
from fedlab.language.programs import closures, steps
from fedlab.language.structure import Struct
from fedlab.language.support.coroutines import at_once
from fedlab.language.types import StructType, Type
from fedlab.python_steps.function import calls_python
from fedlab.records.captured.series import Absent
from fedlab.tracing import scopes, snapshot
from fedlab.tracing.notes import Note, note
from fedlab.tracing.snapshot import Quota


@dataclasses.dataclass
class Held:
    """A value, or a `Struct` of `Held`s, with what the trace knows of it."""

    value: Any
    observer_note: Note = dataclasses.field(default_factory=Note)

    @classmethod
    def struct(cls, elements: Struct[Held]) -> Held:
        return cls(
            elements, Note(tuple(dict.fromkeys(o for e in elements for o in note(e).origins)))
        )

    def element(self, index: int) -> Held:
        item, whole = self.value[index], self.observer_note
        if isinstance(item, Held):
            return item
        return Held(item, Note(whole.origins, whole.captured and whole.captured.element(index)))

    def plain(self) -> Any:
        return structure.map_structure(
            lambda component: component.plain() if isinstance(component, Held) else component,
            self.value,
        )


@dataclasses.dataclass(frozen=True)
class Function:
    node: ir.Node
    captured: dict[str, Held]
    call: Callable[[Held | None], Held]

    @property
    def calls_python(self) -> bool:
        inner = (one for held in self.captured.values() for one in structure.flatten(held.plain()))
        return calls_python(self.node) or any(
            isinstance(one, Function) and one.calls_python for one in inner
        )

    def __call__(self, *arguments: Any) -> Any:
        """On plain values, as an operator calls it: a part of a step, and not one itself."""
        argument = (
            structure.unnamed(*arguments) if len(arguments) > 1 else next(iter(arguments), None)
        )
        with call_state.changed(scope=scopes.Scope(None), site=Site(is_root=False)):
            return self.call(None if argument is None else Held(argument)).plain()


def made_here(value: Any) -> Held:
    step = scopes.current().step
    return Held(value, Note((step.id,) if step else ()))


def as_ir(component: Any) -> Any:
    """A function leaves the interpreter as a node that stands alone."""
    if not isinstance(component, Function):
        return component
    if not isinstance(component.node, ir.Lambda):
        return component.node
    references = (node for node in ir.walk(component.node) if isinstance(node, ir.Reference))
    types = {node.name: node.type_signature for node in references}
    captured = {
        name: (structure.map_structure(as_ir, held.plain()), types[name])
        for name, held in component.captured.items()
    }
    return closures.closed(component.node, captured)


@dataclasses.dataclass
class _Typed:
    """A `Held` as the trace reads an executor's value."""

    held: Held
    type_signature: Type

    @property
    def observer_note(self) -> Note:
        return self.held.observer_note

    @property
    def internal_representation(self) -> Any:
        struct = self.type_signature
        if not isinstance(struct, StructType):
            return self.held.value
        elements = (_Typed(self.held.element(index), t) for index, t in enumerate(struct))
        return structure.with_values(struct, elements)


@snapshot.contents.register
async def _contents(value: _Typed, quota: Quota) -> list[Any]:
    held = value.internal_representation
    if isinstance(value.type_signature, StructType):
        return [entry for item in held for entry in await snapshot.read(item, quota)]
    if isinstance(held, Function):
        try:
            return [as_ir(held)]
        except TypeError:  # It uses a placed value, so only its name can be told.
            return [Absent("function", steps.function_name(held.node))]
    return snapshot.entries_of(held, value.type_signature)


def run_step(
    work: Callable[[], Held], result: Type, *operands: tuple[Held | None, Type | None]
) -> Held:
    """The observer's `step_work`, for a function and an argument with their types."""
    if not current_site().is_root:
        return work()

    async def typed_work() -> _Typed:
        try:
            return _Typed(work(), result)
        except ClientError as error:
            if others := partial_results.take(error):
                partial_results.attach(error, _Typed(Held(others), result))
            raise

    typed = [_Typed(held, kind) if held and kind is not None else None for held, kind in operands]
    return at_once(call_state.current().observer.step_work(typed_work, *typed)).held
