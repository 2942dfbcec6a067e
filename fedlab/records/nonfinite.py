"""Finds the earliest NaN or Inf of a call."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from fedlab.records.captured.measures import FLAW_NAMES, NAN
from fedlab.records.captured.series import Absent
from fedlab.records.captured.values import Field, StepValues, may_have
from fedlab.records.model import Run, Step
from fedlab.records.summaries import layer_names

# These only hand on what other steps made.
_MOVING = ("result", "call", "zip", "select")


@dataclasses.dataclass(frozen=True)
class Flaw:
    """Where a step's output is not finite. With no `positions`, that is on no client.

    Of an aggregation's output, they are the client that `accumulate` was adding when it made it.
    """

    run: Run
    step: Step
    field: Field
    positions: tuple[int, ...]

    @property
    def position(self) -> int | None:
        return self.positions[0] if self.positions else None

    @property
    def kind(self) -> str:
        """`"NaN"` or `"Inf"`."""
        return _kind(self.field, self.position)


def _kind(field: Field, position: int | None) -> str:
    assert field.series.summary.flaws is not None
    return FLAW_NAMES[int(field.series.summary.flaws[field.series.index(position)])]


def _being_added(values: StepValues, kind: str) -> tuple[int, ...]:
    """The first alone, since how many more there are depends on the number of aggregators."""
    added = (at for at, origin in values.origins.items() if origin and origin.accumulated == kind)
    return tuple(sorted(added)[:1])


def flaw_in(run: Run, step: Step, only_nan: bool = False) -> Flaw | None:
    values = run.step_values.get(step.id)
    if values is None or values.output is None or step.kind in _MOVING:
        return None
    if all(series.summary.flaws is None for series in values.output.series):
        return None
    flawed = [
        (field, range(len(run.clients)) if field.series.shared else rows)
        for field in layer_names.fields(run, step, values.output)
        if (flaws := field.series.summary.flaws) is not None
        if (rows := np.flatnonzero(flaws == NAN if only_nan else flaws).tolist())
    ]
    if not flawed:
        return None
    on_clients = [(field, at) for field, at in flawed if field.placement == "clients" and at]
    if not on_clients:
        return Flaw(run, step, flawed[0][0], _being_added(values, _kind(flawed[0][0], None)))
    first, _ = min(on_clients, key=lambda pair: pair[1][0])
    return Flaw(run, step, first, tuple(sorted({at for _, some in on_clients for at in some})))


def first_flaw(runs: Iterable[Run], only_nan: bool = False) -> Flaw | None:
    """Steps run one after another, each after those whose values it uses."""
    suspects = (run for run in runs if may_have(run.step_values, "nonfinite"))
    flaws = (flaw_in(run, step, only_nan) for run in suspects for step in run.final_steps)
    return next(filter(None, flaws), None)


def distinct_flaws(runs: Iterable[Run]) -> list[Flaw]:
    """Each call's first flaw and first NaN, if a step made them, with new places first."""
    places: dict[object, list[Flaw]] = {}
    for run in runs:
        both = filter(None, (first_flaw([run], only_nan) for only_nan in (False, True)))
        for flaw in {(one.step.id, one.position): one for one in both}.values():
            if flaw.step.kind != "argument":
                client = None if flaw.position is None else run.clients[flaw.position]
                place = run.computation, flaw.step.name, flaw.kind, client
                places.setdefault(place, []).append(flaw)
    firsts = [same[0] for same in places.values()]
    # However many Infs a program uses on purpose, its first NaN is among the first two.
    first_nan = next((flaw for flaw in firsts if flaw.kind == "NaN"), None)
    firsts[1:] = sorted(firsts[1:], key=lambda flaw: flaw is not first_nan)
    return firsts + [flaw for same in places.values() for flaw in same[1:]]


def unexamined(runs: Iterable[Run]) -> Absent | None:
    """Why some client's numbers were never seen, if there is such a client."""
    for run in runs:
        for values in run.step_values.values() if may_have(run.step_values, "withheld") else ():
            for series in values.output.series if values.output else ():
                for row in (series.missing, *series.rows.values()):
                    if isinstance(row, Absent) and row.kind == "withheld":
                        return row
    return None
