"""Everything random in a run follows from its seed and the round, so no generator is saved."""

import numpy as np
from numpy.typing import NDArray

import fedlab as fl

SEED = fl.TensorType(np.int64, [2])
"""What `tf.random.stateless_*` takes."""

_SAMPLING, _SERVER, _CLIENT = range(3)


def sample(seed: int, round: int, population: int, size: int) -> list[int]:
    """The positions of `size` different clients, each set of them as likely as any other."""
    if size == population:
        return list(range(size))
    generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(round, _SAMPLING)))
    return sorted(generator.choice(population, size, replace=False).tolist())


def for_server(seed: int, round: int, salt: int | None, cohort: list[int]) -> NDArray[np.int64]:
    """With a `salt`, two private runs with one seed do not draw the same noise."""
    return _derive(seed, round, _SERVER, *([] if salt is None else [salt, *cohort]))


def for_clients(seed: int, round: int, positions: list[int]) -> NDArray[np.int64]:
    """A row `_derive(seed, round, _CLIENT, position)` for each, a hundred times faster.

    A `SeedSequence` mixes the words of its key into its pool one by one, so only the last differs.
    """
    pool = np.random.SeedSequence(seed, spawn_key=(round, _CLIENT)).pool[:2]
    words = max(4, -(-int(seed).bit_length() // 32)) + 2
    last = _hashed(np.array(positions, np.uint32)[:, None], 0x43B0D7E5, 0x931E8875, 4 * words)
    mixed = pool * np.uint32(0xCA01F9DD) - last * np.uint32(0x4973F715)
    return _hashed(mixed ^ mixed >> 16, 0x8B51F9DD, 0x58F38DED, 0).astype(np.int64)


def _hashed(words: NDArray[np.uint32], first: int, factor: int, done: int) -> NDArray[np.uint32]:
    """Two of NumPy's hashes, whose constant has been multiplied `done` times before."""
    constants = np.array([first * factor ** (done + at) % 2**32 for at in range(3)], np.uint32)
    product = (words ^ constants[:2]) * constants[1:]
    return product ^ product >> 16


def _derive(seed: int, *key: int) -> NDArray[np.int64]:
    return np.random.SeedSequence(seed, spawn_key=key).generate_state(2).astype(np.int64)
