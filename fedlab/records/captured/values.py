"""What went into a step and what came out: a type, and a series for each of its components."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fedlab.language import structure
from fedlab.language.source import SourceLine
from fedlab.language.types import FederatedType, StructType, Type
from fedlab.records import on_demand
from fedlab.records.captured.series import Absent, Series

AT_SERVER = -1  # In place of a position.


@dataclasses.dataclass(frozen=True, slots=True)
class Field:
    """One component of a value. Its `path` is like `model.layers[0]`, or empty outside a struct."""

    path: str
    placement: str | None
    type: Type
    series: Series


def child_path(path: str, name: str | None, index: int) -> str:
    return f"{path}[{index}]" if name is None else f"{path}.{name}" if path else name


def components_of(
    type_spec: Type, path: str = "", placement: str | None = None
) -> Iterator[tuple[str, str | None, Type]]:
    """The path, the placement and the type of each tensor, sequence and function, in order."""
    if isinstance(type_spec, FederatedType):
        yield from components_of(type_spec.member, path, type_spec.placement.uri)
    elif isinstance(type_spec, StructType):
        for index, (name, element) in enumerate(structure.to_elements(type_spec)):
            yield from components_of(element, child_path(path, name, index), placement)
    else:
        yield path, placement, type_spec


@functools.lru_cache(1024)
def count_components(type_spec: Type) -> int:
    if isinstance(type_spec, FederatedType):
        return count_components(type_spec.member)
    return sum(map(count_components, type_spec)) if isinstance(type_spec, StructType) else 1


@dataclasses.dataclass(slots=True)  # A frozen one takes twice as long to make.
class Captured:
    """Values that are only moved or regrouped share their series, which then count once."""

    type: Type
    series: tuple[Series, ...]

    def fields(self) -> list[Field]:
        pairs = zip(components_of(self.type), self.series, strict=True)
        return [Field(*component, series) for component, series in pairs]

    def element(self, index: int) -> Captured:
        """An element of a struct, or of a placed struct."""
        element, part = element_of(self.type, index)
        return Captured(element, self.series[part])


def element_of(whole: Type, index: int) -> tuple[Type, slice]:
    """Its type, and where its components are among those of the whole."""
    return _element_of(whole, whole.python_containers, index)


@functools.lru_cache(1024)
def _element_of(whole: Any, _containers: object, index: int) -> tuple[Type, slice]:
    """Equal types may differ in their containers, so those are a part of the cache's key."""
    struct: Any = whole.member if isinstance(whole, FederatedType) else whole
    element, start = struct[index], sum(map(count_components, struct[:index]))
    part = slice(start, start + count_components(element))
    if struct is not whole:
        element = FederatedType(element, whole.placement, whole.all_equal)
    return element, part


@dataclasses.dataclass(frozen=True, slots=True)
class Origin:
    """The first operation inside a function that made a NaN or an Inf, or read one."""

    operation: str
    source: SourceLine | None
    from_dataset: bool = False
    element: str = ""
    """Where the step's dataset has such a number, if it has one."""
    may_differ: bool = False
    """Whether the run that found it could have shuffled, or drawn numbers, unlike the real one."""
    accumulated: str = ""
    """`"NaN"` or `"Inf"`, if an aggregation's `accumulate` made it while it added this client."""
    batch: str = ""
    """In a client's training: sentences that name the batch, the layer and the rows."""


@dataclasses.dataclass(slots=True)
class StepValues:
    """Either side is None if the step has none, or ended before it was seen."""

    input: Captured | None = None
    output: Captured | None = None
    function: Any = None
    """The IR of what the step ran, for a replay. Only a live trace has it."""
    function_keeps: Mapping[int, int] = dataclasses.field(default_factory=dict)
    had_function: bool = False
    """Tells a function that was dropped from one that a file never held."""
    origins: dict[int, Origin | None] = dataclasses.field(default_factory=dict)
    """By position, or `AT_SERVER`: where a NaN came from, if that has been looked for."""

    def sides(self) -> list[Captured]:
        return [side for side in (self.input, self.output) if side is not None]


# `dataclasses.replace` takes five times as long.
_beside_the_values = operator.attrgetter(*(f.name for f in dataclasses.fields(StepValues)[2:]))


def all_series(values: Mapping[int, StepValues]) -> list[Series]:
    """Each once, though steps share them."""
    found: list[Series] = []
    for step in values.values():
        if step.input:
            found += step.input.series
        if step.output:
            found += step.output.series
    return list(dict.fromkeys(found))


def marks(values: Mapping[int, StepValues]) -> frozenset[str]:
    """`"nonfinite"` if some number is, and `"dropped"` or `"withheld"` if some value was."""
    if (known := on_demand.outline_of(values)) is not None:
        return frozenset(known)
    found: set[str] = set()
    for series in all_series(values):
        found.update(row.kind for row in series.rows.values() if type(row) is Absent)
        if not series.is_complete:
            found.add(series.missing.kind)
        if series.has_flaws:
            found.add("nonfinite")
    return frozenset(found & {"nonfinite", "dropped", "withheld"})


def may_have(values: Mapping[int, StepValues], mark: str) -> bool:
    """False only if that is known with no reading and no measuring."""
    known = on_demand.outline_of(values)
    return known is None or mark in known


def map_series(
    values: Mapping[int, StepValues], change: Callable[[Series], Series]
) -> dict[int, StepValues]:
    """A copy in which the steps share what they shared before."""
    changed = {series: change(series) for series in all_series(values)}.__getitem__

    def side(captured: Captured | None) -> Captured | None:
        return captured and Captured(captured.type, tuple(map(changed, captured.series)))

    return {
        key: StepValues(side(step.input), side(step.output), *_beside_the_values(step))
        for key, step in values.items()
    }
