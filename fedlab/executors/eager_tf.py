"""The leaf that runs TensorFlow graphs."""

import contextlib
from typing import Any

from fedlab.fastpaths.batching import calls
from fedlab.fastpaths.batching.mapper import Batched, Fold
from fedlab.fastpaths.compiled_training import clients, program
from fedlab.fastpaths.loops import lowering
from fedlab.graphs import tf
from fedlab.graphs.data import conversion, values
from fedlab.graphs.operators import fusion
from fedlab.graphs.running import loader
from fedlab.kernel import call_state, local_function
from fedlab.kernel.call_state import Site
from fedlab.kernel.leaf import LeafExecutor, LeafValue
from fedlab.language import ir, structure
from fedlab.language.aliases import PythonValue
from fedlab.language.types import TensorType, Type
from fedlab.tracing import print_capture


class EagerValue(LeafValue):
    """A value of an `EagerTFExecutor`: eager tensors and datasets in `Struct`s, or a function."""


class EagerTFExecutor(LeafExecutor):
    """The leaf executor that runs TensorFlow computations, at once and on the calling thread.

    Args:
        device: A logical TensorFlow device, or its name. By default TensorFlow chooses.
    """

    value_class = EagerValue
    client_mapper: type | None = Batched

    def __init__(self, device: tf.config.LogicalDevice | str | None = None) -> None:
        self._device: str | None = getattr(device, "name", device)

    def describe(self) -> str:
        return self._device or ""

    def prepare_value(self, value: object, type_spec: Type) -> PythonValue:
        if isinstance(value, Fold):
            return value
        converted = conversion.convert(value, type_spec)
        with self._on_device():
            return structure.map_structure(self._embed, converted, type_spec)

    def is_short(self, function: object) -> bool:
        if isinstance(function, Fold):
            return bool(function.in_numpy)
        return isinstance(function, ir.CompiledComputation) and loader.load(function.graph).is_short

    def run_function(self, function: object, argument: object) -> PythonValue:
        if isinstance(function, ir.Intrinsic):
            function, argument = _sequence_operator(function, argument)
        site = call_state.current_site()
        with self._on_device(), print_capture.printing_as(print_capture.current_client()):
            if isinstance(function, Fold):
                return calls.fold(function, argument, may_use_numpy=self._device is None)
            assert isinstance(function, ir.LocalFunction)
            if isinstance(function, ir.CompiledComputation):
                if site.batched:
                    return self._call_batch(function, argument, site)
                return self._call(function, argument)
            if site.batched:
                return calls.call(function, argument, site)
            return local_function.call(function, argument)

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        return tf.device(self._device) if self._device else contextlib.nullcontext()

    def _embed(self, component: Any, type_spec: Type) -> Any:
        if isinstance(component, ir.Data):
            component.refuse()
        if isinstance(component, ir.Node):
            if not isinstance(component, ir.Intrinsic | ir.LocalFunction):
                component = fusion.fuse(component)
            # Loading a model's graph takes long, and compiled training may never run it.
            if isinstance(component, ir.CompiledComputation) and not program.read(component):
                loader.load_for(lowering.lowered(component))
        elif isinstance(type_spec, TensorType) and not isinstance(component, values.Column):
            return values.to_tensor(component, type_spec)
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


def _sequence_operator(operator: ir.Intrinsic, argument: Any) -> tuple[ir.CompiledComputation, Any]:
    """A graph with the operator's function built in, and the data that is left to give it."""
    parameter: Any = operator.type_signature.parameter  # type: ignore[attr-defined]
    if not isinstance(argument, structure.Struct):
        return fusion.fuse(operator), argument
    positions = [index for index, item in enumerate(argument) if not isinstance(item, ir.Node)]
    data = ir.Reference("data", [parameter[index] for index in positions])
    operands = [
        ir.Selection(data, index=positions.index(index)) if index in positions else item
        for index, item in enumerate(argument)
    ]
    body = ir.Call(operator, ir.Struct(operands))
    function = ir.Lambda(data.name, data.type_signature, body, name=operator.name)
    return fusion.fuse(function), structure.unnamed(*(argument[index] for index in positions))
