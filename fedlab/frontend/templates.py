"""Shapes that federated algorithms share: a state, and a computation that moves it one round on."""

from typing import Any, NamedTuple

from fedlab.frontend.computation import Computation
from fedlab.language import structure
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
    """`state = initialize()`, then `state = next(state, ...)` for each round.

    `next_fn` takes the state first, and returns it, alone or as the first of several results.
    `next_is_multi_arg` says that a struct that it takes is several arguments, and not the state.
    """

    def __init__(
        self,
        initialize_fn: Computation,
        next_fn: Computation,
        next_is_multi_arg: bool | None = None,
    ) -> None:
        for role, fn in (("initialize_fn", initialize_fn), ("next_fn", next_fn)):
            if not isinstance(fn, Computation):
                raise TypeError(f"{role} must be a computation with declared types, not {fn!r}.")
        first = initialize_fn.type_signature
        if first.parameter is not None:
            raise TemplateInitFnParamNotEmptyError(
                f"initialize_fn takes nothing, not {first.parameter}."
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
                f"initialize_fn returns {first.result}, so next_fn must take that first, but it "
                f"takes {taken}."
            )
        if not any(map(state.is_assignable_from, _whole_or_first(returned))):
            raise TemplateStateNotAssignableError(
                f"next_fn takes the state {state}, so it must return that first, but it returns "
                f"{returned}."
            )
        self._initialize_fn, self._next_fn, self._state_type = initialize_fn, next_fn, state

    @property
    def initialize(self) -> Computation:
        return self._initialize_fn

    @property
    def next(self) -> Computation:
        return self._next_fn

    @property
    def state_type(self) -> Type:
        return self._state_type

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with next: {self.next.type_signature}>"


def _whole_or_first(type_spec: Type | None) -> list[Type]:
    if type_spec is None:
        return []
    return [type_spec, *type_spec[:1]] if isinstance(type_spec, StructType) else [type_spec]


class MeasuredProcessOutput(NamedTuple):
    """The next state, what the round produced, and what it measured on the way."""

    state: Any
    result: Any
    measurements: Any


class MeasuredProcess(IterativeProcess):
    """A process whose `next` returns a `MeasuredProcessOutput`."""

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
                f"next_fn must return a MeasuredProcessOutput, but returns {returned}."
            )
        if not self.state_type.is_assignable_from(returned[0]):
            raise TemplateStateNotAssignableError(
                f"next_fn takes the state {self.state_type}, but returns the state {returned[0]}."
            )


class AggregationProcess(MeasuredProcess):
    """A measured process that takes the state and a value at `CLIENTS`, and aggregates the value.

    The state, the result and the measurements are at `SERVER`. A third argument is a weight.
    """

    def __init__(self, initialize_fn: Computation, next_fn: Computation) -> None:
        super().__init__(initialize_fn, next_fn, next_is_multi_arg=_takes_several(next_fn))
        taken: Any = next_fn.type_signature.parameter
        returned: Any = next_fn.type_signature.result
        _check_placed("The state", initialize_fn.type_signature.result, SERVER)
        if not _takes_several(next_fn):
            raise TemplateNextFnNumArgsError(f"next_fn takes the state and a value, not {taken}.")
        _check_placed("The value", taken[1], CLIENTS)
        for leaf in [leaf for extra in taken[2:] for leaf in structure.flatten(extra)]:
            _check_placed("Each further argument", leaf, None)
        _check_placed("The result", returned[1], SERVER)
        _check_placed("The measurements", returned[2], SERVER)

    @property
    def is_weighted(self) -> bool:
        taken: Any = self.next.type_signature.parameter
        return len(taken) == 3


def _takes_several(next_fn: Computation) -> bool:
    taken = getattr(getattr(next_fn, "type_signature", None), "parameter", None)
    return isinstance(taken, StructType) and len(taken) > 1


def _check_placed(subject: str, type_spec: Type, placement: Placement | None) -> None:
    if not isinstance(type_spec, FederatedType):
        raise AggregationNotFederatedError(f"{subject} must be one placed value, not {type_spec}.")
    if placement not in (None, type_spec.placement):
        raise AggregationPlacementError(f"{subject} must be at {placement}, not {type_spec}.")
