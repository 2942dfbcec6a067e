"""Which fields of a value are one quantity, so that one norm over them means something.

The layers of an update are. An update, a count of examples and a loss are three.
"""

import math
import re
from collections.abc import Iterator
from typing import TypeGuard

from fedlab.language import structure
from fedlab.language.types import FederatedType, StructType, TensorType, Type
from fedlab.records.captured.values import child_path, components_of
from fedlab.records.model import Run

UPDATE = "update"

Layout = tuple[tuple[str, Type], ...]
"""The path and the type of each component, without placements and Python containers."""
_Numbers = list[TensorType]


def _layout(spec: Type) -> Layout:
    return tuple((path, component) for path, _, component in components_of(spec))


def _member(spec: Type) -> Type:
    return spec.member if isinstance(spec, FederatedType) else spec


def layouts_in(spec: Type, is_whole: bool = True) -> Iterator[Layout]:
    """Of a value and of its named parts, apart from lone numbers."""
    member = _member(spec)
    if is_whole or getattr(member, "shape", None) != ():
        yield _layout(member)
    for name, part in structure.to_elements(member) if isinstance(member, StructType) else ():
        if name is not None:
            yield from layouts_in(part, is_whole=False)


class Moved:
    """What a call sent `down` to the clients and `up` from them. A model goes both ways."""

    def __init__(self, run: Run) -> None:
        self.down: set[Layout] = set()
        self.up: set[Layout] = set()
        for step in run.final_steps:
            values = run.step_values.get(step.id)
            if values and values.input and step.kind in ("broadcast", "aggregate"):
                side = self.down if step.kind == "broadcast" else self.up
                side.update(layouts_in(values.input.type))
        self.models = self.down & self.up


def ranked(
    spec: Type, moved: Moved, name_of_whole: str | int | None
) -> list[tuple[tuple[int, ...], str]]:
    """The rank and the path of each quantity at the clients, with the likeliest update first.

    A path is empty if the whole is one quantity. `name_of_whole` is the `field=` that chose it.
    """

    def parts(spec: Type, path: str, placement: str | None) -> Iterator[tuple[str, _Numbers]]:
        components = [
            (at, component) for _, at, component in components_of(spec, placement=placement)
        ]
        numbers = [
            component for at, component in components if at == "clients" and _is_number(component)
        ]
        member = _member(spec)
        is_update = (path or name_of_whole) == UPDATE and all(map(_is_float, numbers))
        is_one = len(numbers) <= 1 or is_update
        if is_one or _are_alike(member, numbers, moved, name_of_whole is not None and not path):
            yield from [(path, numbers)] if numbers else []
            return
        assert isinstance(member, StructType)
        placement = spec.placement.uri if isinstance(spec, FederatedType) else placement
        for index, (name, part) in enumerate(structure.to_elements(member)):
            yield from parts(part, child_path(path, name, index), placement)

    found = [(_rank(path, numbers), path) for path, numbers in parts(spec, "", None)]
    return sorted(found, key=lambda pair: pair[0], reverse=True)


def _is_number(component: Type) -> TypeGuard[TensorType]:
    return isinstance(component, TensorType) and component.dtype.kind != "U"


def _is_float(component: TensorType) -> bool:
    return component.dtype.kind not in "biu"


def _size(component: TensorType) -> int:
    """A size that is not known counts as large."""
    shape = [None] if component.shape is None else component.shape
    return math.prod(1000 if size is None else size for size in shape)


def _are_alike(struct: Type, numbers: _Numbers, moved: Moved, is_asked_for: bool) -> bool:
    if len(set(map(_is_float, numbers))) > 1:
        return False
    layout, has_scalar = _layout(struct), any(n.shape == () for n in numbers)
    if layout in moved.models:
        return True
    if getattr(struct, "python_container", None) is list:
        return not has_scalar or layout in moved.down
    return not has_scalar and (is_asked_for or layout in moved.down or layout in moved.up)


def _rank(path: str, numbers: _Numbers) -> tuple[int, ...]:
    is_array = any(component.shape != () for component in numbers)
    is_update = re.split(r"[.[]", path)[0] == UPDATE
    return is_update, _is_float(numbers[0]), is_array, sum(map(_size, numbers))
