"""The leaf that runs TensorFlow graphs."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from fedlab.executors import base
from fedlab.executors.base import Executor, HeldValue
from fedlab.frontend import conversion
from fedlab.graphs import batching, fusion, loader, tf, values
from fedlab.graphs.arithmetic import Shortcut
from fedlab.language import ir, structure, types
from fedlab.language.errors import ClientError, ClientFailure, ComputationError
from fedlab.language.source import SourceLine
from fedlab.language.types import FederatedType, TensorType, Type
from fedlab.records.series import FAILED
from fedlab.tracing import looking, transcript
from fedlab.tracing.looking import Look
from fedlab.tracing.sites import Site, current_site


@dataclasses.dataclass(frozen=True)
class Fold:
    """A function for a leaf that batches: `function` folded over a cohort of `size` clients."""

    function: ir.CompiledComputation
    size: int
    shortcut: Shortcut | None = None

    @property
    def name(self) -> str:
        return self.function.name


class EagerValue(HeldValue):
    """Eager tensors and datasets in nested `Struct`s, or a function."""

    async def compute(self) -> Any:
        return self.internal_representation

    async def _peek(self, look: Look) -> list[Any]:
        return looking.entries_of(self.internal_representation, self.type_signature)


class EagerTFExecutor(Executor):
    """Runs TensorFlow computations at once, on the calling thread, on `device` if one is given."""

    def __init__(self, device: Any = None) -> None:
        self._device: str | None = getattr(device, "name", device)

    def describe(self) -> str:
        return self._device or ""

    @property
    def _batches(self) -> bool:
        return type(self) is EagerTFExecutor  # A subclass expects one client at a time.

    async def create_value(self, value: Any, type_spec: Any = None) -> EagerValue:
        if isinstance(value, Fold):
            return EagerValue(value, type_spec)
        value, type_spec = base.typed(value, type_spec)
        if types.contains(type_spec, FederatedType):
            raise TypeError(
                f"An EagerTFExecutor cannot hold {type_spec}: placed values need a "
                "FederatingExecutor."
            )
        converted = conversion.convert(value, type_spec)
        with self._on_device():
            return EagerValue(structure.map_structure(self._embed, converted, type_spec), type_spec)

    async def create_call(self, fn: Any, arg: Any = None) -> EagerValue:
        function = base.own(fn, EagerValue).internal_representation
        argument = None if arg is None else base.own(arg, EagerValue).internal_representation
        result_type = base.result_type(fn, arg)
        if isinstance(function, ir.Intrinsic):
            function, argument = _sequence_operator(function, argument)
        site = current_site()
        try:
            with self._on_device(), transcript.speaking(transcript.speaker()):
                if isinstance(function, Fold):
                    result = self._fold(function, argument)
                elif site.batched:
                    result = self._call_on_cohort(function, argument, site)
                else:
                    result = self._call(function, argument)
        except ComputationError as error:
            error.step = function.name
            raise
        return EagerValue(result, result_type)

    async def create_struct(self, elements: Any) -> EagerValue:
        struct, struct_type = base.own_elements(elements, EagerValue)
        held = [element.internal_representation for element in struct]
        return EagerValue(structure.with_values(struct, held), struct_type)

    async def create_selection(self, source: Any, index: int) -> EagerValue:
        position, element_type = base.selected(base.own(source, EagerValue), index)
        return EagerValue(source.internal_representation[position], element_type)

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        return tf.device(self._device) if self._device else contextlib.nullcontext()

    def _embed(self, leaf: Any, leaf_type: Type) -> Any:
        if isinstance(leaf, ir.Data):
            leaf.refuse()
        if isinstance(leaf, ir.Node) and not isinstance(leaf, ir.Intrinsic):
            leaf = fusion.fuse(leaf)
            loader.load_for(leaf)
        elif isinstance(leaf_type, TensorType) and not isinstance(leaf, values.Column):
            return values.to_tensor(leaf, leaf_type)
        return leaf

    def _call(self, node: ir.CompiledComputation, argument: Any) -> Any:
        """A leaf that compiles its graphs overrides this."""
        return loader.call(node, argument)

    def _call_on_cohort(self, node: ir.CompiledComputation, argument: Any, site: Site) -> Any:
        size, result_type = len(site.serves), node.type_signature.result
        batch_error = None
        try:
            columns = batching.map_at_once(node, values.leaves(argument), size)
            if columns is not None:
                return structure.pack_sequence_as(result_type, columns)
        except ComputationError as error:
            batch_error = error  # It doesn't say who failed: one call for each client does.

        results, errors = [], {}
        for position, member in zip(site.serves, values.from_cohort(argument, size), strict=True):
            try:
                with transcript.speaking(position):
                    results.append(self._call(node, member))
            except ComputationError as error:
                errors[position] = error.reason, error.source
                results.append(structure.map_structure(lambda _: FAILED, result_type))
        partial = EagerValue(values.to_cohort(results, result_type), result_type)
        if errors:
            raise client_error(errors, site, partial)
        if batch_error and loader.load(node.graph).is_random:
            unknown = "(on one of these clients, by a random draw that a second run did not repeat)"
            blame = f"{batch_error.reason} {unknown}", batch_error.source
            raise client_error(dict.fromkeys(site.serves, blame), site, None)
        return partial.internal_representation

    def _fold(self, fold: Fold, argument: Any) -> Any:
        total, cohort = argument
        if fold.shortcut and self._device is None:
            return fold.shortcut(total, cohort, fold.size)
        leaves = batching.fold_at_once(fold.function, values.leaves(argument), fold.size)
        if leaves is not None:
            return structure.pack_sequence_as(fold.function.type_signature.result, leaves)
        for member in values.from_cohort(cohort, fold.size):
            total = self._call(fold.function, structure.unnamed(total, member))
        return total


def client_error(
    errors: Mapping[int, tuple[str, SourceLine | None]], site: Site, partial: Any
) -> ClientError:
    error = ClientError(ClientFailure(at, site.label(at), *why) for at, why in errors.items())
    error._partial = partial
    return error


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
