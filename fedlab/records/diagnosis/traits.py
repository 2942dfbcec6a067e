"""The numbers by which a client is compared with the others. Each has an entry for each client.

A client is always compared with those of the same rounds, and by medians. So no number depends on
the learning rate or on the scale of the loss, and an outlier does not change what is typical.
"""

import numpy as np

from fedlab.records.diagnosis.history import History, median, unit
from fedlab.records.measures import Array

_MOST_COMPARED = 256  # Clients with which each is compared one by one.


class Traits:
    """`values` has the traits by name, with 0 for what is not known."""

    loss_gaps: Array
    """For each entry, the log of its loss over the typical one."""
    cosines: Array
    """For each entry, the cosine between its update and the others of its round."""
    cosine_gaps: Array

    def __init__(self, history: History) -> None:
        self._history = history
        self._early, self._late = (history.at + 1.0) ** -2, history.at + 1.0
        sizes = np.log(history.by_client(history.examples))
        self._sizes = np.nan_to_num(sizes - median(sizes))
        values = {
            "few examples": 10 * np.exp(-sizes / 2),
            "few rounds": np.bincount(history.who) ** -0.5,
            "many clients": np.full(len(sizes), np.log(len(sizes) / 10)),
            **self._of_losses(),
            **self._of_norms(),
            **self._of_directions(),
        }
        self.values = {name: np.nan_to_num(one).clip(-6, 6) for name, one in values.items()}

    def _of_losses(self) -> dict[str, Array]:
        history = self._history
        start = median(history.loss[history.at == history.at[0]])
        left = (history.loss / start).clip(0, 3) if start > 0 else history.loss * np.nan
        gaps, logs = self._in_round(left), self._in_round(np.log(left + 1e-6))
        self.loss_gaps = self._in_round(np.log(history.loss))
        firsts = history.over_highest(history.loss)[history.firsts]
        return {
            "first loss": _in_spreads(firsts),
            "loss left": history.by_client(left, self._late),
            "late loss": _in_spreads(history.by_client(gaps, self._late)),
            "early loss": _centred(history.by_client(gaps, self._early)),
            "loss for its size": _in_spreads(self._for_size(history.by_client(logs, self._late))),
        }

    def _of_norms(self) -> dict[str, Array]:
        history = self._history
        logs = self._in_round(np.log(history.norms))
        first = history.layer_norms[:, history.trainable.argmax()]
        shares = self._in_round(np.log(first / history.norms))
        return {
            "early norm": _in_spreads(self._for_size(history.by_client(logs, self._early))),
            "late norm": _in_spreads(self._for_size(history.by_client(logs, self._late))),
            "first layer": _centred(history.by_client(shares)),
        }

    def _of_directions(self) -> dict[str, Array]:
        history, sketches = self._history, self._history.sketches
        # An outlier's own length must not decide where the training went.
        weights = history.typical(history.norms) * np.nan_to_num(history.examples, nan=1.0)
        weights = np.nan_to_num(weights / np.nanmax(weights)).astype(np.float32)
        means, pulls = np.zeros((2, len(history.labels), sketches.shape[1]), np.float32)
        to_round, to_path, to_others = np.full((3, len(sketches)), np.nan)
        for entries in history.rounds:
            updates, who = sketches[entries], history.who[entries]
            means[who] += updates
            pulls[who] += updates * weights[entries, None]
            to_round[entries] = np.vecdot(updates, unit(updates.sum(0) - updates))
        path, others = unit(pulls.sum(0)), unit(pulls.sum(0) - pulls)
        for entries in history.rounds:
            to_path[entries] = sketches[entries] @ path
            to_others[entries] = np.vecdot(sketches[entries], others[history.who[entries]])
        for cosines in (to_round, to_path, to_others):
            cosines[cosines == 0] = np.nan  # One of the two has no direction.
        self.cosines, self.cosine_gaps = to_round, to_round - history.typical(to_round)
        nearest, farthest = _extremes(unit(means))
        return {
            "early cosine to its round": history.by_client(to_round, self._early),
            "cosine to its round": _centred(history.by_client(to_round)),
            "early cosine to the path": history.by_client(to_path, self._early),
            "late cosine to the path": history.by_client(to_path, self._late),
            "cosine to the others": _centred(history.by_client(to_others)),
            "late cosine to the others": _in_spreads(history.by_client(to_others, self._late)),
            "nearest": nearest,
            "nearer than usual": _centred(nearest),
            "farthest": _centred(farthest),
        }

    def _in_round(self, values: Array) -> Array:
        """Less what is typical of the round, after allowing for which clients it drew."""
        history = self._history
        values = np.where(np.isfinite(values), values, np.nan)
        own = np.nan_to_num(_centred(history.by_client(values - history.typical(values))))
        return values - history.typical(values - own[history.who])

    def _for_size(self, values: Array) -> Array:
        return values - slope(self._sizes, values) * self._sizes


def slope(sizes: Array, values: Array) -> float:
    """The median of the slopes between clients of different sizes (Theil and Sen), or 0."""
    some = _some(len(sizes))
    across, up = (np.subtract.outer(one[some], one[some]) for one in (sizes, values))
    apart = across > 0.2
    return float(np.nan_to_num(median(up[apart] / across[apart]))) if apart.sum() >= 3 else 0.0


def _some(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _MOST_COMPARED)).round().astype(int)


def _extremes(means: Array) -> tuple[Array, Array]:
    """The largest and the smallest cosine between each client's mean update and another's."""
    some = _some(len(means))
    cosines = means @ means[some].T
    cosines[cosines == 0] = cosines[some, np.arange(len(some))] = np.nan
    return np.fmax.reduce(cosines, 1), np.fmin.reduce(cosines, 1)


def _centred(values: Array) -> Array:
    return values - median(values)


def _in_spreads(values: Array) -> Array:
    """A robust z-score. Large ones are damped, so that no single trait accuses a client."""
    gaps = _centred(values)
    return np.arcsinh(gaps / (1.48 * median(np.abs(gaps)) + 0.03))
