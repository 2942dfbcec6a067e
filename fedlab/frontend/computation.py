"""What the decorators return: computations with one type, and those staged for each type."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from fedlab.frontend import builder, parameters, symbols
from fedlab.frontend.parameters import Parameters
from fedlab.graphs import has_tensorflow, not_converted, tf
from fedlab.graphs.data import conversion
from fedlab.graphs.defining import staging
from fedlab.graphs.running import eager, loader
from fedlab.kernel import local_function
from fedlab.language import ir, python_values, source, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.context_stack import get_context_stack
from fedlab.language.errors import short_tracebacks
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.type_system import containers
from fedlab.language.types import SequenceType, StructType, Type
from fedlab.python_steps import values
from fedlab.python_steps.function import PythonFunction, is_running

if TYPE_CHECKING:
    from fedlab.views.graphics.picture import Picture

_MAX_INSTANCES = 64
_KINDS: dict[type, str] = {ir.CompiledComputation: "tf", PythonFunction: "python"}


class Stager(NamedTuple):
    """Turns a Python function into IR. `kind` is the first word of its decorator's name."""

    kind: str
    stage: Callable[[Callable[..., Any], str, Parameters], ir.Node]


class Computation(BaseComputation):
    """A function with a type, as the decorators return it. A call runs in the current context.

    Args:
        node: Its IR, which must have a function type.
        parameters: The names of its Python parameters. Only the decorators pass this.

    Example:
        >>> import fedlab as fl
        >>> double = fl.tf_computation(lambda x: 2 * x, int)
        >>> print(double.type_signature, double(21))
        (int32 -> int32) 42
    """

    def __init__(self, node: ir.Node, parameters: Parameters | None = None) -> None:
        super().__init__(node)
        taken = self.type_signature.parameter
        names = () if taken is None else (getattr(node, "parameter_name", "arg"),)
        self.declared_parameters = parameters or Parameters(names, taken)
        self._kind = _KINDS.get(type(node), "federated")

    @classmethod
    def from_building_block(cls, building_block: ir.Node) -> Computation:
        """Makes a computation from its IR.

        Args:
            building_block: A node of a function type.

        Returns:
            The computation.
        """
        return cls(building_block)

    def _node_for(self, parameter: Type | None, several: bool | None = None) -> ir.Node:
        return self._node

    def dataflow(self) -> Picture:
        """Returns a picture of its steps, and of the values that flow between them."""
        from fedlab.views.pictures.steps.dataflow import dataflow

        return dataflow(self._node)

    @short_tracebacks()
    @not_converted
    def __call__(self, *args: object, **kwargs: object) -> PythonValue:
        return self._call(self.declared_parameters.pack(self.__name__, args, kwargs))

    def _call(self, argument: Any) -> Any:
        if builder.current():
            return symbols.call(self._node, argument)
        if has_tensorflow() and (tf.inside_function() or eager.is_on()):
            return _call_in_graph(self, argument)
        if is_running() and isinstance(self._node, ir.LocalFunction):
            return _call_in_python_step(self, self._node, argument)
        if self._node.free_names:
            raise TypeError(
                f"{self.__name__} uses values of the federated computation in which it was "
                "defined, so it can be called only there."
            )
        return get_context_stack().current.invoke(self, argument)

    def __repr__(self) -> str:
        return f"<{self._kind}_computation {self.__name__}: {self.type_signature}>"

    def _repr_html_(self) -> str:
        from fedlab.views.pictures.steps.dataflow import computation_html

        return computation_html(self._node)


def _call_in_python_step(computation: Computation, node: ir.LocalFunction, argument: Any) -> Any:
    """It is a part of the step that is running, and no call of its own."""
    given = [
        conversion.convert(one.value, one.type, f"The argument {one.name!r} of {node.name}")
        for one in computation.declared_parameters.arguments(argument)
    ]
    packed = structure.unnamed(*given) if len(given) > 1 else next(iter(given), None)
    if isinstance(node, PythonFunction):
        return values.for_python(node.load().run(packed), node.type_signature.result)
    return values.for_python(local_function.call(node, packed), node.type_signature.result)


def _call_in_graph(computation: Computation, argument: Any) -> Any:
    node, name = computation.to_building_block(), computation.__name__
    if not isinstance(node, ir.CompiledComputation):
        if isinstance(node, PythonFunction):
            raise TypeError(
                f"{name} is a python_computation, so TensorFlow or JAX code cannot call it. Call "
                "one after the other in a federated computation."
            )
        raise TypeError(f"{name} is a federated computation, so TensorFlow code cannot call it.")
    if source.is_below(f"{os.sep}jax{os.sep}"):
        raise TypeError(f"JAX code cannot call the computation {name}. Share a plain function.")
    tensors = []
    for given in computation.declared_parameters.arguments(argument):
        subject = f"The argument {given.name!r} of {name}"
        tensors += _graph_inputs(given.value, given.type, subject)
    python = node.graph.python if eager.is_on() else None
    outputs = python(tensors) if python else loader.call_in_graph(node.graph, tensors)
    return staging.unpack(outputs, node.type_signature.result)


def _graph_inputs(value: Any, wanted: Type, subject: str) -> list[Any]:
    with python_values.explained(subject):
        if isinstance(wanted, StructType):
            pairs = zip(python_values.fields(value, wanted), wanted, strict=True)
            return [tensor for pair in pairs for tensor in _graph_inputs(*pair, subject)]
        if isinstance(wanted, SequenceType) and isinstance(value, tf.data.Dataset):
            conversion.check_dataset(value, wanted)
        elif any(map(tf.is_tensor, tf.nest.flatten(value))):
            value = tf.convert_to_tensor(value)
            if not wanted.is_assignable_from(given := python_values.infer_type(value)):
                raise TypeError(f"{subject}: expected {wanted}, but got {given}.")
        else:
            value = conversion.convert(value, wanted, subject)
    return staging.pack(value, wanted)


def define(
    stager: Stager,
    function: Callable[..., Any],
    parameter: Type | None,
    several: bool | None = None,
) -> Computation:
    name = name_of(function)
    declared = parameters.declare(function, name, parameter, several)
    computation = Computation(stager.stage(function, name, declared), declared)
    computation._kind = stager.kind
    _take_identity(computation, function)
    return computation


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _take_identity(computation: Any, function: Callable[..., Any]) -> None:
    """Lets `help` and a notebook's tooltips describe the user's function."""
    computation.__doc__ = function.__doc__
    computation.__signature__ = inspect.signature(function)


class PolymorphicComputation:
    """A computation declared without types. It is staged once for each type that it meets."""

    def __init__(self, stager: Stager, function: Callable[..., Any]) -> None:
        self._stager = stager
        self._function = function
        self._instances: dict[Any, Computation] = {}
        self.__name__ = name_of(function)
        _take_identity(self, function)

    def fn_for_argument_type(self, parameter: types.TypeSpec | None) -> Computation:
        """Stages the function for one type.

        Args:
            parameter: The type of its parameter, or a struct type for several.

        Returns:
            A computation with that type.
        """
        return self._instance(None if parameter is None else types.to_type(parameter), None)

    def _instance(self, parameter: Type | None, several: bool | None) -> Computation:
        # Equal types may differ in their containers and known shapes, and the function can tell.
        parts = () if parameter is None else types.walk(parameter)
        hidden = tuple(vars(p).get("python_container") or vars(p).get("known_shape") for p in parts)
        key = parameter, several, hidden
        if key not in self._instances:
            if len(self._instances) >= _MAX_INSTANCES:
                del self._instances[next(iter(self._instances))]
            self._instances[key] = define(self._stager, self._function, parameter, several)
        return self._instances[key]

    def _node_for(self, parameter: Type | None, several: bool | None = None) -> ir.Node:
        return self._instance(parameter, several).to_building_block()

    @short_tracebacks()
    @not_converted
    def __call__(self, *args: object, **kwargs: object) -> PythonValue:
        every, required = parameters.python_parameters(self._function, self.__name__)
        if len(args) == 1 and not kwargs and len(required) > 1 and _is_struct(args[0]):
            given = {"all": args[0]}
        else:
            try:
                given = inspect.signature(self._function).bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{self.__name__}({', '.join(every)}): {error}.") from None
        several = len(given) > 1
        packed = structure.Struct(given.items()) if several else next(iter(given.values()))
        return self._instance(type_of(packed), several)._call(packed)

    def __repr__(self) -> str:
        names = ", ".join(inspect.signature(self._function).parameters)
        return f"<polymorphic computation {self.__name__}({names}): typed by each use>"


# What an operator takes as a function. A `Value` is one if it has a function type.
ComputationLike = Computation | PolymorphicComputation | symbols.Value


def _is_struct(value: Any) -> bool:
    if isinstance(value, symbols.Value):
        return isinstance(value.type_signature, StructType)
    return containers.elements_of(value) is not None


def type_of(value: Any) -> Type:
    return (
        symbols.to_node(value).type_signature
        if builder.current()
        else python_values.infer_type(value)
    )
