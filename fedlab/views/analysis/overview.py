"""What the training screen shows of one algorithm: losses, clients by round, and findings."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from fedlab.records import diagnosis, lookup
from fedlab.records.captured.measures import Array
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import TrainingRound, is_evaluation, is_round
from fedlab.records.summaries.training import RoundSummary

TRAINING = "training"
MAX_ROWS, MAX_COLUMNS = 150, 250
MAX_MARKS = 4  # For the clients of one finding.

# What a cell shows. Of the clients and rounds that share a cell, the highest of these wins.
ABSENT, SOUND, FAILED, NONFINITE = range(4)

MEASURES: dict[str, Callable[[RoundSummary], Array | None]] = {
    "update norm": lambda summary: summary.update_norms,
    "loss": lambda summary: summary.metrics.get("loss"),
}


@dataclasses.dataclass
class Map:
    """A row stands for `tall` clients, and a column for `wide` rounds."""

    tall: int
    wide: int
    states: Array
    largest: dict[str, Array]
    """By measure, the largest finite number in each cell, or NaN."""


class Overview:
    """`rounds` are those of one computation, among the calls `runs`."""

    def __init__(self, rounds: Sequence[TrainingRound], runs: Sequence[Run]) -> None:
        self.rounds = rounds
        self.runs = [round.run for round in rounds if round.run]
        self.first, self.last = self.runs[0].round, self.runs[-1].round
        self.starts: list[int] = []
        """The first round of each `train`."""
        self.findings: list[diagnosis.Problem] = []
        self.notes: list[str] = []
        for calls in diagnosis.trainings([run for run in runs if run.summary]):
            opening = next(filter(is_round, calls), None)
            if opening and opening.computation == self.runs[0].computation:
                findings, notes = diagnosis.diagnose(calls, runs)
                self.starts.append(opening.round)
                self.findings[:0], self.notes = findings, list(notes)  # The latest training first.

    @functools.cached_property
    def rows(self) -> dict[Hashable, int]:
        """The place of each client that was drawn, or that a finding names."""
        labels = lookup.in_order(self.runs)
        named = {client for found in self.findings for client in marked(found)}
        if not named.issubset(labels):
            labels = sorted(named.union(labels), key=lookup.natural_order)
        return {label: at for at, label in enumerate(labels)}

    def place_of(self, found: diagnosis.Problem) -> tuple[Run, int | None]:
        """The first round of a finding in which one of its clients took part, and its position."""
        later = [run for run in self.runs if found.round is not None and run.round >= found.round]
        named = set(found.clients)
        for run in later if named else ():
            if present := named.intersection(run.clients):
                return run, run.clients.index(next(c for c in found.clients if c in present))
        return (later or self.runs)[0], None

    def losses(self) -> dict[str, dict[int, float]]:
        """The pooled loss by round: of `training`, and of each kind of test."""
        curves: dict[str, dict[int, float]] = {TRAINING: {}}
        has_kinds = len({test.name for round in self.rounds for test in round.tests}) > 1
        for round in self.rounds:
            for name, run in named_calls(round, has_kinds):
                if run.summary and "loss" in run.summary.pooled:
                    curves.setdefault(name, {})[round.number] = run.summary.pooled["loss"]
        return curves

    @functools.cached_property
    def map(self) -> Map:
        clients, rounds = max(len(self.rows), 1), self.last - self.first + 1
        tall, wide = -(-clients // MAX_ROWS), -(-rounds // MAX_COLUMNS)
        shape = -(-clients // tall), -(-rounds // wide)
        made = Map(tall, wide, np.full(shape, ABSENT), {})
        for run in self.runs:
            assert run.summary
            column = (run.round - self.first) // wide
            at = np.array([self.rows[one] for one in (*run.clients, *run.dropped_out)], int) // tall
            states = np.full(len(at), FAILED)
            states[: len(run.clients)] = states_of(run.summary)
            np.maximum.at(made.states[:, column], at, states)
            for name, measure in MEASURES.items():
                if (numbers := measure(run.summary)) is not None:
                    if name not in made.largest:
                        made.largest[name] = np.full(shape, np.nan)
                    kept = np.flatnonzero(run.summary.answered & np.isfinite(numbers))
                    np.fmax.at(made.largest[name][:, column], at[kept], numbers[kept])
        order = [name for name in MEASURES if name in made.largest]
        return dataclasses.replace(made, largest={name: made.largest[name] for name in order})


def named_calls(round: TrainingRound, has_kinds: bool = False) -> Iterator[tuple[str, Run]]:
    """Its training and its tests. Those go by their own names if there are several kinds."""
    if round.run:
        yield TRAINING, round.run
    has_kinds |= len({test.name for test in round.tests}) > 1
    for test in round.tests:
        yield test.name if has_kinds else "test", test


def marked(found: diagnosis.Problem) -> Sequence[Hashable]:
    """The clients that get its number on the map. Many with a NaN are victims, and red anyway."""
    is_everywhere = found.kind == "nonfinite" and len(found.clients) > MAX_MARKS
    return () if is_everywhere else found.clients[:MAX_MARKS]


def states_of(summary: RoundSummary) -> Array:
    """Of each client. One with no examples has no loss, which is no fault."""
    norms, losses = (measure(summary) for measure in MEASURES.values())
    is_flawed = np.zeros(len(summary.answered), bool)
    if norms is not None:
        is_flawed |= ~np.isfinite(norms)
    if losses is not None:
        is_flawed |= ~np.isfinite(losses) & (summary.examples != 0)
    return np.where(summary.answered, np.where(is_flawed, NONFINITE, SOUND), FAILED)


def followed(runs: Sequence[Run]) -> Run | None:
    """The latest call, passing over those that `train` makes between its rounds."""
    others = (run for run in reversed(runs) if not (is_evaluation(run) or run.name == "initialize"))
    latest = next(others, None)
    return latest if latest and is_round(latest) else next(reversed(runs), None)
