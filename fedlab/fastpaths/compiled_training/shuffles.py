"""The orders that `batch_loop` draws in TensorFlow, for all clients at once in NumPy.

`tf.random.stateless_*` is Philox 4x32 with 10 rounds (Salmon et al., "Parallel random numbers: as
easy as 1, 2, 3", 2011). Here each 32-bit word is held in 64 bits, with a column for each generator.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_LOW = np.uint64(2**32 - 1)
_MOST_PACKED = 200  # Up to so many generators, a call of NumPy takes longer than its arithmetic.
_FRACTION_BITS = 23  # Of a word, a uniform float32 takes so many.


def _philox(words: Words) -> Words:
    """From six rows, a key of two words and a counter of four, to the four rows of the result."""
    count = words.shape[1]
    if count > _MOST_PACKED:
        return np.array(_ten_rounds(words, 1))
    # A row fits in one of Python's integers, since no word grows past its 64 bits.
    rows = [int.from_bytes(row.tobytes(), sys.byteorder) for row in words]
    result = _ten_rounds(rows, (2 ** (64 * count) - 1) // (2**64 - 1))
    packed = b"".join([row.to_bytes(8 * count, sys.byteorder) for row in result])
    return np.frombuffer(packed, np.uint64).reshape(4, count)


def _ten_rounds(rows: Any, ones: int) -> tuple[Any, ...]:
    key_0, key_1, a, b, c, d = rows
    low, step_0, step_1 = 0xFFFFFFFF * ones, 0x9E3779B9 * ones, 0xBB67AE85 * ones
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32 ^ b ^ key_0) & low, q, (p >> 32 ^ d ^ key_1) & low, p
        key_0, key_1 = key_0 + step_0, key_1 + step_1
    return a, b & low, c, d & low


def _draw(seeds: Words, owner: NDArray[np.intp], block: NDArray[np.intp]) -> Words:
    """The four words of each `block`, in the stream of the seed in column `owner`."""
    words = np.empty((6, seeds.shape[1]), np.uint64)
    words[0], words[1], words[2::2], words[3::2] = 0x3EC8F720, 0x02461E29, seeds & _LOW, seeds >> 32
    first, words = _philox(words)[:, owner], np.zeros((6, len(owner)), np.uint64)
    words[:2], words[2], words[4:] = first[:2], block, first[2:]
    return _philox(words)


def _split(seeds: Words, which: range) -> Words:
    """Those of `tf.random.split` for the first seed, then for the second, and so on."""
    owner, block = np.divmod(np.arange(seeds.shape[1] * len(which)), len(which))
    words = _draw(seeds, owner, block + which.start)
    return words[::2] | words[1::2] << np.uint64(32)


def counting(lengths: NDArray[np.intp]) -> NDArray[np.intp]:
    """`range(length)` for each of `lengths`, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def orders(
    seeds: NDArray[np.int64], counts: NDArray[np.intp], epochs: int, window: int
) -> NDArray[np.intp]:
    """For each client and each of its epochs, the positions of its examples, end to end."""
    state = _split(_split(seeds.T.astype(np.uint64), range(1, 2)), range(epochs))
    counts, draws = np.repeat(counts, epochs), []
    starts = np.arange(0, max(1, counts.max()), window)
    for _ in starts[1:]:
        both = _split(state, range(2))
        state = both[:, ::2]
        draws.append(both[:, 1::2])
    draws.append(_split(state, range(1, 2)))
    lengths = np.clip(counts[:, None] - starts, 0, window).ravel()
    blocks = -(-lengths // 4)
    owner = np.repeat(np.arange(len(lengths)), blocks)
    drawn = _draw(np.stack(draws, -1).reshape(2, -1), owner, counting(blocks))
    words = drawn.T.astype(np.int64, order="C").ravel()

    # One sort for all: by the window, then by the number drawn, then by the position.
    owner, position = np.repeat(owner, 4), counting(4 * blocks)
    keys = (owner << _FRACTION_BITS | words & (2**_FRACTION_BITS - 1)) * window + position
    keys = np.sort(keys[position < lengths[owner]])
    return keys % window + np.repeat(np.tile(starts, len(counts)), lengths)
