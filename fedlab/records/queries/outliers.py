"""Ranks clients by how far their values lie from the others'."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fedlab.language import structure
from fedlab.language.types import StructType
from fedlab.records import rounds
from fedlab.records.captured import measures
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import Series
from fedlab.records.model import Run, Step
from fedlab.records.queries import client_values, quantities
from fedlab.records.queries.client_values import Measured, Side

_ROUNDING = 1e-6
_BLOCK_NUMBERS = 2**22


@dataclasses.dataclass(frozen=True)
class Ranking:
    subject: str
    measured: Measured
    distances: Array
    scores: Array
    by_values: bool
    """False if the distances are between norms, because the values are gone or differ in shape."""


def main_call(runs: Sequence[Run]) -> Run:
    """The latest call that aggregates, or if that evaluates a model, the latest that trained it."""
    aggregating = [run for run in reversed(runs) if _aggregations(run)]
    if not aggregating:
        raise ValueError("These calls have no aggregation. Pass `step` to say what to compare.")
    latest, moved = aggregating[0], quantities.Moved(aggregating[0])
    if latest.training_round or (moved.models and latest.after_round is None):
        return latest
    for run in aggregating[1:] if moved.down or latest.after_round else ():
        earlier = quantities.Moved(run)
        sends_model = run.training_round or _update_step(run)
        if run.after_round is None and moved.down & (
            earlier.down if sends_model else earlier.models
        ):
            return run
    return latest


def default_side(run: Run, field: str | int | None) -> Side:
    """The clients' updates as they made them, or else what they sent to the main aggregation."""
    if field is None and (step := _update_step(run)):
        return client_values.client_side(run, step, inputs=False)
    for step in run.final_steps:
        if run.is_reported and 0 < len(run.clients) == len(step.failures):
            raise ValueError(
                f"Every client failed {rounds.when(run)}, so there is nothing to compare. Pass "
                f"another `round`, or call diagnose(). The first error: {step.failures[0].message}"
            )
    models = quantities.Moved(run).models

    def importance(side: Side) -> tuple[bool, int]:
        has_model = not models.isdisjoint(quantities.layouts_in(side.value.type, is_whole=False))
        return has_model, sum(int(series.summary.sizes.sum()) for series in side.value.series)

    return max(_aggregations(run), key=importance)


def _aggregations(run: Run) -> list[Side]:
    return [
        Side(run, step, True, value)
        for step in run.final_steps
        if step.kind == "aggregate" and step.id in run.step_values
        if (value := run.step_values[step.id].input)
    ]


def _update_step(run: Run) -> Step | None:
    """The first to return an `update` at the clients. An aggregator may clip or encode it later."""
    for step in run.final_steps:
        output = run.step_values[step.id].output if step.id in run.step_values else None
        if output and step.kind == "map" and step.result_placement == "clients":
            member = getattr(output.type, "member", None)
            if isinstance(member, StructType) and quantities.UPDATE in structure.names(member):
                return step
    return None


def rank(side: Side, field: str | int | None) -> Ranking:
    """Medians throughout, so that the outliers cannot change what counts as typical."""
    field = side.quantity(field)
    measured, side = client_values.measure(side, field), side.narrowed(field)
    sound = measured.known & np.isfinite(measured.numbers)
    series = [f.series for f in side.client_fields() if f.series.summary.norms is not None]
    stacks = [_stack_of(one, sound) for one in series if not one.shared]
    by_values = not measured.is_norm or all(stack is not None for stack in stacks)
    if not (measured.is_norm and by_values):
        stacks = [measured.numbers]
    distances, scores = np.full((2, len(sound)), np.inf)
    if sound.any():
        distances[sound] = _distances([s for s in stacks if s is not None], sound)
        scores[sound] = _scores(distances[sound], np.abs(measured.numbers[sound]))
    is_all_sent = field == "value" and side.step.operator == "federated_mean"
    what = side.step.name if field is None or is_all_sent else f"field {field} of {side.step.name}"
    subject = f"{what}, {rounds.which_call(side.run)}"
    return Ranking(subject, measured, distances, scores, by_values)


def _stack_of(series: Series, sound: Array) -> Array | None:
    """A client that failed has no row, which is no reason to compare the others by norms alone."""
    if series.stack is not None:
        return series.stack
    rows = [series.row(at) for at in np.flatnonzero(sound).tolist()]
    arrays = [row for row in rows if isinstance(row, np.ndarray)]
    if len(arrays) < len(rows) or len({(row.shape, row.dtype) for row in arrays}) != 1:
        return None
    given, blank = iter(arrays), np.zeros_like(arrays[0])
    return np.stack([next(given) if is_sound else blank for is_sound in sound])


def _distances(stacks: Sequence[Array], sound: Array) -> Array:
    """From the elementwise median, a block at a time, since a model may fill much of memory."""
    distances = np.zeros(sound.sum())
    width = max(1, _BLOCK_NUMBERS // len(distances))
    for stack in stacks:
        flat = stack.reshape(len(stack), -1)
        for start in range(0, flat.shape[1], width):
            block = measures.widened(flat[sound, start : start + width])
            block = np.ascontiguousarray(block).view(np.float64)
            gaps = measures.summarize(block - np.median(block, axis=0)).norms
            distances = np.hypot(distances, gaps)  # type: ignore[arg-type]
    return distances


def _scores(distances: Array, norms: Array) -> Array:
    """Where most clients agree exactly, a rounding error is the least that counts as typical."""
    typical = max(np.median(distances), _ROUNDING * np.median(norms))
    return distances / typical if typical else np.where(distances > 0, np.inf, 0.0)
