"""What the workers of the shared pool hold. They import this by name."""

import numpy as np

from fedlab.executors.data import DataBackendExample

PLANTED = np.frombuffer(b"a secret that stays with a worker"[:32], np.int32)

first = DataBackendExample({"rows": [1, 2], "planted": PLANTED, "planted rows": list(PLANTED)})


def second():
    return DataBackendExample({"rows": [10, 20]})


class Third(DataBackendExample):
    def __init__(self):
        super().__init__({"rows": [100, 200]})
