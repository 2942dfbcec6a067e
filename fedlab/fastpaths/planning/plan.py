"""A program as a list of steps, which read and fill numbered slots.

A *slot* holds one tensor or dataset: the server's, or a column with that of each client. A step
that only selects, zips or broadcasts gets no slots of its own, so nothing runs for it.
"""

import dataclasses
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

from fedlab.fastpaths.chunking import sections
from fedlab.language import ir, operators, structure
from fedlab.language.programs import steps
from fedlab.language.programs.steps import StepSummary
from fedlab.language.source import SourceLine
from fedlab.language.types import StructType, Type
from fedlab.records.captured.values import count_components, element_of

_MOVES = operators.BROADCAST, operators.ZIP_AT_CLIENTS, operators.ZIP_AT_SERVER
_FOLDS = operators.SUM, operators.MEAN, operators.WEIGHTED_MEAN, operators.MIN, operators.MAX


@dataclasses.dataclass(frozen=True)
class Expression:
    """A value of the program, before there is one."""

    type: Any
    slots: tuple[int, ...]
    origins: tuple[int, ...]
    """The steps that make it, by position. The fields of the argument are counted first."""
    elements: Sequence["Expression"] = ()
    """Of a struct whose elements have different origins."""

    def element(self, index: int) -> "Expression":
        if self.elements:
            return self.elements[index]
        kind, part = element_of(self.type, index)
        return Expression(kind, self.slots[part], self.origins)


@dataclasses.dataclass(frozen=True)
class PlannedStep:
    summary: StepSummary
    location: SourceLine | None
    operator: operators.Operator
    function: ir.Node | None
    operand: Expression
    """Without the function."""
    result: Expression
    computes: bool
    """If so, its result fills the next free slots."""


class _NoPlan(Exception):
    """The program needs the whole stack."""


class Plan:
    """Get one from `plan_of`."""

    def __init__(self, program: ir.Node) -> None:
        parameter = getattr(program, "parameter_type", None)
        if not isinstance(program, ir.Lambda) or not isinstance(parameter, StructType):
            raise _NoPlan
        self.steps: list[PlannedStep] = []
        self._slots, self._origins = itertools.count(), itertools.count()
        fields = _struct(parameter, [self._new(kind) for kind in parameter])
        argument = dataclasses.replace(fields, type=parameter)  # With its containers.
        self.result = self._visit(program.result, {program.parameter_name: argument})
        self.largest_step = max(map(sections.made_bytes, ir.walk(program)))
        """The most bytes that one step adds on each client."""

    def _new(self, kind: Type) -> Expression:
        slots = tuple(itertools.islice(self._slots, count_components(kind)))
        return Expression(kind, slots, (next(self._origins),))

    def _visit(self, node: ir.Node, scope: dict[Any, Expression]) -> Expression:
        match node:
            case ir.Reference():
                return scope[node.name]
            case ir.Selection():
                return self._visit(node.source, scope).element(node.index)
            case ir.Struct():
                return _struct(node.elements, [self._visit(one, scope) for one in node.elements])
            case ir.Block():
                scope = dict(scope)
                for name, value in node.locals:
                    scope[name] = self._visit(value, scope)
                return self._visit(node.result, scope)
            case ir.Call(function=ir.Intrinsic(operator=used), argument=ir.Node() as argument):
                self.steps.append(self._step(node, used, argument, scope))
                return self.steps[-1].result
        raise _NoPlan

    def _step(
        self, call: ir.Call, used: operators.Operator, given: ir.Node, scope: dict[Any, Expression]
    ) -> PlannedStep:
        summary, function = steps.summarize(call), None
        if used.kind == "map" and isinstance(given, ir.Struct):
            function, given = given.elements
        operand = self._visit(given, scope)
        calls = isinstance(function, ir.LocalFunction) and used is not operators.MAP_ALL_EQUAL
        if computes := calls or used in _FOLDS:
            result = self._new(summary.result)
        elif used in _MOVES:
            result = Expression(summary.result, operand.slots, (next(self._origins),))
        elif isinstance(function, ir.Lambda) and summary.kind == "select":
            if function.free_names:
                raise _NoPlan
            slots = operand.element(function.result.index).slots  # type: ignore[attr-defined]
            result = Expression(summary.result, slots, (next(self._origins),))
        else:
            raise _NoPlan
        return PlannedStep(summary, call.location, used, function, operand, result, computes)


def _struct(names: structure.Struct[Any], elements: list[Expression]) -> Expression:
    return Expression(
        StructType(structure.with_values(names, [one.type for one in elements])),
        tuple(slot for one in elements for slot in one.slots),
        tuple(dict.fromkeys(origin for one in elements for origin in one.origins)),
        elements,
    )


_plans: weakref.WeakKeyDictionary[ir.Node, Plan | None] = weakref.WeakKeyDictionary()


def plan_of(program: ir.Node) -> Plan | None:
    """None unless it only maps, selects, zips, broadcasts, and takes sums, means and extremes."""
    if program not in _plans:
        try:
            _plans[program] = Plan(program)
        except _NoPlan:
            _plans[program] = None
    return _plans[program]
