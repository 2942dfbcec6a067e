"""Aggregators that withstand some clients that send anything at all."""

import dataclasses
import warnings

import numpy as np
from numpy.typing import NDArray

from fedlab.language.support import arguments
from fedlab.learning.aggregators.base import Aggregator

Floats = NDArray[np.floating]


@dataclasses.dataclass(frozen=True)
class Krum(Aggregator):
    """Picks the update that is closest to its neighbours (Blanchard et al., 2017).

    Of n updates, each is scored by its squared distances to the n - f - 2 nearest others. One with
    a NaN or an infinity is infinitely far from all. A round needs at least 2f + 3 clients.

    Args:
        f: How many clients of a round may be attackers.
        m: How many of the best updates are averaged. Above 1, this is Multi-Krum.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> print(fl.learning.Krum(f=1).combine(np.array([[1.0], [2.0], [2.5], [4.0], [90.0]])))
        [2.]
    """

    f: int = 1
    m: int = 1

    def __post_init__(self) -> None:
        arguments.check_whole("f", self.f, least=0)
        arguments.check_whole("m", self.m)

    def combine(self, updates: Floats) -> Floats:
        """Returns the mean of the `m` best rows of `updates`, which has a row for each client."""
        n, least = len(updates), max(2 * self.f + 3, self.f + self.m)
        if n < least:
            raise ValueError(f"{self} needs at least {least} clients in a round, got {n}.")
        exact = np.asarray(updates, np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            products = exact @ exact.T
            distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        np.fill_diagonal(distances, np.inf)
        # A NaN is sorted last.
        scores = np.sort(distances, axis=1)[:, : n - self.f - 2].sum(axis=1)
        return updates[np.argsort(scores, kind="stable")[: self.m]].mean(axis=0)


@dataclasses.dataclass(frozen=True)
class TrimmedMean(Aggregator):
    """The mean of each number without its largest and smallest values (Yin et al., 2018).

    Each client that has examples counts once. A NaN counts as the largest number.

    Args:
        trim: How many values are left out at each end. A float below 0.5 is a share of the round's
            clients, rounded down.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> print(fl.learning.TrimmedMean(0.25).combine(np.array([[1.0], [2.0], [4.0], [90.0]])))
        [3.]
    """

    trim: int | float = 0.1

    def __post_init__(self) -> None:
        is_share = arguments.is_number(self.trim) and 0 <= self.trim < 0.5
        if not (is_share or (arguments.is_whole(self.trim) and self.trim > 0)):
            raise ValueError(
                f"`trim` must be a whole number, or a share from 0 to below 0.5; got {self.trim!r}."
            )

    def combine(self, updates: Floats) -> Floats:
        """Returns the trimmed mean of each column of `updates`. A row is one client's update."""
        n = len(updates)
        cut = int(self.trim if self.trim >= 1 else self.trim * n + 1e-9)  # 0.29 * 100 is 28.99...
        if n <= 2 * cut:
            raise ValueError(f"{self} needs more than {2 * cut} clients in a round, got {n}.")
        if self.trim and not cut:
            warnings.warn(f"{self} leaves out nothing of {n} clients. Raise `trim`.", stacklevel=1)
        return np.sort(updates, axis=0)[cut : n - cut].mean(axis=0)
