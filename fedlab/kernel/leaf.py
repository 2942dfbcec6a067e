"""The executor at the bottom of a stack, which holds real values and runs local functions."""

from fedlab.kernel import base, local_function
from fedlab.kernel.base import Elements, Executor, ExecutorValue, HeldValue
from fedlab.language import ir, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import ComputationError
from fedlab.language.types import FederatedType, Type, TypeSpec


class LeafValue(HeldValue):
    """Tensors in nested `Struct`s, or a function."""

    async def compute(self) -> PythonValue:
        return self.internal_representation


class LeafExecutor(Executor):
    """Does each operation at once, on the calling thread."""

    value_class: type[LeafValue] = LeafValue
    only_calls_wait = True

    def prepare_value(self, value: object, type_spec: Type) -> PythonValue:
        """A value in the form in which this leaf holds it."""
        return value

    def is_short(self, function: object) -> bool:
        """Whether loading or calling it takes less time than the way to another thread and back."""
        return False

    def goes_to_the_caller(self, function: object) -> bool:
        """Whether it runs on the thread that waits for the call, and so needs none of the pool."""
        return False

    def run_function(self, function: object, argument: object) -> PythonValue:
        """Returns the result of a function on an argument, both as this leaf holds them."""
        assert isinstance(function, ir.Node)
        return local_function.call(function, argument)

    async def create_value(self, value: object, type_spec: TypeSpec | None = None) -> LeafValue:
        value, type_spec = base.typed(value, type_spec)
        if types.contains(type_spec, FederatedType):
            raise TypeError(
                f"{type(self).__name__} cannot hold {type_spec}: placed values need a "
                "FederatingExecutor."
            )
        return self.value_class(self.prepare_value(value, type_spec), type_spec)

    async def create_call(self, fn: ExecutorValue, arg: ExecutorValue | None = None) -> LeafValue:
        function = base.own(fn, self.value_class).internal_representation
        argument = None if arg is None else base.own(arg, self.value_class).internal_representation
        result_type = base.result_type(fn, arg)
        try:
            return self.value_class(self.run_function(function, argument), result_type)
        except ComputationError as error:
            error.step = function.name
            raise

    async def create_struct(self, elements: Elements) -> LeafValue:
        struct, struct_type = base.own_elements(elements, self.value_class)
        held = [element.internal_representation for element in struct]
        return self.value_class(structure.with_values(struct, held), struct_type)

    async def create_selection(self, source: ExecutorValue, index: int) -> LeafValue:
        source = base.own(source, self.value_class)
        position, element_type = base.selected(source, index)
        return self.value_class(source.internal_representation[position], element_type)
