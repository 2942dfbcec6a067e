"""One call of a computation, as every context begins it: its arguments, its clients, its record."""

import concurrent.futures
import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from fedlab.executors.factory import Cardinalities
from fedlab.frontend import conversion
from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Argument
from fedlab.frontend.roster import Roster, infer_roster
from fedlab.language import ir, source, types
from fedlab.language.errors import CardinalityError
from fedlab.language.interrupts import Interrupt
from fedlab.language.placements import CLIENTS
from fedlab.records.model import Run
from fedlab.tracing import scopes, sessions
from fedlab.tracing.recorder import Recorder, describe_error, now

CardinalityInferenceFn = Callable[[Any, types.Type], Cardinalities]


class Invocation:
    """One call. It is made where the user calls, so it knows the line and who is recording."""

    def __init__(self, comp: Computation, context_name: str) -> None:
        if not isinstance(comp, Computation):
            raise TypeError(f"Expected a computation with a type signature, not {comp!r}.")
        self.comp = comp
        self.at = source.caller()
        self.interrupt = Interrupt()
        self.unwound: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._logs = sessions.listeners()
        self.run = Run(
            name=comp.__name__,
            signature=str(comp.type_signature),
            computation=comp._serial,
            context=context_name,
            source=self.at,
        )

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        recorder = Recorder(self.run) if self._logs else None
        self.run.start = now()
        try:
            with scopes.entered(scopes.Scope(recorder)):
                yield
        except BaseException as error:
            self.run.error = describe_error(error)
            raise
        finally:
            if recorder:
                sessions.publish(recorder.finish(), self._logs)

    def warn(self, message: str) -> None:
        file, line = (self.at.file, self.at.line) if self.at else (__file__, 0)
        warnings.warn_explicit(message, UserWarning, file, line)

    def read_arguments(
        self, arg: Any, infer: CardinalityInferenceFn | None = None
    ) -> tuple[list[Argument], Roster | None]:
        """The arguments in the runtime's form, and the clients if the arguments tell."""
        given = self.comp._parameters.arguments(arg)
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
            arguments.append(dataclasses.replace(item, value=value))
        return arguments, roster

    def settle_roster(self, roster: Roster | None, default: int, program: Computation) -> Roster:
        """Falls back on the context's count of clients, and records who they are."""
        if roster is None:
            roster = Roster(range(default), "default_num_clients" if default else "")
            nodes = () if default else ir.walk(program.to_building_block())
            if any(CLIENTS in types.placements_in(node.type_signature) for node in nodes):
                roster = Roster(range(0), "no argument at CLIENTS, and no default_num_clients")
                self.warn(
                    f"{program.__name__} uses CLIENTS, but no argument says how many there are, "
                    "so it runs with none. Set the count with "
                    "fl.contexts.local(default_num_clients=4), or with "
                    "%fedlab local --default-num-clients 4."
                )
        self.run.clients, self.run.clients_from = roster.labels, roster.origin
        return roster
