"""Seeds the global generators for one client, and then gives the user's states back."""

import contextlib
import random
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

# Dropout takes no generator of its own, and the global ones are shared by all threads.
_TURN = threading.RLock()


def as_number(seed: Iterable[int]) -> int:
    """One number for a pair such as `client_seeds` holds. PyTorch uses only 32 bits of a seed."""
    first, second = map(int, seed)
    return (first ^ second * 0x9E3779B1) % 2**32


@contextlib.contextmanager
def seeded(seed: int, others: Iterable[torch.Generator] = ()) -> Iterator[None]:
    """Models and transforms also draw from `random` and `np.random`, so those are seeded too."""
    generators = [torch.default_generator, *others]
    with _TURN:
        states = [generator.get_state() for generator in generators]
        python = random.getstate()
        numpy: Any = np.random.get_state(legacy=False)
        numpy["state"]["key"] = numpy["state"]["key"].tolist()  # A list is read ten times as fast.
        try:
            # All are Mersenne Twisters, which would give the same numbers for the same seed.
            random.seed(seed)
            np.random.seed(random.getrandbits(32))
            for generator in generators:
                generator.manual_seed(random.getrandbits(32))
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
