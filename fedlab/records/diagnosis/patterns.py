"""Scores how much a client's traits look like those of a client with a fault.

No single trait tells a fault from data that is not IID: an honest client with rare classes also has
a high loss, and also pulls its own way. So a pattern is a weighted sum of traits, and a client's
score is its highest sum. patterns.csv has a column for each pattern, named for what it needs: the
loss, the update or both. benchmarks/diagnosis_weights.py fits it to runs with planted faults.
"""

import csv
import functools
from pathlib import Path

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.diagnosis.traits import Traits

WEIGHTS = Path(__file__).with_suffix(".csv")
LEAST_EXAMPLES = 10  # Fewer are unlike the rest by chance.
_FITTED_CLIENTS = 30  # Among more than these, the oddest honest client is odder.


def scores(traits: Traits) -> Array:
    """For each client. Above 0, it is an outlier."""
    if not (traits.of_loss or traits.of_update):
        return np.full(len(traits.examples), -np.inf)
    known = "update" if not traits.of_loss else "both" if traits.of_update else "loss"
    weights = _weights(known)
    sums = np.sum([np.outer(one, weights[name]) for name, one in traits.values.items()], axis=0)
    margin = np.log(max(len(sums) / _FITTED_CLIENTS, 1))
    return np.where(traits.examples >= LEAST_EXAMPLES, sums.max(1) - margin, -np.inf)


@functools.cache
def _weights(known: str) -> dict[str, list[float]]:
    rows = csv.DictReader(WEIGHTS.read_text(encoding="utf-8").splitlines())
    return {row["trait"]: [float(row[c]) for c in row if c.startswith(known)] for row in rows}
