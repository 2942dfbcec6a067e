"""One call of a computation, as every context begins it: its arguments, its clients, its record."""

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fedlab.executors.factory import Cardinalities
from fedlab.fastpaths import switches
from fedlab.frontend.computation import Computation
from fedlab.frontend.roster import Roster, infer_roster
from fedlab.graphs.data import conversion
from fedlab.kernel import call_state, partial_results, subsets
from fedlab.kernel.interrupts import Interrupt
from fedlab.language import faults, ir, source, types
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import CardinalityError, NonFiniteError, name_clients
from fedlab.language.placements import CLIENTS
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.python_values import Argument
from fedlab.records import nonfinite
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.runtime.replaying import rerun
from fedlab.tracing import print_capture, scopes, sessions, training
from fedlab.tracing.recorder import Recorder, describe_error, now
from fedlab.views.trace import finding_of

CardinalityInferenceFn = Callable[[PythonValue, types.Type], Cardinalities]


class Invocation:
    """One call. It is made where the user calls, so it knows the line and who is recording."""

    def __init__(self, comp: BaseComputation, context_name: str) -> None:
        if not isinstance(comp, Computation):
            raise TypeError(f"Expected a computation with a type signature, got {comp!r}.")
        self.comp = comp
        self.at = source.caller()
        self.interrupt = Interrupt()
        self.unwound: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.prints = print_capture.PrintBuffer(keeps_notices=True)
        self._mark = mark = training.mark_of(comp)
        self._logs = sessions.listeners() if mark.is_recorded else []
        self.faults = faults.current() if faults.current() and _uses_clients(comp) else None
        self._draw: faults.Draw | None = None
        self._waits: list[tuple[str, float]] = []
        self.run = Run(
            name=comp.__name__,
            signature=str(comp.type_signature),
            computation=comp.serial_number,
            context=context_name,
            source=self.at,
            replayer=rerun.replayer_of(comp, bool(mark.training_round)) if self._logs else None,
        )
        self.run.training_round, self.run.after_round = mark.training_round, mark.after_round

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        recorder = None
        if self._logs:
            budget = max((log.budget for log in self._logs), key=lambda b: b.values_of_one_call)
            recorder = Recorder(self.run, budget, self._stopping().stop_at_nonfinite)
        self.run.start = now()
        stopped, scope = None, scopes.Scope(recorder)
        try:
            with call_state.changed(
                scope=scope,
                prints=self.prints,
                delays=self._waits,
                round=self._mark,
                switched_off=switches.switched_off(),
            ):
                yield
        except BaseException as error:
            self.run.error = describe_error(error)
            stopped = error if isinstance(error, NonFiniteError) else None
            partial_results.take(error)
            raise
        finally:
            self.prints.show(ended=True)
            if recorder:
                run = recorder.finish()
                if self._mark.summarizer:
                    run.summary = self._mark.summarizer.summary(run)
                if stopped:
                    self._complete(stopped, run)
                sessions.publish(run, self._logs)
            for message in self.prints.take_warnings():
                self.warn(message)

    def _stopping(self) -> RunLog:
        """The innermost log that wants the call to stop at a NaN, if any does."""
        return max(reversed(self._logs), key=lambda log: bool(log.stop_at_nonfinite))

    def _complete(self, error: NonFiniteError, run: Run) -> None:
        """Gives the finding its round and its line, now that the call is over."""
        log = self._stopping()
        numbered = dataclasses.replace(run, round=log.next_round(run))
        flaw = nonfinite.first_flaw([numbered], only_nan=log.stop_at_nonfinite == "nan")
        if flaw:
            error.finding = finding_of(flaw)
            error.args = (error.finding,)

    def warn(self, message: str) -> None:
        source.warn(message, self.at)

    def read_arguments(
        self, arg: Any, infer: CardinalityInferenceFn | None = None
    ) -> tuple[list[Argument], Roster | None]:
        """The arguments in the runtime's form, and the clients if the arguments tell."""
        given = self.comp.declared_parameters.arguments(arg)
        roster, parameter = infer_roster(given), self.comp.type_signature.parameter
        count = infer(arg, parameter).get(CLIENTS) if infer and parameter is not None else None
        if count is not None:
            roster = roster or Roster(range(count), "cardinality_inference_fn")
            if len(roster.labels) != count:
                raise CardinalityError(
                    f"cardinality_inference_fn counts {count} clients, but the {roster.origin} has "
                    f"{len(roster.labels)}."
                )
        arguments = []
        for item in given:
            subject = f"The argument {item.name!r} of {self.comp.__name__}"
            value = conversion.convert(
                item.value, item.type, subject, roster.labels if roster else None
            )
            arguments.append(Argument(item.name, value, item.type))
        return arguments, roster

    def settle_roster(self, roster: Roster | None, default: int, program: Computation) -> Roster:
        """Falls back on the context's count of clients, and records who they are."""
        if roster is None:
            roster = Roster(range(default), "default_num_clients" if default else "")
            if not default and _uses_clients(program):
                roster = Roster(range(0), "no argument at CLIENTS, and no default_num_clients")
                self.warn(
                    f"{program.__name__} uses CLIENTS, but no argument says how many there are, "
                    "so it runs with none. Set the count with "
                    "fl.contexts.local(default_num_clients=4), or with "
                    "%fedlab local --default-num-clients 4."
                )
        self.run.clients, self.run.clients_from = roster.labels, roster.origin
        self.prints.labels = roster.labels
        return roster

    def without_dropouts(
        self, arguments: Sequence[Argument], roster: Roster
    ) -> tuple[list[Argument], Roster]:
        """What is left of the call under `fl.faults`. A second attempt has the same faults."""
        labels = roster.labels
        if self.faults is None or not labels:
            return list(arguments), roster
        if self._draw is None:
            self._draw = draw = self.faults.draw(labels)
            if late := sorted(draw.delays, key=draw.delays.__getitem__, reverse=True):
                names = name_clients([labels[position] for position in late], 3)
                self._waits.append((f"waiting for {names}", draw.delays[late[0]]))
        if not self._draw.absent:
            self.faults.check_enough(self._draw, labels, self.comp.__name__)
            return list(arguments), roster
        kept = [position for position in range(len(labels)) if position not in self._draw.absent]
        left = dataclasses.replace(roster, labels=tuple(labels[at] for at in kept), invited=labels)
        self.run.dropped_out = tuple(labels[position] for position in self._draw.absent)
        self.settle_roster(left, 0, self.comp)
        self.faults.check_enough(self._draw, labels, self.comp.__name__)
        thinned = (subsets.only(item.value, item.type, kept) for item in arguments)
        pairs = zip(arguments, thinned, strict=True)
        return [dataclasses.replace(item, value=value) for item, value in pairs], left


def _uses_clients(comp: Computation) -> bool:
    nodes = ir.walk(comp.to_building_block())
    return any(CLIENTS in types.placements_in(node.type_signature) for node in nodes)
