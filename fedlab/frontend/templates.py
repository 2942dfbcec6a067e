"""Classes for algorithms that keep a state from round to round."""

from typing import Any, NamedTuple

from fedlab.frontend.computation import Computation
from fedlab.language import structure
from fedlab.language.aliases import PythonValue
from fedlab.language.placements import CLIENTS, SERVER, Placement
from fedlab.language.types import FederatedType, StructType, Type


class TemplateInitFnParamNotEmptyError(TypeError):
    """`initialize_fn` takes an argument."""


class TemplateStateNotAssignableError(TypeError):
    """A state that one function returns does not fit the function that takes it."""


class TemplateNotMeasuredProcessOutputError(TypeError):
    """`next_fn` does not return a `MeasuredProcessOutput`."""


class TemplateNextFnNumArgsError(TypeError):
    """`next_fn` takes too few arguments."""


class AggregationNotFederatedError(TypeError):
    """An aggregation process takes or returns a value with no placement."""


class AggregationPlacementError(TypeError):
    """An aggregation process has a value in the wrong place."""


class IterativeProcess:
    """An algorithm that runs in rounds: `state = initialize()`, then `state = next(state, ...)`.

    Args:
        initialize_fn: A computation with no parameter that returns the first state.
        next_fn: A computation whose first parameter is the state. It returns the new state,
            alone or as the first of several results.
        next_is_multi_arg: True if the struct that `next_fn` takes is several arguments, and False
            if it is the state. By default the types decide.

    Example:
        >>> import fedlab as fl
        >>> initialize = fl.federated_computation(lambda: fl.federated_value(0, fl.SERVER))
        >>> @fl.federated_computation(fl.type_at_server(int), fl.type_at_clients(int))
        ... def add_round(total, values):
        ...     return total + fl.federated_sum(values)
        >>> process = fl.templates.IterativeProcess(initialize, add_round)
        >>> state = process.next(process.initialize(), [1, 2])
        >>> print(process.next(state, [10, 20]))
        33
    """

    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        for role, fn in (("initialize_fn", initialize_fn), ("next_fn", next_fn)):
            if not isinstance(fn, Computation):
                raise TypeError(f"`{role}` must be a computation with declared types, got {fn!r}.")
        first = initialize_fn.type_signature
        if first.parameter is not None:
            raise TemplateInitFnParamNotEmptyError(
                f"`initialize_fn` must have no parameter, got {first.parameter}."
            )
        taken, returned = next_fn.type_signature.parameter, next_fn.type_signature.result
        options = _whole_or_first(taken)
        if next_is_multi_arg is not None:
            options = options[1:] if next_is_multi_arg else options[:1]
        state = next(
            (option for option in options if option.is_assignable_from(first.result)), None
        )
        if state is None:
            raise TemplateStateNotAssignableError(
                f"`next_fn` must take the state {first.result} from `initialize_fn` as its first "
                f"parameter, but it takes {taken}."
            )
        if not any(map(state.is_assignable_from, _whole_or_first(returned))):
            raise TemplateStateNotAssignableError(
                f"`next_fn` must return the state {state} as its first result, but it returns "
                f"{returned}."
            )
        self._initialize_fn, self._next_fn, self._state_type = initialize_fn, next_fn, state

    @property
    def initialize(self) -> Computation:
        """The computation that returns the first state."""
        return self._initialize_fn

    @property
    def next(self) -> Computation:
        """The computation that runs one round."""
        return self._next_fn

    @property
    def state_type(self) -> Type:
        """The type of the state, as `next` takes it."""
        return self._state_type

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with next: {self.next.type_signature}>"


def _whole_or_first(type_spec: Type | None) -> list[Type]:
    if type_spec is None:
        return []
    return [type_spec, *type_spec[:1]] if isinstance(type_spec, StructType) else [type_spec]


class MeasuredProcessOutput(NamedTuple):
    """What one round of a `MeasuredProcess` returns.

    Args:
        state: The state for the next round.
        result: What the round produced.
        measurements: Metrics of the round, or `()` if there are none.
    """

    state: PythonValue
    result: PythonValue
    measurements: PythonValue


class MeasuredProcess(IterativeProcess):
    """An `IterativeProcess` whose rounds also return a result and measurements.

    Args:
        initialize_fn: A computation with no parameter that returns the first state.
        next_fn: A computation that takes the state first, and returns a `MeasuredProcessOutput`.
        next_is_multi_arg: As for `IterativeProcess`.

    Example:
        >>> import fedlab as fl
        >>> @fl.tf_computation(int)
        ... def step(count):
        ...     return fl.templates.MeasuredProcessOutput(count + 1, 10 * count, ())
        >>> process = fl.templates.MeasuredProcess(fl.tf_computation(lambda: 1), step)
        >>> output = process.next(process.initialize())
        >>> print(output.state, output.result)
        2 10
    """

    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg)
        returned = next_fn.type_signature.result
        if not (
            isinstance(returned, StructType) and returned.python_container is MeasuredProcessOutput
        ):
            raise TemplateNotMeasuredProcessOutputError(
                f"`next_fn` must return a MeasuredProcessOutput, but returns {returned}."
            )
        if not self.state_type.is_assignable_from(returned[0]):
            raise TemplateStateNotAssignableError(
                f"`next_fn` takes the state {self.state_type}, but returns the state {returned[0]}."
            )


class AggregationProcess(MeasuredProcess):
    """A `MeasuredProcess` that combines values from the clients into a result at the server.

    Args:
        initialize_fn: A computation with no parameter that returns the first state, at the server.
        next_fn: A computation that takes the state, a value at the clients, and optionally a
            weight. It returns a `MeasuredProcessOutput` whose three parts are at the server.

    Example:
        >>> import fedlab as fl
        >>> initialize = fl.federated_computation(lambda: fl.federated_value((), fl.SERVER))
        >>> @fl.federated_computation(fl.type_at_server(()), fl.type_at_clients(int))
        ... def add_up(state, values):
        ...     total, largest = fl.federated_sum(values), fl.federated_max(values)
        ...     return fl.templates.MeasuredProcessOutput(state, total, largest)
        >>> process = fl.templates.AggregationProcess(initialize, add_up)
        >>> output = process.next(process.initialize(), [1, 2, 3])
        >>> print(output.result, output.measurements)
        6 3
    """

    def __init__(self, initialize_fn: Computation, next_fn: Computation) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=_takes_several(next_fn))
        taken: Any = next_fn.type_signature.parameter
        returned: Any = next_fn.type_signature.result
        _check_placed("The state", initialize_fn.type_signature.result, SERVER)
        if not _takes_several(next_fn):
            raise TemplateNextFnNumArgsError(
                f"`next_fn` must take the state and a value, got {taken}."
            )
        _check_placed("The value", taken[1], CLIENTS)
        for component in [
            component for extra in taken[2:] for component in structure.flatten(extra)
        ]:
            _check_placed("Each further argument", component, None)
        _check_placed("The result", returned[1], SERVER)
        _check_placed("The measurements", returned[2], SERVER)

    @property
    def is_weighted(self) -> bool:
        """Whether `next` takes a weight as its third argument."""
        taken: Any = self.next.type_signature.parameter
        return len(taken) == 3


def _takes_several(next_fn: Computation) -> bool:
    taken = getattr(getattr(next_fn, "type_signature", None), "parameter", None)
    return isinstance(taken, StructType) and len(taken) > 1


def _check_placed(subject: str, type_spec: Type, placement: Placement | None) -> None:
    if not isinstance(type_spec, FederatedType):
        raise AggregationNotFederatedError(f"{subject} must be one placed value, got {type_spec}.")
    if placement not in (None, type_spec.placement):
        raise AggregationPlacementError(f"{subject} must be at {placement}, got {type_spec}.")
