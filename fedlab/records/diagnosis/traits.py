"""The numbers by which a client is compared with the others. Each has an entry for each client.

A client is always compared with those of the same rounds, and by medians. So no number depends on
the scale of the updates or of the loss, and an outlier does not change what is typical.
"""

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.diagnosis.history import History, median, unit

_MOST_COMPARED = 256  # Clients with which each is compared one by one.
_RIDGES = 0.03, 0.3


class Traits:
    """`of_loss` and `of_update` have the traits by name. They are empty if that was not recorded.

    `first_loss` is the typical loss at the start of the training, of which `history` may be a part.
    """

    def __init__(self, history: History, first_loss: float) -> None:
        self._history = history
        self._times = {"early": (history.at + 1.0) ** -2, "late": history.at + 1.0}
        self.examples = np.nan_to_num(history.by_client(history.examples), nan=50.0)
        self._sizes = _centred(np.log(self.examples))
        self.loss_gaps = self._in_round(np.log(history.loss))
        """For each entry, the log of its loss over the typical one."""
        self.norm_gaps = self._in_round(np.log(history.norms))
        self.cosines = np.full(len(history.at), np.nan)
        """For each entry, the cosine between its update and the others of its round."""
        self.of_loss = _filled(self._of_loss(first_loss)) if first_loss > 0 else {}
        self.of_update = _filled(self._of_update()) if history.sketches.any() else {}
        self.cosine_gaps = self.cosines - history.typical(self.cosines)

    @property
    def values(self) -> dict[str, Array]:
        """With those that say how much luck is in the others."""
        ones = np.ones(len(self.examples))
        return {
            "bias": ones,
            "few examples": 10 / np.sqrt(self.examples.clip(max=400)),  # The fit saw few with more.
            "few rounds": np.bincount(self._history.who) ** -0.5,
            "few clients": ones * 5 / len(ones),
            **self.of_loss,
            **self.of_update,
        }

    def _of_loss(self, first_loss: float) -> dict[str, Array]:
        history = self._history
        left = (history.loss / first_loss).clip(0, 3)
        typical_left = median(history.by_client(left, self._times["late"]))
        traits = {
            "typical loss left": np.full(len(history.labels), min(typical_left, 1.0)),
            "first loss": _in_spreads(history.over_highest(history.loss)[history.firsts]),
        }
        gaps, logs = self._in_round(left), {}
        for when, weights in self._times.items():
            traits |= self._compared(f"{when} loss", history.by_client(gaps, weights))
            logs[when] = history.by_client(self.loss_gaps, weights)
        return traits | self._compared("rise of loss", logs["late"] - logs["early"])

    def _of_update(self) -> dict[str, Array]:
        history, sketches = self._history, self._history.sketches
        first = history.layer_norms[:, history.trainable.argmax()]
        shares = history.by_client(self._in_round(np.log(first / history.norms)))
        traits = {"first layer": np.minimum(_centred(shares), 0)}
        means = np.zeros((len(self._times), len(history.labels), sketches.shape[1]))
        for entries in history.rounds:
            updates = sketches[entries]
            self.cosines[entries] = np.vecdot(updates, unit(updates.sum(0) - updates))
            for mean, weights in zip(means, self._times.values(), strict=True):
                mean[history.who[entries]] += updates * weights[entries, None]
        self.cosines[self.cosines == 0] = np.nan  # One of the two has no direction.
        directions = unit(means)
        path = unit(directions.sum((0, 1)) - directions.sum(0))
        for (when, weights), own in zip(self._times.items(), directions, strict=True):
            traits |= self._compared(f"{when} norm", history.by_client(self.norm_gaps, weights))
            traits |= self._compared(f"{when} cosine", history.by_client(self.cosines, weights))
            traits[f"{when} cosine to the rest"] = np.vecdot(own, path)
            traits[f"{when} opposite"] = _centred(_farthest(own))
            (tight, novelty), (support, _) = (_explained(own, ridge) for ridge in _RIDGES)
            traits |= self._compared(f"{when} novelty", novelty)
            traits[f"{when} tight support"] = tight.clip(-1, 1)
            traits[f"{when} support"] = support.clip(-1, 1)
            traits[f"{when} support in spreads"] = _in_spreads(support)
        return traits

    def _in_round(self, values: Array) -> Array:
        """Less what is typical of the round, after allowing for which clients it drew."""
        history = self._history
        values = np.where(np.isfinite(values), values, np.nan)
        own = np.nan_to_num(_centred(history.by_client(values - history.typical(values))))
        return values - history.typical(values - own[history.who])

    def _compared(self, name: str, values: Array) -> dict[str, Array]:
        """With what is typical of a client with as many examples."""
        values = values - slope(self._sizes, values) * self._sizes
        return {name: _centred(values).clip(-2, 2), f"{name} in spreads": _in_spreads(values)}


def _explained(directions: Array, ridge: float) -> tuple[Array, Array]:
    """Writes each client's direction as a mix of the others', by ridge regression.

    Returns the sum of the mix's weights (support), and the squared length that is left (novelty).
    An honest client with rare classes is still a mix of others that have those classes. Wrong
    labels are new, and a wrong sign needs negative weights.
    """
    count, width = directions.shape
    if count <= width:
        inverse = np.linalg.inv(directions @ directions.T + ridge * np.eye(count))
        diagonal, sums = inverse.diagonal(), inverse.sum(1)
    else:  # The same by Woodbury's identity, in a time that is linear in the clients.
        solved = directions @ np.linalg.inv(directions.T @ directions + ridge * np.eye(width))
        diagonal = (1 - np.vecdot(solved, directions)) / ridge
        sums = (1 - solved @ directions.sum(0)) / ridge
    known = np.where(directions.any(1), 1.0, np.nan)
    return known * (1 - sums / diagonal), known * (1 / diagonal - ridge)


def slope(sizes: Array, values: Array) -> float:
    """The median of the slopes between clients of different sizes (Theil and Sen), or 0."""
    some = _some(len(sizes))
    across, up = (np.subtract.outer(one[some], one[some]) for one in (sizes, values))
    apart = across > 0.2
    return float(np.nan_to_num(median(up[apart] / across[apart]))) if apart.sum() >= 3 else 0.0


def _some(count: int) -> Array:
    return np.linspace(0, count - 1, min(count, _MOST_COMPARED)).round().astype(int)


def _farthest(directions: Array) -> Array:
    """The smallest cosine between each client's direction and another's."""
    return (directions @ directions[_some(len(directions))].T).min(1)


def _filled(traits: dict[str, Array]) -> dict[str, Array]:
    """A client counts as typical in what is not known of it."""
    return {
        name: np.nan_to_num(one, nan=np.nan_to_num(median(one))).clip(-6, 6)
        for name, one in traits.items()
    }


def _centred(values: Array) -> Array:
    return values - median(values)


def _in_spreads(values: Array) -> Array:
    """A robust z-score. Large ones are damped, so that no single trait accuses a client."""
    gaps = _centred(values)
    return np.arcsinh(gaps / (1.48 * median(np.abs(gaps)) + 0.03))
