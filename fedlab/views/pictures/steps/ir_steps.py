"""Reads from the IR, without running it, the steps that a call would take."""

import dataclasses
from collections import ChainMap

from fedlab.language import ir, structure, types
from fedlab.language.programs import steps
from fedlab.language.source import SourceLine
from fedlab.records.model import Step

# Calls that each call the next twice have exponentially many steps.
MAX_OPENED_STEPS = 5_000


@dataclasses.dataclass
class _Closure:
    function: ir.Lambda
    scope: "_Scope"


# Where a value came from: the steps that made it, or that for each element, or a function.
_Origin = frozenset[int] | list["_Origin"] | _Closure
_Scope = ChainMap[str, _Origin]


def read_steps(function: ir.Node) -> tuple[list[Step], dict[int, list[str]]]:
    """The steps, and by step id the names of the code and data that an operator uses."""
    signature = function.type_signature
    if not isinstance(signature, types.FunctionType):
        raise TypeError(f"Only a function has a dataflow, got a value of type {signature}.")
    reader = _Reader()
    argument = reader.arguments(getattr(function, "parameter_name", None), signature.parameter)
    body = reader.read(function, ChainMap(), None)
    if isinstance(body, _Closure):
        result = reader.enter(body, argument, None)
    else:
        name = steps.function_name(function)
        local = steps.StepSummary("local", None, name, signature.parameter, signature.result)
        result = frozenset([reader.add(name, local, argument, function.location)])
    reader.add("result", steps.StepSummary("result", None, None, None, signature.result), result)
    return reader.steps, reader.uses


class _Reader:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.uses: dict[int, list[str]] = {}

    def add(
        self,
        name: str,
        summary: steps.StepSummary,
        inputs: _Origin = frozenset(),
        source: SourceLine | None = None,
        parent: int | None = None,
    ) -> int:
        step = Step.begun(len(self.steps), name, summary, source, parent, 0.0)
        step.inputs = tuple(sorted(_makers(inputs)))
        self.steps.append(step)
        return step.id

    def arguments(self, sole_name: str | None, parameter: types.Type | None) -> _Origin:
        if parameter is None:
            return frozenset()
        if not isinstance(parameter, types.StructType):
            return self._argument(sole_name or "argument", parameter)
        elements = enumerate(structure.to_elements(parameter))
        return [self._argument(name or f"[{index}]", item) for index, (name, item) in elements]

    def _argument(self, name: str, type_spec: types.Type) -> _Origin:
        return frozenset(
            [self.add(name, steps.StepSummary("argument", None, None, None, type_spec))]
        )

    def enter(self, closure: _Closure, argument: _Origin, call: int | None) -> _Origin:
        name = closure.function.parameter_name
        scope = closure.scope.new_child({name: argument} if name else {})
        return self.read(closure.function.result, scope, call)

    def read(self, node: ir.Node, scope: _Scope, call: int | None) -> _Origin:
        match node:
            case ir.Reference():
                return scope.get(node.name, frozenset())
            case ir.Selection():
                source = self.read(node.source, scope, call)
                return source[node.index] if isinstance(source, list) else source
            case ir.Struct():
                return [self.read(element, scope, call) for element in node.elements]
            case ir.Lambda():
                return _Closure(node, scope)
            case ir.Block():
                scope = scope.new_child()
                for name, value in node.locals:
                    scope[name] = self.read(value, scope, call)
                return self.read(node.result, scope, call)
            case ir.Call():
                return self._call(node, scope, call)
            case ir.Data():
                loaded = steps.StepSummary("argument", "data", None, None, node.type_signature)
                return frozenset([self.add(str(node), loaded, source=node.location, parent=call)])
        return frozenset()

    def _call(self, node: ir.Call, scope: _Scope, call: int | None) -> _Origin:
        function = self.read(node.function, scope, call)
        argument = frozenset() if node.argument is None else self.read(node.argument, scope, call)
        summary = steps.summarize(node)
        name = steps.base_name(summary)
        if isinstance(function, _Closure) and len(self.steps) < MAX_OPENED_STEPS:
            step = self.add(name, summary, source=node.location, parent=call)
            first_inside = len(self.steps)
            result = self.enter(function, argument, step)
            if len(self.steps) == first_inside:  # It only passes values on, so it is no step.
                self.steps.pop()
            return result
        step = self.add(name, summary, [function, argument], node.location, call)
        if summary.operator and node.argument is not None:
            self.uses[step] = _uses(node.argument, named=summary.function is not None)
        return frozenset([step])


def _uses(argument: ir.Node, named: bool) -> list[str]:
    """What the functions among an operator's arguments run. A step may be `named` after its own."""
    names = []
    for given in argument.children() if isinstance(argument, ir.Struct) else [argument]:
        if isinstance(given, ir.LocalFunction) and not named:
            names.append(given.name)
        elif isinstance(given, ir.Lambda):
            parts = (child for part in ir.walk(given) for child in part.children())
            names += [str(p) for p in parts if isinstance(p, ir.LocalFunction | ir.Data)]
    return names


def _makers(origin: _Origin) -> frozenset[int]:
    if isinstance(origin, _Closure):
        origin = [origin.scope.get(name, frozenset()) for name in origin.function.free_names]
    return frozenset().union(*map(_makers, origin)) if isinstance(origin, list) else origin
