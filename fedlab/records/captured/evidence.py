"""What is left of a call's values when they are dropped: summaries, and evidence of a fault."""

import dataclasses
from collections.abc import Callable, Sequence

from fedlab.records import nonfinite, on_demand
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import StepValues, all_series, map_series
from fedlab.records.model import Run, Step

MAX_CULPRITS = 16


def without_values(run: Run, strip: Callable[[Series], Series] = Series.reduced) -> Run:
    values = map_series(run.step_values, strip)
    for step in values.values():
        step.function, step.function_keeps = None, {}
    return dataclasses.replace(run, step_values=values)


def culprits(run: Run) -> list[tuple[Step, tuple[int, ...]]]:
    """The step of the first NaN and the one that failed, each with its first few clients."""
    found = []
    for flaw in filter(None, (nonfinite.first_flaw([run], only_nan) for only_nan in (True, False))):
        found.append((flaw.step, flaw.positions[:MAX_CULPRITS]))
    for step in run.final_steps:
        if step.error and step.kind != "call":
            found.append((step, tuple(f.position for f in step.failures[:MAX_CULPRITS])))
    return found


def affordable(series: Sequence[Series], positions: Sequence[int], room: int) -> tuple[int, ...]:
    """The first few of these clients, as many as have room for their rows."""
    room -= sum(max(0, int(one.summary.sizes[0])) for one in series if one.shared)
    wanted = []
    for position in positions[:MAX_CULPRITS]:
        own = (one for one in series if not one.shared and position < one.count)
        room -= sum(max(0, int(one.summary.sizes[position])) for one in own)
        if room >= 0:
            wanted.append(position)
    return tuple(wanted)


def with_evidence(run: Run, room: int) -> Run:
    """Keeps, as far as `room` goes, all that a replay needs, and then those clients' other values.

    Each client's input is kept whole or not at all.
    """
    kept: dict[int, set[int]] = {}
    held: dict[int, int] = {}

    def keep(step: StepValues, with_output: bool, position: int) -> None:
        sides = [step.input, *([step.output] if with_output else [])]
        wanted = {id(s): s for side in sides if side for s in side.series}
        more = dict(step.function_keeps)
        for key, series in wanted.items():
            more.update(series.holdings({position, *kept.get(key, ())}))
        if sum((held | more).values()) <= room:
            held.update(more)
            for key in wanted:
                kept.setdefault(key, set()).add(position)

    found = [
        (run.step_values[step.id], at) for step, at in culprits(run) if step.id in run.step_values
    ]
    for with_output in (False, True):
        for step, positions in found:
            for position in positions or (0,):
                keep(step, with_output, position)
    for position in dict.fromkeys(at for _, positions in found for at in positions):
        for step in run.step_values.values():
            keep(step, True, position)
    values = map_series(run.step_values, lambda series: series.reduced(kept.get(id(series), ())))
    for step in values.values():
        if not held.keys() >= step.function_keeps.keys():
            step.function, step.function_keeps = None, {}
    return dataclasses.replace(run, step_values=values)


def has_dropped_values(run: Run) -> bool:
    if (marks := on_demand.outline_of(run.step_values)) is not None:
        return "dropped" in marks
    return any(
        not series.is_complete and series.missing.kind == "dropped"
        for series in all_series(run.step_values)
        if not (series.stack_bytes or series.is_numbers)
    )
