"""The orders that `batch_loop` draws in TensorFlow, for all clients at once in NumPy.

`tf.random.stateless_*` is Philox 4x32 with 10 rounds (Salmon et al., "Parallel random numbers: as
easy as 1, 2, 3", 2011). Here each 32-bit word is held in 64 bits, with a column for each generator.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedlab.fastpaths.compiled_training.schedule import MOST_CACHED_ROWS

Words = NDArray[np.uint64]
Positions = NDArray[np.intp]

_LOW = np.uint64(2**32 - 1)
_FACTORS = 0xD2511F53, 0xCD9E8D57
_WORDS = 0xFFFFFFFF, 0x9E3779B9, 0xBB67AE85  # A mask, and what each round adds to the keys.
_MOST_PACKED = 200  # Up to so many generators, a call of NumPy takes longer than its arithmetic.
_FRACTION_BITS = 23  # Of a word, a uniform float32 takes so many.


class _Generators:
    """So many, side by side. A *row* has one word of each, and a seed is four rows."""

    def __init__(self, count: int) -> None:
        # A row fits in one of Python's integers, since no word grows past its 64 bits.
        self._count, self._is_packed = count, count <= _MOST_PACKED
        self._ones = ones = (2 ** (64 * count) - 1) // (2**64 - 1) if self._is_packed else 1
        # NumPy would convert a Python integer again in each operation.
        number: Any = int if self._is_packed else functools.partial(np.array, dtype=np.uint64)
        self._constants = [*map(number, (32, *_FACTORS, *(word * ones for word in _WORDS)))]
        self._first_keys = [*map(number, (0x3EC8F720 * ones, 0x02461E29 * ones))]

    def rows(self, *words: Words) -> Sequence[Any]:
        if not self._is_packed:
            return words
        return [int.from_bytes(row.tobytes(), sys.byteorder) for row in words]

    def words(self, rows: Sequence[Any]) -> Words:
        if not self._is_packed:
            return np.array(rows)
        packed = b"".join([row.to_bytes(8 * self._count, sys.byteorder) for row in rows])
        return np.frombuffer(packed, np.uint64).reshape(len(rows), self._count)

    def stream(self, seed: Sequence[Any]) -> Sequence[Any]:
        """The key, and the upper half of the counter, that TensorFlow makes of a seed."""
        return self._philox(*self._first_keys, *seed)

    def block(self, stream: Sequence[Any], position: Any) -> Sequence[Any]:
        """Four words of a stream. They are also the seed at `position` of `tf.random.split`."""
        return self._philox(stream[0], stream[1], position, 0, stream[2], stream[3])

    def halves(self, seed: Sequence[Any], *which: int) -> list[Sequence[Any]]:
        stream = self.stream(seed)
        return [self.block(stream, half * self._ones) for half in which]

    def _philox(self, key_0: Any, key_1: Any, a: Any, b: Any, c: Any, d: Any) -> Sequence[Any]:
        half, factor_a, factor_c, low, step_0, step_1 = self._constants
        for _ in range(10):
            p, q = a * factor_a, c * factor_c
            a, b, c, d = (q >> half ^ b ^ key_0) & low, q, (p >> half ^ d ^ key_1) & low, p
            key_0, key_1 = key_0 + step_0, key_1 + step_1
        return a, b & low, c, d & low


def _counting(lengths: Positions) -> Positions:
    """`range(length)` for each of `lengths`, end to end."""
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    return np.arange(len(starts)) - starts


def _first_rows(counts: Positions, epochs: int) -> Positions:
    """For each epoch of each client, where the client's examples start among those of all."""
    return (counts.cumsum() - counts).repeat(epochs)


def in_turn(counts: tuple[int, ...], epochs: int) -> Positions:
    """As `orders`, with no shuffle."""
    sizes = np.array(counts)
    each_epoch = sizes.repeat(epochs)
    return _counting(each_epoch) + _first_rows(sizes, epochs).repeat(each_epoch)


class _Layout:
    """What does not depend on the seeds. A *block* is four words, and each window has its own."""

    def __init__(self, counts: tuple[int, ...], epochs: int, window: int) -> None:
        sizes = np.array(counts)
        starts = np.arange(0, max(1, *counts), window)
        lengths = np.clip(sizes.repeat(epochs)[:, None] - starts, 0, window).ravel()
        blocks = (lengths + 3) // 4
        self.windows = len(starts)
        self.of_epochs = _Generators(len(sizes) * epochs)
        self.of_blocks = _Generators(int(blocks.sum()))
        (self.epoch,) = self.of_epochs.rows(np.tile(np.arange(epochs, dtype=np.uint64), len(sizes)))
        (self.block,) = self.of_blocks.rows(_counting(blocks).astype(np.uint64))
        self.window_of_block = np.arange(len(lengths)).repeat(blocks)
        owner, position = self.window_of_block.repeat(4), _counting(4 * blocks)
        self.is_used = position < lengths[owner]
        self.keys = ((owner << _FRACTION_BITS) * window + position)[self.is_used]
        self.first_row = (_first_rows(sizes, epochs)[:, None] + starts).ravel().repeat(lengths)


_layout = functools.lru_cache(1)(_Layout)  # Rounds often have the same clients.


def orders(
    seeds: NDArray[np.int64], counts: tuple[int, ...], epochs: int, window: int
) -> Positions:
    """For each client and each of its epochs, the positions of its examples, end to end.

    The positions count through the examples of all clients.
    """
    is_small = sum(counts) * epochs <= MOST_CACHED_ROWS
    layout = (_layout if is_small else _Layout)(counts, epochs, window)
    each = layout.of_epochs
    first, second = seeds.repeat(epochs, 0).T.astype(np.uint64)
    seed = each.rows(first & _LOW, first >> 32, second & _LOW, second >> 32)
    state, draws = each.block(each.stream(*each.halves(seed, 1)), layout.epoch), []
    for _ in range(layout.windows - 1):
        state, draw = each.halves(state, 0, 1)
        draws.append(draw)
    draws += each.halves(state, 1)
    streams = np.stack([each.words(each.stream(draw)) for draw in draws], -1).reshape(4, -1)

    each = layout.of_blocks
    words = each.words(each.block(each.rows(*streams[:, layout.window_of_block]), layout.block))
    # One sort for all: by the window, then by the number drawn, then by the position.
    keys = (words.T.ravel()[layout.is_used].view(np.int64) & (2**_FRACTION_BITS - 1)) * window
    keys += layout.keys
    keys.sort()
    return keys % window + layout.first_row
