"""Clients with the same data, told from their updates alone.

Two such clients have as many examples, and differ from the others in the same direction. So do two
that only share their classes. But then their updates differ in the same way in every round, while
those of duplicates differ only by their shuffles, in a new direction each time.
"""

from collections.abc import Iterator

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.captured.measures import Array
from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, median, unit
from fedlab.records.diagnosis.patterns import LEAST_EXAMPLES
from fedlab.records.diagnosis.problem import Problem

_TRIED = 3  # Of each client's most similar ones.
_NEIGHBOURS = 30  # The most clients among which a pair is judged.
_BLOCK = 512  # Clients that are compared with all others at once.
_ROUNDING = 1e-4


def find(history: History) -> Iterator[Problem]:
    if len(history.labels) < 2 or not history.sketches.any():
        return
    pairs = _Pairs(history)
    groups: dict[int, set[int]] = {}
    reasons: dict[int, str] = {}
    for first, second, cosines in pairs.candidates():
        if second not in groups.get(first, ()) and (why := pairs.why(first, second, cosines)):
            group = groups.get(first, {first}) | groups.get(second, {second})
            groups |= dict.fromkeys(group, group)
            reasons[min(group)] = why
    for first, group in sorted(groups.items()):
        if first == min(group):
            clients = tuple(history.labels[who] for who in sorted(group))
            count = pairs.sizes[first]
            alike = f"Each has {count_of(int(count), 'example')}, and their" if count else "Their"
            evidence = f"They seem to have the same data. {alike} updates {reasons[first]}."
            round = history.number(history.entries[first][0])
            yield Problem("duplicate", round, clients, evidence, commands.metrics_of(clients))


class _Pairs:
    def __init__(self, history: History) -> None:
        self._history = history
        self.sizes = np.nan_to_num(history.by_client(history.examples)).round()
        ratios = np.nan_to_num(history.norms / history.typical(history.norms))
        self._lengths = ratios.astype(np.float32)
        self._loss_spread = median(np.abs(history.over_typical(history.loss)))
        # What sets each client apart: its updates, less the mean update of their rounds. A little
        # of the mean is left in, for a run in which all clients are the same.
        leanings = np.zeros((len(history.labels), history.sketches.shape[1]), np.float32)
        for entries in history.rounds:
            updates = history.sketches[entries] * self._lengths[entries, None].clip(max=3)
            leanings[history.who[entries]] += updates - updates.sum(0) / (len(updates) + 1e-3)
        self._leanings = unit(leanings)

    def candidates(self) -> Iterator[tuple[int, int, Array]]:
        """Pairs of one size that lean the same way, and the first one's cosine to each client."""
        for start in range(0, len(self.sizes), _BLOCK):
            block = self._leanings[start : start + _BLOCK] @ self._leanings.T
            for first, cosines in enumerate(block, start):
                cosines[first] = -1
                is_near = cosines > max(0.3, cosines.max() - 0.05)
                near = np.flatnonzero(is_near & (self.sizes == self.sizes[first]))
                for second in near[np.argsort(-cosines[near])[:_TRIED]].tolist():
                    yield first, second, cosines

    def why(self, first: int, second: int, cosines: Array) -> str:
        """The evidence that they are duplicates, or an empty string."""
        history, size, count = self._history, self.sizes[first], len(self.sizes)
        mine, theirs = history.entries[first], history.entries[second]
        _, here, there = np.intersect1d(
            history.at[mine], history.at[theirs], assume_unique=True, return_indices=True
        )
        mine, theirs, shared = mine[here], theirs[there], len(here)
        gaps = self._updates(mine) - self._updates(theirs)
        distances = np.linalg.norm(gaps, axis=1) / self._lengths[mine]
        loss_gaps = np.log(history.loss[mine] / history.loss[theirs])
        if median(distances) <= _ROUNDING and not (np.fmax(distances, abs(loss_gaps)) > 1e-2).any():
            return "are equal in the rounds that have both"
        if 0 < size < LEAST_EXAMPLES or count < 3:
            return ""
        if shared < 2 and cosines[second] < 0.8:  # Nothing but the cosine speaks for it.
            return ""
        # The mean cosine between the gaps of two rounds.
        lasting = (np.square(unit(gaps).sum(0)).sum() - shared) / max(shared * (shared - 1), 1)
        loss_gap = np.abs(loss_gaps.sum()) / shared / self._loss_spread
        # A logistic regression of duplicates against honest pairs, in simulated trainings.
        odds = (
            1.3
            - 6.2 * np.log(1.01 - self._likeness(first, second, cosines))
            - 5.4 * (lasting - 0.3) * np.sqrt(min(shared, 12)) * (shared > 1)
            - 1.4 * np.nan_to_num(np.log(median(distances) + 0.01), nan=-1.2)
            - 0.9 * np.nan_to_num(np.log(loss_gap + 0.02), nan=-1.0)
            - 2.0 * np.log(((self.sizes == size).sum() - 1.5) / (count - 1))  # A rare size.
            - 4.3 * np.log(count)  # More pairs, more chances.
        )
        if not odds > 0:
            return ""
        return (
            f"differ from the mean in the same direction: the cosine is {cosines[second]:.2f}, and "
            f"at most {np.delete(cosines, second).max():.2f} with any other client"
        )

    def _likeness(self, first: int, second: int, cosines: Array) -> float:
        """The partial correlation: how alike they lean in ways that no other client does."""
        nearest = np.argsort(-cosines)[:_NEIGHBOURS]
        others = nearest[(nearest != first) & (nearest != second)][: _NEIGHBOURS - 2]
        leanings = self._leanings[[first, second, *others]].astype(float)
        inverse = np.linalg.inv(leanings @ leanings.T + 0.05 * np.eye(len(leanings)))
        return float(-inverse[0, 1] / np.sqrt(inverse[0, 0] * inverse[1, 1]))

    def _updates(self, entries: Array) -> Array:
        return self._history.sketches[entries] * self._lengths[entries, None]
