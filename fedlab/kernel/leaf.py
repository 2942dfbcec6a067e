"""The executor at the bottom of a stack, which holds real values and runs local functions."""

from typing import Any

from fedlab.kernel import base, local_function
from fedlab.kernel.base import Executor, HeldValue
from fedlab.language import structure, types
from fedlab.language.errors import ComputationError
from fedlab.language.types import FederatedType, Type


class LeafValue(HeldValue):
    """Tensors in nested `Struct`s, or a function."""

    async def compute(self) -> Any:
        return self.internal_representation


class LeafExecutor(Executor):
    """Does each operation at once, on the calling thread."""

    value_class: type[LeafValue] = LeafValue

    def prepare_value(self, value: Any, type_spec: Type) -> Any:
        """A value in the form in which this leaf holds it."""
        return value

    def run_function(self, function: Any, argument: Any) -> Any:
        return local_function.call(function, argument)

    async def create_value(self, value: Any, type_spec: Any = None) -> LeafValue:
        value, type_spec = base.typed(value, type_spec)
        if types.contains(type_spec, FederatedType):
            raise TypeError(
                f"{type(self).__name__} cannot hold {type_spec}: placed values need a "
                "FederatingExecutor."
            )
        return self.value_class(self.prepare_value(value, type_spec), type_spec)

    async def create_call(self, fn: Any, arg: Any = None) -> LeafValue:
        function = base.own(fn, self.value_class).internal_representation
        argument = None if arg is None else base.own(arg, self.value_class).internal_representation
        result_type = base.result_type(fn, arg)
        try:
            return self.value_class(self.run_function(function, argument), result_type)
        except ComputationError as error:
            error.step = function.name
            raise

    async def create_struct(self, elements: Any) -> LeafValue:
        struct, struct_type = base.own_elements(elements, self.value_class)
        held = [element.internal_representation for element in struct]
        return self.value_class(structure.with_values(struct, held), struct_type)

    async def create_selection(self, source: Any, index: int) -> LeafValue:
        position, element_type = base.selected(base.own(source, self.value_class), index)
        return self.value_class(source.internal_representation[position], element_type)
