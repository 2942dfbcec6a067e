"""The orders that `batch_loop` draws in TensorFlow, for all clients at once in NumPy.

`tf.random.stateless_*` is Philox 4x32 with 10 rounds (Salmon et al., "Parallel random numbers: as
easy as 1, 2, 3", 2011). Here each 32-bit word is held in 64 bits, with a column for each generator.
"""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_BITS, _LOW = np.uint64(32), np.uint64(2**32 - 1)
_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.multiply.outer(np.arange(10), [[0x9E3779B9], [0xBB67AE85]]).astype(np.uint64)
_SEEDING_KEY = np.array([[0x3EC8F720], [0x02461E29]], np.uint64)
_FRACTION_BITS = 23  # Of a word, a uniform float32 takes so many.


def _philox(key: Words, even: Words, odd: Words) -> tuple[Words, Words]:
    """A counter, and the result, are words 0 and 2 and words 1 and 3."""
    for round_key in (key + _KEY_STEPS) & _LOW:
        product = (even * _MULTIPLIERS)[::-1]
        even, odd = (product >> _BITS) ^ odd ^ round_key, product & _LOW
    return even, odd


def _draw(seeds: Words, owner: NDArray[np.intp], block: NDArray[np.intp]) -> tuple[Words, Words]:
    """The four words of each `block`, in the stream of the seed in column `owner`."""
    even, odd = _philox(_SEEDING_KEY, seeds & _LOW, seeds >> _BITS)
    key, even, odd = np.stack([even[0], odd[0]])[:, owner], even[:, owner], odd[:, owner]
    even[0], odd[0] = block, 0
    return _philox(key, even, odd)


def _split(seeds: Words, which: range) -> Words:
    """Those of `tf.random.split` for the first seed, then for the second, and so on."""
    owner, block = np.divmod(np.arange(seeds.shape[1] * len(which)), len(which))
    low, high = _draw(seeds, owner, block + which.start)
    return low | high << _BITS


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
    for _ in starts:
        both = _split(state, range(2))
        state = both[:, ::2]
        draws.append(both[:, 1::2])
    lengths = np.clip(counts[:, None] - starts, 0, window).ravel()
    blocks = -(-lengths // 4)
    owner = np.repeat(np.arange(len(lengths)), blocks)
    even, odd = _draw(np.stack(draws, -1).reshape(2, -1), owner, counting(blocks))
    words = np.stack([even[0], odd[0], even[1], odd[1]], -1).ravel().astype(np.int64)

    # One sort for all: by the window, then by the number drawn, then by the position.
    owner, position = np.repeat(owner, 4), counting(4 * blocks)
    keys = (owner << _FRACTION_BITS | words & (2**_FRACTION_BITS - 1)) * window + position
    keys = np.sort(keys[position < lengths[owner]])
    return keys % window + np.repeat(np.tile(starts, len(counts)), lengths)
