"""Everything random in a run follows from its seed and the round, so no generator is saved."""

import numpy as np
from numpy.typing import NDArray

import fedlab as fl

SEED = fl.TensorType(np.int64, [2])
"""What `tf.random.stateless_*` takes."""

_SAMPLING, _SERVER, _CLIENT = range(3)


def sample(seed: int, round: int, population: int, size: int) -> list[int]:
    """The positions of `size` different clients, each set of them as likely as any other."""
    generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(round, _SAMPLING)))
    return sorted(generator.choice(population, size, replace=False).tolist())


def for_server(seed: int, round: int, salt: int | None, cohort: list[int]) -> NDArray[np.int64]:
    """With a `salt`, two private runs with one seed do not draw the same noise."""
    return _derive(seed, round, _SERVER, *([] if salt is None else [salt, *cohort]))


def for_client(seed: int, round: int, position: int) -> NDArray[np.int64]:
    return _derive(seed, round, _CLIENT, position)


def _derive(seed: int, *key: int) -> NDArray[np.int64]:
    return np.random.SeedSequence(seed, spawn_key=key).generate_state(2).astype(np.int64)
