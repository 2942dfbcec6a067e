"""A linear regression in NumPy, for training loops that do not run on fedlab."""

import numpy as np

TRUTH = np.arange(1.0, 7.0)


def first_weights():
    return {"kernel": np.zeros(6), "bias": np.zeros(1)}


def examples_of(client):
    return 30 + client


def train(weights, client, scale=1.0):
    """Returns the client's new weights, and its loss before. `scale` multiplies its update."""
    random = np.random.default_rng(client)
    x = random.normal(size=(examples_of(client), 6))
    misses = x @ weights["kernel"] + weights["bias"] - x @ TRUTH - random.normal(size=len(x))
    steps = {"kernel": x.T @ misses / len(x), "bias": misses.mean(keepdims=True)}
    return {k: weights[k] - 0.1 * scale * steps[k] for k in steps}, float(np.mean(misses**2))
