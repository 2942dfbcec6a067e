"""Records what goes into each step of a call, and what comes out."""

import contextlib
import functools
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fedlab.kernel import call_state, partial_results
from fedlab.kernel.call_state import current_site
from fedlab.language import ir, structure, types
from fedlab.language.errors import ClientError, NonFiniteError
from fedlab.language.programs.steps import StepSummary
from fedlab.language.types import FederatedType, StructType, Type
from fedlab.records import footprint, nonfinite
from fedlab.records.captured import evidence
from fedlab.records.captured.series import Absent, Series
from fedlab.records.captured.values import Captured, StepValues, count_components, map_series
from fedlab.records.model import Step
from fedlab.tracing import accumulation, scopes, snapshot, training
from fedlab.tracing.notes import note
from fedlab.tracing.recorder import Recorder, describe_error
from fedlab.tracing.snapshot import Quota

T = TypeVar("T")

_FUNCTION_BYTES = 64 * 1024  # Of its code and its lines, apart from its graph.
_kept_forms: weakref.WeakKeyDictionary[ir.Node, tuple[ir.Node, dict[int, int]]] = (
    weakref.WeakKeyDictionary()
)


async def run_step(
    work: Callable[[], Awaitable[T]],
    function: Any = None,
    argument: Any = None,
    values: StepValues | None = None,
) -> T:
    """Does the work of the current step, which calls one of the root's values on another.

    `values` is the step's record, if that has its input already.
    """
    state = call_state.current()
    recorder, _, step, _, _ = state.scope or scopes.current()
    try:
        if recorder is None or step is None or not recorder.captures:
            return await work()
        return await _StepCapture(recorder, step, function, argument, values).over(work)
    finally:
        if state.prints:
            state.prints.end_step(step)


class _StepCapture:
    def __init__(
        self,
        recorder: Recorder,
        step: Step,
        function: Any,
        argument: Any,
        values: StepValues | None,
    ) -> None:
        self._recorder, self._step = recorder, step
        self._function, self._argument = function, argument
        self._values = recorder.run.step_values[step.id] = values or StepValues()
        self._node: ir.Node | None = None
        self._given: Any = None

    async def over(self, work: Callable[[], Awaitable[T]]) -> T:
        if not self._values.input and (self._function is not None or self._argument is not None):
            try:  # noqa: SIM105 (`suppress` is slower)
                await self._note_input()
            except Exception:  # Recording must never be what fails.
                pass
        try:
            result = await work()
        except ClientError as error:
            if (partial := partial_results.take(error)) is not None:
                self._values.output = await self._capture(partial)
                if self._recorder.is_short_of_room:
                    await self._summarize_unkept(partial)
            first = current_site().holds.start  # A chunk's values count from its own first client.
            await self._keep_evidence([item.position - first for item in error.failures], None)
            raise
        except Exception:
            await self._keep_evidence([0], None)
            raise
        if self._step.kind != "result":
            await self._note_output(result)
        return result

    async def _note_input(self) -> None:
        step, argument, given = self._step, self._argument, None
        applied = self._function if step.kind == "local" and step.operator is None else None
        if step.kind == "eval":
            applied = argument
        elif step.operator in ("federated_map", "sequence_map"):
            if elements := _elements_of(argument):
                applied, given = elements[0], await self._capture(elements[1])
            else:
                applied, given = argument, (await self._capture(argument)).element(1)
        elif argument is not None:
            given = await self._capture(argument)
        self._given = given
        if applied is not None:
            self._node = await _function_in(applied)
        with_input(self._values, step, self._node, given)

    async def _note_output(self, result: Any) -> None:
        step, given = self._step, self._given
        if step.kind == "select" and isinstance(self._node, ir.Lambda):
            given = given.element(self._node.result.index)  # type: ignore[attr-defined]
        elif step.kind not in ("zip", "place") and step.operator != "federated_broadcast":
            given = None
        if given:  # It was only moved.
            note(result).captured = Captured(result.type_signature, given.series)
        recorder = self._recorder
        self._values.output = await self._capture(result)
        if recorder.is_short_of_room:
            await self._summarize_unkept(result)
        if step.kind == "aggregate":
            # A worker tells of a sum too, which it runs as an aggregation like any other.
            origins = accumulation.take_origins(len(recorder.run.clients))
            if step.operator == "federated_aggregate":
                self._values.origins.update(origins)
        if recorder.stops_at_nonfinite or recorder.is_short_of_room:
            await self._look_for_flaw(result)

    async def _look_for_flaw(self, result: Any) -> None:
        recorder, step = self._recorder, self._step
        for only_nan, earliest in recorder.first_flawed_step.items():
            stops = recorder.stops_at_nonfinite == ("nan" if only_nan else True)
            could_be_first = recorder.is_short_of_room and step.id < earliest
            flaw = (
                nonfinite.flaw_in(recorder.run, step, only_nan) if stops or could_be_first else None
            )
            if flaw:
                recorder.first_flawed_step[only_nan] = step.id
                await self._keep_evidence(list(flaw.positions or [0]), result)
                if stops:
                    raise NonFiniteError(
                        f"{step.name} gave {'a NaN' if only_nan else 'a NaN or an Inf'}."
                    )

    async def _capture(self, value: Any) -> Captured:
        own = note(value)
        if own.captured is None:
            recorder = self._recorder
            series, whole = await _series_of(value, Quota(recorder.room))
            recorder.is_short_of_room |= not whole
            recorder.hold(series)
            own.captured = Captured(value.type_signature, tuple(series))
        return own.captured

    async def _summarize_unkept(self, result: Any) -> None:
        if self._values.output:
            with contextlib.suppress(Exception):  # Such as a lost worker.
                await training.summarize_unkept(self._step, result, self._values.output)

    async def _keep_evidence(self, positions: list[int], result: Any) -> None:
        """Reads again, for the clients at fault, the values that had no room."""
        recorder = self._recorder
        values = [value for value in (self._argument, result) if value is not None]
        if not recorder.is_short_of_room or not values:
            return
        captured = [await self._capture(value) for value in values]
        first = [series for one in captured for series in one.series]
        wanted = evidence.affordable(first, positions, recorder.room_for_evidence)
        if wanted:
            second = [s for value in values for s in (await _series_of(value, Quota(0, wanted)))[0]]
            recorder.room_for_evidence -= sum(
                footprint.merged(s.holdings() for s in second).values()
            )
            better = {
                id(old): old.with_rows_of(new) for old, new in zip(first, second, strict=True)
            }
            recorder.run.step_values = map_series(
                recorder.run.step_values, lambda s: better.get(id(s), s)
            )
            for value, one in zip(values, captured, strict=True):  # A later read adds to this one.
                note(value).captured = Captured(one.type, tuple(better[id(s)] for s in one.series))


def with_input(
    values: StepValues, step: Step | StepSummary, function: ir.Node | None, given: Captured | None
) -> StepValues:
    """Fills in the function that a step applies, and the data that it is given."""
    if function is not None and step.kind != "select":
        given = given and _as_parameter(given, function)
        if step.operator != "sequence_map":
            values.function, values.function_keeps = kept(function)
            values.had_function = True
    values.input = given and _operand(step, given)
    return values


async def _series_of(value: Any, quota: Quota) -> tuple[list[Series], bool]:
    try:
        return await snapshot.series_of(value, quota)
    except Exception as error:  # Such as a lost worker, which the next operation will meet.
        absent = Absent("withheld", f"reading it failed with {describe_error(error)}")
        return [Series.of_one(absent)] * count_components(value.type_signature), True


def _elements_of(value: Any) -> tuple[Any, ...]:
    """Those of a struct, if each is a value of the executor's by itself."""
    held = getattr(value, "internal_representation", None)
    is_split = isinstance(held, structure.Struct) and hasattr(held[0], "observer_note")
    return tuple(held) if is_split else ()  # type: ignore[arg-type]


async def _function_in(value: Any) -> ir.Node | None:
    """The function that a value is, or has as its first element."""
    entry = (await snapshot.contents(value, Quota(0)))[0]
    return entry if isinstance(entry, ir.Node) else None


def _as_parameter(given: Captured, function: Any) -> Captured:
    """Under the names, and in the containers, in which the function takes it."""
    member = function.type_signature.parameter
    if isinstance(given.type, FederatedType):
        return Captured(_placed_like(given.type, member, member.python_containers), given.series)
    return given if isinstance(given.type, types.SequenceType) else Captured(member, given.series)


@functools.lru_cache(256)
def _placed_like(other: FederatedType, member: Type, _containers: object) -> Type:
    """Equal types may differ in their containers, so those are a part of the cache's key."""
    return FederatedType(member, other.placement, other.all_equal)


@functools.lru_cache(256)
def _renamed(whole: StructType, _containers: object, *names: tuple[str, int]) -> Type:
    return types.struct_type([(name, whole[at]) for name, at in names], dict)


def _operand(step: Step | StepSummary, given: Captured) -> Captured:
    """The data that an operator works on, without its functions and settings."""
    if step.kind not in ("aggregate", "broadcast") or not isinstance(given.type, StructType):
        return given
    if step.kind == "broadcast":
        parts = ("keys", 0), ("server_value", 2)
    elif step.operator == "federated_mean":
        parts = ("value", 0), ("weight", 1)
    else:
        return given.element(0)
    series = tuple([one for _, at in parts for one in given.element(at).series])
    return Captured(_renamed(given.type, given.type.python_containers, *parts), series)


def kept(function: ir.Node) -> tuple[ir.Node, dict[int, int]]:
    """What a trace holds of a function, and the bytes of that, by the id of what holds them."""
    if not isinstance(function, ir.Lambda | ir.CompiledComputation):
        return function, {}
    if function not in _kept_forms:
        keeps = {}

        def release(node: ir.Node) -> ir.Node:
            if isinstance(node, ir.Literal):
                keeps[id(node)] = node.value.nbytes
            if not isinstance(node, ir.CompiledComputation):
                return node
            graph = node.graph.released
            keeps[id(graph)] = _FUNCTION_BYTES + len(graph.graph_def) * (20 if graph.owner else 1)
            return ir.CompiledComputation(
                graph, node.type_signature, name=node.name, location=node.location
            )

        _kept_forms[function] = ir.transform_upwards(function, release), keeps
    return _kept_forms[function]
