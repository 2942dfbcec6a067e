"""Runs a round of training again, on the arguments that a trace recorded."""

import contextlib
import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from fedlab.frontend.computation import Computation
from fedlab.frontend.roster import Roster
from fedlab.graphs.data import dataset_bytes, values
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.kernel import call_state, local_function
from fedlab.language import faults, ir, source, structure
from fedlab.language.errors import MissingValueError, name_clients
from fedlab.language.placements import CLIENTS
from fedlab.language.programs import steps
from fedlab.language.types import FederatedType, SequenceType, StructType, Type, to_type
from fedlab.records import lookup, replaying, rounds
from fedlab.records.captured import measures
from fedlab.records.captured.values import Field, Origin, count_components
from fedlab.records.model import Replayer, Run, Step
from fedlab.records.queries import client_values
from fedlab.records.queries.batches import ClientBatches
from fedlab.records.queries.client_values import Side
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Batch
from fedlab.runtime import call
from fedlab.runtime.reference import Interpreter
from fedlab.runtime.replaying import origins
from fedlab.runtime.replaying.dataset_copies import pack_dataset
from fedlab.runtime.replaying.replay import copy_or_itself, recorded_row, replay
from fedlab.tracing import capture, print_capture, scopes, training


def replayer_of(comp: Computation, is_marked_as_round: bool) -> Replayer:
    info = training.info_of(comp)
    if not (info.layers if info else is_marked_as_round):
        # It may be a round of the user's own loop. Most are not, so the trace does not keep it.
        by_hand = _RoundReplayer(weakref.ref(comp.to_building_block()), None)
        return Replayer(replay, origins.find_origin, pack_dataset, by_hand)
    program, _ = capture.kept(comp.to_building_block())
    return Replayer(replay, _origin_in_round, pack_dataset, _RoundReplayer(lambda: program, info))


def _origin_in_round(run: Run, step: Step, position: int | None) -> Origin | None:
    """In a client's training the line is one of the framework's, so this adds the batch."""
    origin = origins.find_origin(run, step, position)
    assert run.replayer and run.replayer.round
    info = run.replayer.round.info
    if not (info and step.name == info.step and position is not None):
        return origin
    try:
        replayed = ClientBatches(run, position, whole=False)
    except Exception:  # The data may be at a worker, or a layer may not run eagerly.
        return origin
    if replayed.first_bad is None:
        return origin
    origin = origin or Origin("", None, from_dataset=replayed.is_from_data)
    return dataclasses.replace(origin, batch=replayed.explanation())


@dataclasses.dataclass(frozen=True)
class _RoundReplayer:
    program: Callable[[], ir.Node | None]
    info: AlgorithmInfo | None

    @property
    def carries_state(self) -> bool:
        program = self.program()
        signature = cast(Any, program.type_signature) if program is not None else None
        if not (signature and isinstance(signature.parameter, StructType) and signature.parameter):
            return False
        result = signature.result
        returned = [result, *(result[:1] if isinstance(result, StructType) else ())]
        return any(map(signature.parameter[0].is_assignable_from, returned))

    def watch(self, run: Run, step: Step, position: int, on_batch: Callable[[Batch], None]) -> None:
        with training.watched(on_batch):
            replaying.replay(run, step, position)

    def is_random(self, dataset: Any) -> bool:
        if dataset is None or isinstance(dataset, ArraySequence):
            return False
        try:
            return dataset_bytes.independent_copy(dataset, to_type(dataset.element_spec))[1]
        except TypeError:  # It calls Python, so only a comparison of the results can tell.
            return False

    def states(self, run: Run, cohorts: Iterable[Sequence[int]]) -> Iterator[Any]:
        program = self.program()
        assert program is not None
        return map(_Rerun(run, program, self.info).state, cohorts)

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        with training.unrecorded(), faults.faults():  # The user's own faults count no call here.
            yield


class _Rerun:
    """An algorithm's clients do not hear of each other, so each one's result serves any cohort.

    It comes from the trace if that has it. Then it is exact, even for data that shuffles itself.
    """

    def __init__(self, run: Run, program: ir.Node, info: AlgorithmInfo | None) -> None:
        self._run, self._program, self._info = run, program, info
        self._signature = cast(Any, program.type_signature)
        arguments = [step for step in run.final_steps if step.kind == "argument"]
        sides = [client_values.side_of(run, step, inputs=False) for step in arguments]
        self._fields = [(side, field) for side in sides for field in side.value.fields()]
        if len(self._fields) != count_components(self._signature.parameter):
            raise MissingValueError(
                f"The trace has no arguments for {rounds.which_call(run)}, which ended too early."
            )
        step = lookup.step_named(run, info.step) if info else None
        recorded = run.step_values.get(step.id) if step else None
        self._sent = recorded.output if recorded else None
        self._results: dict[int, list[Any]] = {}

    def state(self, cohort: Sequence[int]) -> Any:
        """With nobody it is the state from before the round."""
        labels = tuple(self._run.clients[at] for at in cohort)
        parameter, result = self._signature.parameter, self._signature.result
        for position in cohort:
            self._recall(position)
        argument = self._argument(parameter, iter(self._fields), cohort)
        if not cohort:
            return call.to_python(argument[0], parameter[0], Roster((), ""))
        turns = iter(cohort)

        def run(function: ir.LocalFunction, given: Any) -> Any:
            if self._info and steps.function_name(function) == self._info.step:
                return self._result_of(next(turns), function, given)
            return local_function.call(function, given)

        prints = print_capture.PrintBuffer()  # They were shown when the round ran.
        with call_state.changed(scope=scopes.Scope(None), prints=prints, caller=None):
            returned = Interpreter(labels, run).evaluate(self._program, {}).value(argument)
        if isinstance(result, StructType) and not parameter[0].is_assignable_from(result):
            returned, result = returned[0], result[0]
        return call.to_python(returned, result, Roster(labels, ""))

    def _recall(self, position: int) -> None:
        if self._sent and position not in self._results:
            rows = [series.row(position) for series in self._sent.series]
            if all(isinstance(row, np.ndarray) for row in rows):
                self._results[position] = rows

    def _result_of(self, position: int, function: ir.LocalFunction, given: Any) -> Any:
        if position not in self._results:
            result = structure.map_structure(values.to_numpy, local_function.call(function, given))
            self._compare(position, structure.flatten(result["update"]))
            self._results[position] = structure.flatten(result)
        return structure.pack_sequence_as(function.type_signature.result, self._results[position])

    def _compare(self, position: int, update: Sequence[Any]) -> None:
        summary = self._run.summary
        if summary and summary.norms is not None and summary.answered[position]:
            norms = [measures.careful_norm(np.ravel(layer)) for layer in update]
            slack = 1e-2 * np.nan_to_num(summary.norms[position], posinf=0).max()
            if not np.allclose(norms, summary.norms[position], 0, slack, equal_nan=True):
                source.warn(
                    f"The trace lacks the update of {name_clients([self._run.clients[position]])}, "
                    "and training it again gave another. Its data may shuffle itself."
                )

    def _argument(
        self, spec: Type, fields: Iterator[tuple[Side, Field]], cohort: Sequence[int]
    ) -> Any:
        """In the interpreter's form, for these clients alone."""
        if isinstance(spec, StructType):
            parts = [self._argument(part, fields, cohort) for part in spec]
            return structure.with_values(spec, parts)
        own = list(itertools.islice(fields, count_components(spec)))
        member = spec.member if isinstance(spec, FederatedType) else spec

        def at(position: int | None) -> Any:
            return structure.pack_sequence_as(member, [self._row(*one, position) for one in own])

        if isinstance(spec, FederatedType) and spec.placement is CLIENTS and not spec.all_equal:
            return list(map(at, cohort))
        return at(None)

    def _row(self, side: Side, field: Field, position: int | None) -> Any:
        if isinstance(field.type, SequenceType) and position in self._results:
            return None  # Nothing reads it, and it may be at a worker.
        return recorded_row(side, field, position, copy_or_itself)
