"""Aggregators that change each update on its client, and so can come first in a chain."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from fedlab.language.aliases import PythonValue
from fedlab.language.support import arguments
from fedlab.learning.aggregators.base import Aggregator

Floats = NDArray[np.floating]

_BLOCK = 512  # So many numbers share a range. With one range for all, one outlier would blur them.


@dataclasses.dataclass(frozen=True)
class Clip(Aggregator):
    """Shortens an update that is too long, and keeps its direction.

    Args:
        norm: The greatest length, over all the numbers of an update together.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> print(fl.learning.Clip(norm=1.0).encode(np.array([3.0, 4.0])))
        [0.6 0.8]
    """

    norm: float

    def __post_init__(self) -> None:
        arguments.check_positive("norm", self.norm)

    def encode(self, update: Floats) -> Floats:
        """Returns `update`, scaled down to the length `norm` if it is longer."""
        length = float(np.linalg.norm(update.astype(np.float64)))
        return update * (self.norm / max(length, self.norm))


@dataclasses.dataclass(frozen=True)
class TopK(Aggregator):
    """Sends only the largest numbers of an update, with error feedback (Stich et al., 2018).

    A client keeps what it has not sent, and adds that to its next update.

    Args:
        k: How many numbers a client sends, each with its position. A float up to 1.0 is a share of
            all the numbers, rounded to at least one.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> sent, kept = fl.learning.TopK(1).encode(np.array([1.0, -3.0, 2.0]), state=np.zeros(3))
        >>> print(sent["update"], sent["positions"], kept)
        [-3.] [1] [1. 0. 2.]
    """

    k: int | float = 0.01

    def __post_init__(self) -> None:
        if arguments.is_whole(self.k):
            arguments.check_whole("k", self.k)
        elif not (arguments.is_number(self.k) and 0 < self.k <= 1):
            raise ValueError(
                f"`k` must be a whole number, or a share above 0 and at most 1; got {self.k!r}."
            )

    def init_client(self, weights: Floats) -> Floats:
        """Returns zeros like `weights`, because a new client has nothing left to send."""
        return np.zeros_like(weights)

    def encode(self, update: Floats, state: Floats) -> tuple[dict[str, PythonValue], Floats]:
        """Returns the largest numbers of `update` plus `state`, with positions; and the rest."""
        size = len(update)
        k = int(self.k) if arguments.is_whole(self.k) else max(1, round(self.k * size))
        if k > size:
            raise ValueError(f"`k` must be at most the size of an update, {size:,}; got {k:,}.")
        owed = update + state
        positions = np.sort(np.argpartition(np.abs(owed), -k)[-k:])
        sent = {"update": owed[positions], "positions": positions.astype(np.min_scalar_type(size))}
        owed[positions] = 0
        return sent, owed

    def decode(self, update: Floats, positions: NDArray[np.integer], size: int) -> Floats:
        """Returns `size` numbers: those of `update` at their `positions`, and zeros elsewhere."""
        whole = np.zeros(size, update.dtype)
        whole[positions] = update
        return whole


@dataclasses.dataclass(frozen=True)
class Quantize(Aggregator):
    """Sends each number in a few bits. It is rounded at random, so that it is right on average.

    The levels are evenly spaced over the range of each 512 numbers.

    Args:
        bits: From 1 to 16.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> sent = fl.learning.Quantize(bits=2).encode(np.arange(100.0), np.random.default_rng(0))
        >>> sent["update"].nbytes
        25
    """

    bits: int = 8

    def __post_init__(self) -> None:
        if not (arguments.is_whole(self.bits) and 1 <= self.bits <= 16):
            raise ValueError(f"`bits` must be a whole number from 1 to 16, got {self.bits!r}.")

    @np.errstate(invalid="ignore")  # A NaN arrives as a NaN, by way of `low`.
    def encode(self, update: Floats, rng: np.random.Generator) -> dict[str, PythonValue]:
        """Returns the bits of `update`, rounded with `rng`, and each block's `low` and `step`."""
        size, top = len(update), 2**self.bits - 1
        starts, block = np.arange(0, size, _BLOCK), np.arange(size) // _BLOCK
        low = np.minimum.reduceat(update, starts)
        step = (np.maximum.reduceat(update, starts) - low) / top
        exact = (update - low[block]) / np.where(step > 0, step, 1)[block]
        levels = np.minimum(exact + rng.random(size), top).astype("<u2")
        bits = np.unpackbits(levels[:, None].view(np.uint8), 1, self.bits, "little")
        return {"update": np.packbits(bits), "low": low, "step": step}

    def decode(self, update: NDArray[np.uint8], low: Floats, step: Floats, size: int) -> Floats:
        """Returns `size` numbers: `low` plus `step` times each level that `update` holds."""
        bits = np.unpackbits(update, count=size * self.bits).reshape(size, self.bits)
        levels, block = bits @ 2 ** np.arange(self.bits, dtype=low.dtype), np.arange(size) // _BLOCK
        return low[block] + step[block] * levels
