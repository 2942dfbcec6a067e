"""What a `fedlab worker --import` is given."""

import sys

import numpy as np

import fedlab as fl


@fl.python_computation(np.float32)
def double(x):
    return 2 * x, "tensorflow" in sys.modules


@fl.python_computation(np.float32)
def stop(x):
    breakpoint()
    return x
