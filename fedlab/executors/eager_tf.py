"""fedlab's own leaf, which runs TensorFlow graphs and Python steps."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fedlab.fastpaths import small_arithmetic
from fedlab.fastpaths.batching import calls
from fedlab.fastpaths.batching.mapper import Batched, Fold
from fedlab.fastpaths.compiled_training import clients, program
from fedlab.fastpaths.loops import lowering
from fedlab.graphs import has_tensorflow, load_tensorflow, tf
from fedlab.graphs.data import conversion, values
from fedlab.graphs.operators import fusion
from fedlab.graphs.operators.in_numpy import Arithmetic
from fedlab.graphs.running import devices, loader
from fedlab.kernel import call_state, local_function
from fedlab.kernel.call_state import Site
from fedlab.kernel.leaf import LeafExecutor, LeafValue
from fedlab.language import ir, structure
from fedlab.language.aliases import PythonValue
from fedlab.language.programs import steps
from fedlab.language.types import TensorType, Type
from fedlab.python_steps import running
from fedlab.python_steps.function import PythonFunction
from fedlab.tracing import print_capture

# A larger array is made a tensor once, and not by each graph that takes it.
_MOST_KEPT_BYTES = 2**16


class EagerValue(LeafValue):
    """A value of an `EagerTFExecutor`: eager tensors and datasets in `Struct`s, or a function."""


class EagerTFExecutor(LeafExecutor):
    """The leaf executor that runs TensorFlow computations, at once and on the calling thread.

    It runs Python steps too, and for those alone it does not import TensorFlow.

    Args:
        device: A logical TensorFlow device, or its name. By default TensorFlow chooses.
    """

    value_class = EagerValue
    client_mapper: type | None = Batched

    def __init__(
        self, device: tf.config.LogicalDevice | str | None = None, *, _keeps_arrays: bool = False
    ) -> None:
        self._keeps_arrays = _keeps_arrays  # Only where no executor of a user's can see them.
        self._device: str | None = getattr(device, "name", device)

    def describe(self) -> str:
        return self._device or ""

    def prepare_value(self, value: object, type_spec: Type) -> PythonValue:
        if isinstance(value, Fold) or (
            isinstance(value, ir.Lambda) and steps.only_selects(value) and not value.free_names
        ):
            return value
        most = self._most_kept_bytes()
        if most >= 0 and self._needs_nothing(value, type_spec, most):
            return np.asarray(value) if isinstance(value, np.generic) else value
        embed = functools.partial(self._embed, most)
        converted = conversion.convert(value, type_spec)
        with devices.on(self._device):
            return structure.map_structure(embed, converted, type_spec)

    def _needs_nothing(self, value: Any, type_spec: Any, most_kept: float) -> bool:
        """A quick test for what each client of a small round is given."""
        if isinstance(value, ir.CompiledComputation):
            return value.type_signature is type_spec and small_arithmetic.suits(value)
        if isinstance(value, np.generic):
            return values.has_type(value, type_spec)
        return values.is_ready(value, type_spec, most_kept)

    def _most_kept_bytes(self) -> float:
        """The size of the largest array that it holds as it is, and not as a tensor."""
        if self._device or call_state.current().prints is None:  # The latter is a call by hand.
            load_tensorflow()
            return -1
        if not has_tensorflow():
            return math.inf
        return _MOST_KEPT_BYTES if self._keeps_arrays else -1

    def is_short(self, function: object) -> bool:
        if isinstance(function, Fold):
            return bool(function.in_numpy)
        if isinstance(function, ir.CompiledComputation) and small_arithmetic.suits(function):
            return True  # The graph need not be loaded.
        return local_function.is_short(function)

    def goes_to_the_caller(self, function: object) -> bool:
        return type(function) is PythonFunction and call_state.current().caller is not None

    def run_function(self, function: object, argument: object) -> PythonValue:
        if isinstance(function, ir.Lambda):  # Any other than a selection has become a graph.
            return argument[function.result.index]  # type: ignore[attr-defined, index]
        if isinstance(function, ir.Intrinsic):
            function, argument = _sequence_operator(function, argument)
        site = call_state.current_site()
        in_numpy = self._keeps_arrays and not (site.batched or self._device)
        if in_numpy and isinstance(function, ir.CompiledComputation):
            result = small_arithmetic.call(function, argument)
            if result is not None:
                return self._held(result, function)
        elif in_numpy and isinstance(function, Arithmetic):
            return self._held(local_function.call(function, argument), function)
        elif in_numpy and isinstance(function, Fold) and function.in_numpy:
            return self._held(calls.fold(function, argument), function.function)
        with devices.on(self._device), print_capture.printing_as(print_capture.current_client()):
            if isinstance(function, Fold):
                return self._held(calls.fold(function, argument), function.function)
            assert isinstance(function, ir.LocalFunction)
            if isinstance(function, ir.CompiledComputation):
                if site.batched:
                    return self._call_batch(function, argument, site)
                return self._call(function, argument)
            if not site.batched:
                return self._held(local_function.call(function, argument), function)
            if isinstance(function, PythonFunction):  # One trip to the user's thread does for all.
                return running.for_the_user(lambda: calls.call(function, argument, site))
            return calls.call(function, argument, site)

    def _held(self, result: Any, function: ir.LocalFunction) -> Any:
        """What NumPy computed, as tensors if a user may look at it."""
        most = self._most_kept_bytes()
        if most >= 0:
            return result
        embed = functools.partial(self._embed, most)
        return structure.map_structure(embed, result, function.type_signature.result)

    def _embed(self, most_kept: float, component: Any, type_spec: Type) -> Any:
        if isinstance(component, ir.Data):
            component.refuse()
        if isinstance(component, ir.Node):
            if not isinstance(component, ir.Intrinsic | ir.LocalFunction):
                component = fusion.as_local(component)
            # Loading a model's graph takes long, and compiled training may never run it.
            if isinstance(component, ir.CompiledComputation) and not program.read(component):
                loader.load_for(lowering.lowered(component))
        elif isinstance(type_spec, TensorType) and not isinstance(component, values.Column):
            if values.is_tensor(component) or values.view(component).nbytes > most_kept:
                return values.to_tensor(component, type_spec)
            return values.view(component)
        return component

    def _call(self, node: ir.CompiledComputation, argument: Any) -> Any:
        """A leaf that compiles its graphs overrides this."""
        outcome = clients.run(node, argument, 1, self._device)
        if outcome and not outcome.left:
            return structure.map_structure(lambda column: column.stack[0], outcome.batch)
        return local_function.call(lowering.lowered(node), argument)

    def _call_batch(self, node: ir.CompiledComputation, argument: Any, site: Site) -> Any:
        outcome, known = clients.run(node, argument, len(site.serves), self._device), {}
        if outcome and not outcome.left:
            return outcome.batch
        if outcome:
            known = dict(enumerate(values.from_batch(outcome.batch, len(site.serves))))
            for index in outcome.left:
                del known[index]
        return calls.call(lowering.lowered(node), argument, site, known)


def own_leaf(device: Any) -> EagerTFExecutor:
    """For a stack with no executor of a user's in it, who would expect tensors."""
    return EagerTFExecutor(device, _keeps_arrays=True)


def _sequence_operator(operator: ir.Intrinsic, argument: Any) -> tuple[ir.LocalFunction, Any]:
    """A function with the operator's own built in, and the data that is left to give it."""
    parameter: Any = operator.type_signature.parameter  # type: ignore[attr-defined]
    if not isinstance(argument, structure.Struct):
        return fusion.as_local(operator), argument
    positions = [index for index, item in enumerate(argument) if not isinstance(item, ir.Node)]
    data = ir.Reference("data", [parameter[index] for index in positions])
    operands = [
        ir.Selection(data, index=positions.index(index)) if index in positions else item
        for index, item in enumerate(argument)
    ]
    body = ir.Call(operator, ir.Struct(operands))
    function = ir.Lambda(data.name, data.type_signature, body, name=operator.name)
    return fusion.as_local(function), structure.unnamed(*(argument[index] for index in positions))
