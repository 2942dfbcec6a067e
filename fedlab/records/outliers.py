"""Ranks clients by how far their values lie from the others'."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fedlab.records import client_values, measures, rounds
from fedlab.records.client_values import Measured, Side
from fedlab.records.measures import Array
from fedlab.records.model import Run, Step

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


def main_aggregation(runs: Sequence[Run]) -> tuple[Run, Step]:
    """Of the latest call that has one, the aggregation that takes the most from the clients."""
    for run in reversed(runs):
        sizes = {
            step.id: sum(int(series.summary.sizes.sum()) for series in value.series)
            for step in run.final_steps
            if step.kind == "aggregate" and step.id in run._values
            if (value := run._values[step.id].input)
        }
        if sizes:
            return run, max((s for s in run.steps if s.id in sizes), key=lambda s: sizes[s.id])
    raise ValueError("No call here aggregates anything. Name the step whose values to compare.")


def rank(side: Side) -> Ranking:
    """Medians throughout, so that the outliers cannot move the yardstick."""
    measured = client_values.measure(side)
    sound = measured.known & np.isfinite(measured.numbers)
    series = [f.series for f in side.client_fields() if f.series.summary.norms is not None]
    stacks = [one.stack for one in series if not one.shared]
    by_values = not measured.is_norm or all(stack is not None for stack in stacks)
    if not (measured.is_norm and by_values):
        stacks = [measured.numbers]
    distances, scores = np.full((2, len(sound)), np.inf)
    if sound.any():
        distances[sound] = _distances([s for s in stacks if s is not None], sound)
        scores[sound] = _scores(distances[sound], np.abs(measured.numbers[sound]))
    subject = f"{side.step.name}, {rounds.which_call(side.run)}"
    return Ranking(subject, measured, distances, scores, by_values)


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
