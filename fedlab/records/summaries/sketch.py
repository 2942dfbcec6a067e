"""A count sketch (Charikar et al., 2002): a few numbers that stand for an update of any size.

Each number of the update is added, with a fixed random sign, to one of `WIDTH` sums. That is
linear, so the mean of sketches is the sketch of the mean. A cosine between two sketches is the
updates' own to about 1 / sqrt(WIDTH), and exactly if an update has at most `WIDTH` numbers.
"""

import functools
import hashlib
import math
from collections.abc import Sequence

import numpy as np

from fedlab.records.captured.measures import Array

WIDTH = 256
_LINES = 256  # Of WIDTH numbers each. A block of them stays in the processor's cache.


def sketch(layers: Sequence[Array]) -> Array:
    """Sketches some clients' updates. A row depends on no other client, process or machine.

    Args:
        layers: The trainable layers of the updates, each with a row for each client.

    Returns:
        A float32 array with a row for each client, and at most `WIDTH` columns.

    Example:
        >>> sketch([np.ones((3, 28, 28)), np.ones((3, 10))]).shape
        (3, 256)
    """
    sums = np.zeros((len(layers[0]) if layers else 0, WIDTH), np.float32)
    position = turn = 0
    with np.errstate(all="ignore"):  # An update may hold NaN and Inf.
        for layer in layers:
            flat = layer.reshape(len(layer), math.prod(layer.shape[1:]))
            for start in range(0, flat.shape[1], _LINES * WIDTH):
                block = flat[:, start : start + _LINES * WIDTH]
                _add(sums, block.real.astype(np.float32, copy=False), position, turn)
                position, turn = position + block.shape[1], turn + 1
    return sums[:, :position]


def _add(sums: Array, block: Array, position: int, turn: int) -> None:
    """Each block takes its signs from another place, so that like blocks do not pile up."""
    lines, rest = divmod(block.shape[1], WIDTH)
    signs = _signs()[turn * 263 % (_LINES * WIDTH) :][: block.shape[1]]
    whole = lines * WIDTH
    folded = np.einsum(
        "clw,lw->cw",
        block[:, :whole].reshape(len(block), lines, WIDTH),
        signs[:whole].reshape(lines, WIDTH),
    )
    if rest:
        folded[:, :rest] += block[:, whole:] * signs[whole:]
    shift = position % WIDTH
    sums[:, shift:] += folded[:, : WIDTH - shift]
    if shift:
        sums[:, :shift] += folded[:, WIDTH - shift :]


@functools.cache
def _signs() -> Array:
    """From a hash, since NumPy's generators may change between its releases."""
    digest = hashlib.shake_128(b"fedlab sketch").digest(2 * _LINES * WIDTH // 8)
    return np.unpackbits(np.frombuffer(digest, np.uint8)).astype(np.float32) * 2 - 1
