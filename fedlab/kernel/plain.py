"""The smallest whole runtime: NumPy functions, a leaf for each client, and one thread."""

import asyncio
from collections.abc import Callable
from typing import Any

import numpy as np

from fedlab.kernel import call_state, engine, local_function
from fedlab.kernel.aggregation import Aggregation, ComputationFactory
from fedlab.kernel.call_state import Site
from fedlab.kernel.children import OneByOne
from fedlab.kernel.federating import FederatingExecutor
from fedlab.kernel.leaf import LeafExecutor
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.kernel.strategy import FederatingStrategy
from fedlab.language import ir, structure
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ComputationError
from fedlab.language.programs import constants
from fedlab.language.python_values import Argument
from fedlab.language.structure import map_structure, unnamed
from fedlab.language.types import FunctionType, StructType, Type


class NumpyFunction(ir.LocalFunction):
    """A Python function of one value, whose tensors are arrays in nested `Struct`s."""

    def __init__(self, name: str, python: Callable[[Any], Any], signature: FunctionType) -> None:
        super().__init__(signature, name, None)
        self.python = python


@local_function.call.register
def _call(function: NumpyFunction, argument: Any) -> Any:
    try:
        return function.python(argument)
    except Exception as error:
        raise ComputationError(f"{type(error).__name__}: {error}") from error


class NumpyComputations(ComputationFactory):
    """For tensors of known shapes."""

    def convert(self, value: object, type_spec: Type) -> PythonValue:
        return value

    def sum_of(self, member: Type) -> Aggregation:
        add = _elementwise(np.add, member)
        return Aggregation("sum", member, map_structure(constants.zeros, member), member, add, add)

    def extreme_of(self, member: Type, lowest: bool) -> Aggregation:
        pick = _elementwise(np.minimum if lowest else np.maximum, member)
        start = map_structure(lambda component: constants.limit(component, highest=lowest), member)
        return Aggregation("extreme", member, start, member, pick, pick)

    def mean_of(self, member: Type, weight: Type | None) -> Aggregation:
        total = StructType([member, np.float64])

        def accumulate(pair: Any) -> Any:
            (sums, weights), client = pair
            share, value = (1, client) if weight is None else client
            return unnamed(map_structure(lambda s, v: s + share * v, sums, value), weights + share)

        def divide(pair: Any) -> Any:
            return map_structure(
                lambda s, component: (s / pair[1]).astype(component.dtype), pair[0], member
            )

        client = member if weight is None else StructType([weight, member])
        return Aggregation(
            "mean" if weight is None else "weighted mean",
            member,
            map_structure(constants.zeros, total),
            total,
            NumpyFunction("accumulate", accumulate, FunctionType([total, client], total)),
            _elementwise(np.add, total),
            NumpyFunction("divide", divide, FunctionType(total, member)),
        )

    def identity(self, operand: Type) -> ir.Node:
        return NumpyFunction("subtotal", lambda value: value, FunctionType(operand, operand))


def _elementwise(op: np.ufunc, operand: Type) -> NumpyFunction:
    signature = FunctionType([operand, operand], operand)
    return NumpyFunction(op.__name__, lambda pair: structure.map_structure(op, *pair), signature)


def run(program: ir.Lambda, argument: Any, num_clients: int) -> Any:
    """Calls a program of one parameter. A value at the clients is a list."""

    def component() -> ReferenceResolvingExecutor:
        return ReferenceResolvingExecutor(LeafExecutor())

    clients = [OneByOne(component(), range(at, at + 1)) for at in range(num_clients)]
    strategy = FederatingStrategy(component(), clients, NumpyComputations(), in_order=True)
    stack = ReferenceResolvingExecutor(FederatingExecutor(lambda _: strategy, component()))
    assert program.parameter_name and program.parameter_type is not None
    given = Argument(program.parameter_name, argument, program.parameter_type)
    with call_state.changed(site=Site(holds=range(num_clients))):
        return asyncio.run(engine.evaluate(stack, program, [given], None))
