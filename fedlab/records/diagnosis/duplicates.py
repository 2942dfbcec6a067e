"""Clients with the same data, told from their updates alone.

Two such clients have as many examples, and differ from the others in the same direction. So do two
that only share their classes. But then their updates differ in the same way in every round, while
those of duplicates differ only by their shuffles, in a new direction each time.
"""

from collections.abc import Iterator

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, median, unit
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.measures import Array

_NEIGHBOURS = 3  # Of each client, the most similar ones are tried.
_BLOCK = 512  # Clients that are compared with all others at once.
_ROUNDING = 1e-4


def find(history: History) -> Iterator[Problem]:
    if len(history.labels) < 2 or not history.sketches.any():
        return
    pairs = _Pairs(history)
    groups: dict[int, set[int]] = {}
    reasons: dict[int, str] = {}
    for first, second, usual, third in pairs.candidates():
        if second not in groups.get(first, ()) and (why := pairs.why(first, second, usual, third)):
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
        self._loss_spread = median(np.abs(np.log(history.loss / history.typical(history.loss))))
        # What sets each client apart: its updates, less the mean update of their rounds.
        traits = np.zeros((len(history.labels), history.sketches.shape[1]), np.float32)
        for entries in history.rounds:
            updates = history.sketches[entries] * self._lengths[entries, None].clip(max=3)
            traits[history.who[entries]] += updates - updates.sum(0) / max(len(updates), 1)
        self._traits = unit(traits)

    def candidates(self) -> Iterator[tuple[int, int, float, float]]:
        """Pairs of one size. With each, the first one's mean and its best cosine to a third."""
        count = len(self.sizes)
        if count == 2:  # Neither is set apart from a mean that is their own.
            yield from [(0, 1, -1.0, 1.0)] * bool(self.sizes[0] == self.sizes[1])
            return
        for start in range(0, count, _BLOCK):
            cosines = self._traits[start : start + _BLOCK] @ self._traits.T
            for first, row in enumerate(cosines, start):
                row[first] = 0
                near = np.flatnonzero((row > 0.5) & (self.sizes == self.sizes[first]))
                for second in near[np.argsort(-row[near])[:_NEIGHBOURS]].tolist():
                    thirds = np.delete(row, [first, second])
                    yield first, second, float(thirds.mean()), float(thirds.max())

    def why(self, first: int, second: int, usual: float, third: float) -> str:
        """The evidence that they are duplicates, or an empty string."""
        history = self._history
        mine, theirs = history.entries[first], history.entries[second]
        _, here, there = np.intersect1d(
            history.at[mine], history.at[theirs], assume_unique=True, return_indices=True
        )
        mine, theirs = mine[here], theirs[there]
        updates = self._updates(mine)
        gaps = updates - self._updates(theirs)
        shared, lengths = len(gaps), np.linalg.norm(updates, axis=1)
        losses = history.loss[mine], history.loss[theirs]
        is_equal = np.linalg.norm(gaps, axis=1) <= _ROUNDING * lengths
        if lengths.any() and is_equal.all() and np.allclose(*losses, _ROUNDING, 0, equal_nan=True):
            return "are equal in every round that has both"
        cosine, size = float(self._traits[first] @ self._traits[second]), self.sizes[first]
        if 0 < size < 20:  # So few examples are often alike by chance.
            return ""
        # The mean cosine between the gaps of two rounds.
        lasting = (np.square(unit(gaps).sum(0)).sum() - shared) / max(shared * (shared - 1), 1)
        is_rare_size = (self.sizes == size).sum() <= 3 < len(self.sizes) - 1
        is_closest = cosine > third - 0.02 and cosine > usual + 0.6
        is_sure = shared >= 8 or (shared >= 3 and (cosine > 0.85 or is_rare_size))
        if is_closest and is_sure and lasting < (0.25 if is_rare_size else 0.1):
            return f"differ only as two shuffles would, in the {shared:,} rounds that have both"
        stands_out = cosine > 0.65 and 1 - cosine < 0.35 * (1 - third) and lasting < 0.6
        loss_gap = median(np.abs(np.log(losses[0] / losses[1])))
        has_same_loss = loss_gap < min(0.15 * self._loss_spread, 0.01)
        if stands_out and (is_rare_size or has_same_loss):
            return (
                f"differ from the mean in the same direction: the cosine is {cosine:.2f}, and at "
                f"most {third:.2f} with any other client"
            )
        return ""

    def _updates(self, entries: Array) -> Array:
        return self._history.sketches[entries] * self._lengths[entries, None]
