"""What a call in the IR means to its author: which step it is, and where its data moves."""

import dataclasses
import functools
from typing import Literal

from fedlab.language import ir, operators, types
from fedlab.language.placements import Placement
from fedlab.language.types import FunctionType, StructType, Type

Op = Literal["create_value", "create_call", "create_struct", "create_selection", "compute"]
"""An operation of an executor. One step takes many."""
StepKind = operators.Kind | Literal["select", "call", "argument", "result"]
"""An operator's kind, or: `select`, a field picked from a placed struct; `call`, a federated
computation called by another; `argument` and `result`, what goes into and comes out of a top-level
call. TensorFlow code that runs on unplaced values is `local`, as sequence operators are."""

_ONE_PLACEMENT = {frozenset([placement]): placement.uri for placement in Placement}


@dataclasses.dataclass(frozen=True)
class StepSummary:
    """`function` is the user's, and `operand` the data that goes in, without the functions."""

    kind: StepKind
    operator: str | None
    function: str | None
    operand: Type | None
    result: Type

    @functools.cached_property
    def texts(self) -> tuple[str | None, str, str | None, str | None]:
        """The types of the operand and the result, and then their placements."""
        operand = None if self.operand is None else str(self.operand)
        return operand, str(self.result), placement_of(self.operand), placement_of(self.result)


def summarize(call: ir.Call) -> StepSummary:
    function, argument = call.function, call.argument
    given = None if argument is None else argument.type_signature
    if not isinstance(function, ir.Intrinsic):
        kind: StepKind = "local" if isinstance(function, ir.LocalFunction) else "call"
        return StepSummary(kind, None, function_name(function), given, call.type_signature)

    kind = function.operator.kind
    applied = argument if kind == "eval" else None
    if kind == "map" and isinstance(argument, ir.Struct):
        applied = argument.elements[0]
        if only_selects(applied):
            kind = "select"
    name = None if applied is None else function_name(applied)
    operand = _operand(function.operator, given)
    return StepSummary(kind, function.name, name, operand, call.type_signature)


def only_selects(function: ir.Node) -> bool:
    body = function.result if isinstance(function, ir.Lambda) else None
    return isinstance(body, ir.Selection) and isinstance(body.source, ir.Reference)


def _operand(operator: operators.Operator, given: Type | None) -> Type | None:
    if isinstance(given, FunctionType):
        return None
    if not isinstance(given, StructType) or operator.kind in ("zip", "place"):
        return given
    if operator in (operators.SELECT, operators.SECURE_SELECT):
        return given[2]
    if operator.kind == "map" or operator is operators.SEQUENCE_MAP:
        return given[1]
    return given if operator is operators.WEIGHTED_MEAN else given[0]


def function_name(function: ir.Node) -> str:
    return getattr(function, "name", None) or "lambda"


def placement_of(type_spec: Type | None) -> str | None:
    """`"clients"` or `"server"` if all that is placed in the type is there; otherwise None."""
    return None if type_spec is None else _ONE_PLACEMENT.get(types.placements_in(type_spec))


def base_name(summary: StepSummary) -> str:
    """A step is named after the user's function, or else the operator."""
    return summary.function or summary.operator or summary.kind
