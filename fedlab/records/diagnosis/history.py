"""The rounds of one training, as arrays with an entry for each update."""

import functools
import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import is_evaluation, is_round
from fedlab.records.summaries.training import Layer, RoundSummary


def trainings(runs: Sequence[Run]) -> list[list[Run]]:
    """The calls, cut where another training begins. One that is resumed goes on."""
    parts: list[list[Run]] = [[]]
    latest = None
    for run in runs:
        if is_round(run) or run.training_round is not None:
            if latest and not _goes_on(latest, run):
                parts.append([])
            latest = run
        parts[-1].append(run)
    return parts if runs else []


def _goes_on(before: Run, run: Run) -> bool:
    if before.computation != run.computation:
        return False
    if before.training_round is None or run.training_round is None:
        return before.training_round == run.training_round  # `next` was called by hand.
    return run.training_round > max(1, before.training_round - 1)


def round_of(run: Run, runs: Sequence[Run]) -> int:
    """An evaluation counts with the round that it followed."""
    if run.after_round is None:
        return run.round
    earlier = [other for other in runs if other.training_round == run.after_round]
    return earlier[-1].round if earlier else run.after_round


class History:
    """An entry is an update with examples behind it. Entries are in the order of their rounds."""

    def __init__(self, runs: Sequence[Run]) -> None:
        # Of a round that was run again, the later call counts.
        self.runs = list({run.round: run for run in runs if is_round(run)}.values())
        self.tests = list(filter(is_evaluation, runs))
        self.summaries = [run.summary for run in self.runs if run.summary]
        self.layers: Sequence[Layer] = next((s.layers for s in self.summaries if s.layers), ())
        self.trainable = np.array([layer.is_trainable for layer in self.layers], bool)
        self._used = [s.answered & (s.examples != 0) for s in self.summaries]
        numbers: dict[Hashable, int] = {}
        served = map(itertools.compress, (run.clients for run in self.runs), self._used)
        who = [numbers.setdefault(c, len(numbers)) for c in itertools.chain.from_iterable(served)]
        self.labels = list(numbers)
        self.who = np.array(who, int)
        """Each entry's client, by its place in `labels`."""
        self.at = np.repeat(np.arange(len(self.runs)), np.fromiter(map(np.sum, self._used), int))
        """Each entry's round, by its place in `runs`."""
        self.firsts = np.unique(self.who, return_index=True)[1]
        """Each client's first entry."""
        self.examples = self._joined([s.examples for s in self.summaries])
        self.loss = self._joined([s.metrics.get("loss") for s in self.summaries])
        width = len(self.layers)
        self.layer_norms = self._joined([s.norms for s in self.summaries], float, width)
        self.norms = np.hypot.reduce(self.layer_norms[:, self.trainable], 1, initial=0.0)
        ends = np.searchsorted(self.at, np.arange(len(self.runs) + 1)).tolist()
        self.rounds = list(itertools.starmap(slice, itertools.pairwise(ends)))

    @functools.cached_property
    def sketches(self) -> Array:
        """Scaled to length 1. Zeros stand for an update that is zero, unknown or not finite."""
        found = [s.sketches for s in self.summaries]
        width = max((part.shape[1] for part in found if part is not None), default=0)
        sketches = self._joined(found, np.float32, width)
        sketches /= self.norms[:, None].astype(np.float32)  # So that no square overflows.
        lengths = np.sqrt(np.vecdot(sketches, sketches))
        sketches /= lengths[:, None]
        sketches[~(np.isfinite(lengths) & (lengths > 0))] = 0
        return sketches

    @functools.cached_property
    def entries(self) -> list[Array]:
        """Those of each client."""
        ends = np.bincount(self.who, minlength=len(self.labels)).cumsum()
        return np.split(np.argsort(self.who, kind="stable"), ends[:-1])

    def typical(self, values: Array) -> Array:
        """For each entry, the median of its round."""
        return medians(values, self.at, len(self.runs))[self.at]

    def over_typical(self, values: Array) -> Array:
        """The log of each value over the median of its round."""
        return np.log(values / self.typical(values))

    def over_highest(self, values: Array) -> Array:
        """The log of each value over the highest median of a round so far.

        Late in a training the median may be near zero, and every value is many times as large.
        """
        return np.log(values / np.fmax.accumulate(self.typical(values)))

    def by_client(self, values: Array, weights: Array | float = 1.0) -> Array:
        """Each client's mean over its finite entries, or NaN if it has none."""
        known, count = np.isfinite(values), len(self.labels)
        sums = np.bincount(self.who, np.where(known, values, 0) * weights, count)
        return sums / np.bincount(self.who, known * weights, count)

    def _joined(self, parts: Sequence[Array | None], dtype: type = float, *width: int) -> Array:
        """The entries' rows. They are NaN for a round that lacks them, or has another shape."""
        rows = [
            np.full((used.sum(), *width), np.nan)
            if part is None or part.shape[1:] != width
            else part[used]
            for part, used in zip(parts, self._used, strict=True)
        ]
        return np.concatenate([np.zeros((0, *width)), *rows], dtype=dtype, casting="unsafe")

    @property
    def first_loss(self) -> float:
        """The median of the first round that has one."""
        typical = self.typical(self.loss)
        return float(next(iter(typical[~np.isnan(typical)]), np.nan))

    @property
    def pairs(self) -> list[tuple[Run, RoundSummary]]:
        return list(zip(self.runs, self.summaries, strict=True))

    def number(self, entry: int | np.integer) -> int:
        """The round of an entry, as `round=` takes it."""
        return self.runs[self.at[entry]].round

    def before(self, round: int) -> "History":
        return History([run for run in self.runs if run.round < round])


def medians(values: Array, groups: Array, count: int) -> Array:
    """The median of each group from 0 to `count`, without the NaNs. NaN for an empty group."""
    known = ~np.isnan(values)
    values, groups = values[known], groups[known]
    ordered = np.append(values[np.lexsort((values, groups))], np.nan)
    sizes = np.bincount(groups, minlength=count)
    starts = np.where(sizes > 0, sizes.cumsum() - sizes, len(values))
    middles = starts + np.maximum(sizes - 1, 0) // 2, starts + sizes // 2
    return ordered[middles[0]] / 2 + ordered[middles[1]] / 2


def median(values: Array) -> float:
    """Without the NaNs, and NaN if nothing is left."""
    known = np.sort(values[~np.isnan(values)])
    count = len(known)
    return float(known[(count - 1) // 2] / 2 + known[count // 2] / 2) if count else np.nan


def unit(vectors: Array) -> Array:
    """Scaled to length 1 along the last axis. A vector of zeros stays so."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)
