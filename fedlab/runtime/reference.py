"""A direct interpreter of the IR, with no executors. It is the specification of the language.

A value at the server, or one that all clients share, is the member itself. Any other value at the
clients is a list. A function is a Python callable.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedlab.graphs import has_tensorflow
from fedlab.graphs.data import datasets, values
from fedlab.graphs.operators import interpreting, overflow
from fedlab.kernel import local_function, partial_results
from fedlab.language import ir, operators, structure
from fedlab.language.errors import ClientError, ClientFailure, ComputationError
from fedlab.language.programs import constants, steps
from fedlab.language.structure import Struct
from fedlab.records.captured.series import FAILED
from fedlab.runtime.reference_values import Function, Held, as_ir, made_here, run_step
from fedlab.tracing import accumulation, print_capture, scopes, stragglers

_each = structure.map_structure


class Interpreter:
    """`run` runs a local function on one value."""

    def __init__(
        self,
        labels: Sequence[Any],
        run: Callable[[ir.LocalFunction, Any], Any] = local_function.call,
    ) -> None:
        self._labels = labels
        self._run = run

    def evaluate(self, node: ir.Node, scope: dict[str, Held]) -> Held:
        match node:
            case ir.Reference():
                return scope[node.name]
            case ir.Literal():
                return Held(node.value)
            case ir.Data():
                node.refuse()
            case ir.Selection():
                return self.evaluate(node.source, scope).element(node.index)
            case ir.Struct():
                elements = [self.evaluate(element, scope) for element in node.elements]
                return Held.struct(structure.with_values(node.elements, elements))
            case ir.Block():
                scope = dict(scope)
                for name, value in node.locals:
                    scope[name] = self.evaluate(value, scope)
                return self.evaluate(node.result, scope)
            case ir.Call():
                return self.step(node, *(self.evaluate(part, scope) for part in node.children()))
        captured = {name: scope[name] for name in node.free_names}
        return Held(Function(node, captured, functools.partial(self._apply, node, captured)))

    def step(self, call: ir.Call, function: Held, argument: Held | None = None) -> Held:
        summary = steps.summarize(call)
        if summary.kind == "aggregate":
            stragglers.wait_on_this_thread()
        with scopes.step(summary, call.location):
            try:
                return run_step(
                    functools.partial(function.value.call, argument),
                    call.type_signature,
                    (function, call.function.type_signature),
                    (argument, None if call.argument is None else call.argument.type_signature),
                )
            except ComputationError as error:
                if summary.kind != "call":
                    error.step, error.where = steps.base_name(summary), call.location
                    error.at_server = summary.kind != "local" and not isinstance(error, ClientError)
                raise

    def _apply(self, function: ir.Node, scope: dict[str, Held], argument: Held | None) -> Held:
        if isinstance(function, ir.Lambda):
            bound = {} if argument is None else {str(function.parameter_name): argument}
            return self.evaluate(function.result, scope | bound)
        given = None if argument is None else argument.plain()
        if isinstance(function, ir.LocalFunction):
            return made_here(_each(values.to_numpy, self._run(function, given)))
        assert isinstance(function, ir.Intrinsic)
        return made_here(self._operate(function.operator, given, function.type_signature))

    def _operate(self, operator: operators.Operator, arg: Any, signature: Any) -> Any:
        result = signature.result
        match operator:
            case operators.VALUE_AT_SERVER | operators.VALUE_AT_CLIENTS | operators.BROADCAST:
                return arg
            case operators.EVAL_AT_SERVER:
                return arg()
            case operators.EVAL_AT_CLIENTS:
                return self._on_clients(lambda _: arg(), None)
            case operators.APPLY:
                return arg[0](arg[1])
            case operators.MAP | operators.MAP_ALL_EQUAL:
                shared = operator is operators.MAP_ALL_EQUAL
                return arg[0](arg[1]) if shared else self._on_clients(arg[0], arg[1])
            case operators.ZIP_AT_SERVER:
                return arg
            case operators.ZIP_AT_CLIENTS:
                return self._zip(arg, signature.parameter)
            case operators.SUM:
                return _sum(operator, self._clients(arg), result.member)
            case operators.MIN | operators.MAX:
                lowest = operator is operators.MIN
                if not self._labels:
                    return _each(lambda t: constants.limit(t, lowest, True), result.member)
                pick = functools.partial(_each, np.minimum if lowest else np.maximum)
                return functools.reduce(pick, self._clients(arg))
            case operators.MEAN:
                return _mean(self._clients(arg), self._clients(1), result.member)
            case operators.WEIGHTED_MEAN:
                return _mean(self._clients(arg[0]), self._clients(arg[1]), result.member)
            case operators.AGGREGATE:
                value, zero, accumulate, _, report = arg
                return report(_accumulated(accumulate, self._clients(value), zero))
            case operators.SELECT:
                keys, _, whole, select = arg
                parts = ([select(whole, key) for key in np.asarray(k)] for k in self._clients(keys))
                return [datasets.from_elements(part, result.member.element) for part in parts]
            case operators.SEQUENCE_MAP:
                if not has_tensorflow() or arg[0].calls_python:
                    return interpreting.map_now(signature, arg)
                elements = functools.partial(
                    datasets.iterate, arg[1], signature.parameter[1].element
                )
                return datasets.from_iterable(lambda: map(arg[0], elements()), result.element)
            case operators.SEQUENCE_REDUCE:
                sequence, zero, op = arg
                return functools.reduce(
                    op, datasets.iterate(sequence, signature.parameter[0].element), zero
                )
            case operators.SEQUENCE_SUM:
                return _sum(operator, datasets.iterate(arg, result), result)
        return operators.refuse_secure(operator)

    def _clients(self, value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] * len(self._labels)

    def _zip(self, value: Any, type_spec: Any) -> list[Any]:
        if not isinstance(type_spec, Struct):
            return self._clients(value)
        fields = list(map(self._zip, value, type_spec))
        return [
            structure.with_values(type_spec, [f[i] for f in fields])
            for i in range(len(self._labels))
        ]

    def _on_clients(self, function: Callable[[Any], Any], value: Any) -> list[Any]:
        results, failures = [], []
        for position, member in enumerate(self._clients(value)):
            try:
                with print_capture.printing_as(position):
                    results.append(function(member))
            except ComputationError as error:
                label = self._labels[position]
                failures.append(ClientFailure(position, label, error.reason, error.source))
                results.append(FAILED)
        if failures:
            raise partial_results.attach(ClientError(failures), results)
        return results


def _accumulated(accumulate: Function, members: list[Any], total: Any) -> Any:
    monitor = None
    if scopes.current().recorder:
        with contextlib.suppress(TypeError):  # It uses a placed value, so it cannot stand alone.
            monitor = accumulation.TotalMonitor(as_ir(accumulate), total, 0)
    for member in members:
        total = accumulate(total, member)
        if monitor:
            monitor.after(structure.flatten(total), member)
    return total


def _sum(operator: operators.Operator, members: Any, member_type: Any) -> Any:
    total = _each(lambda component: np.zeros(component.shape, component.dtype), member_type)
    tally = overflow.Tally(member_type)
    with np.errstate(all="ignore"):
        for member in members:
            total = _each(np.add, total, member)
            tally.add(member)
    print_capture.warn(tally.warnings(operator.name))
    return total


def _mean(members: list[Any], weights: list[Any], member_type: Any) -> Any:
    shares = np.array([np.float64(weight) for weight in weights])
    if not members:
        raise ComputationError("there are no clients, and the mean of nothing is undefined.")
    if shares.sum() == 0:
        raise ComputationError("the weights add up to 0, so the mean is undefined.")

    def tensor_mean(kind: Any, *components: Any) -> Any:
        if len({np.shape(component) for component in components}) > 1:
            raise ComputationError("the clients' values differ in shape.")
        wide = np.array(components).astype(np.complex128 if kind.dtype.kind == "c" else np.float64)
        with np.errstate(all="ignore"):
            return np.asarray(np.average(wide, axis=0, weights=shares)).astype(kind.dtype)

    return _each(tensor_mean, member_type, *members)
