"""The patterns that faults leave in a client's traits.

No single trait tells a fault from data that is not IID: an honest client with rare classes also has
a high loss, and also pulls its own way. So a pattern weighs several. The weights are those of a
logistic regression of culprits against healthy clients, in trainings with planted faults. After
changing one, run benchmarks/diagnosis.py on new seeds.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from fedlab.records.measures import Array


@dataclasses.dataclass(frozen=True)
class Pattern:
    advice: str
    threshold: float
    weights: Mapping[str, float]

    def score(self, traits: Mapping[str, Array]) -> Array:
        """For each client. Above 0, it has the pattern."""
        terms = [weight * traits[name] for name, weight in self.weights.items()]
        return np.sum(terms, axis=0) - self.threshold


PATTERNS = (
    # Some labels are wrong: the loss stays high, and yet the update is small, as it is all noise.
    Pattern(
        "Check whether some of its labels are wrong.",
        6.1,
        {
            "few examples": -2.6,
            "many clients": 1.3,
            "loss left": 0.9,
            "late loss": 1.9,
            "loss for its size": 1.2,
            "early norm": -1.0,
            "late norm": -1.3,
            "early cosine to its round": 2.8,
            "cosine to its round": -3.6,
            "early cosine to the path": -3.1,
            "late cosine to the others": -0.9,
            "nearest": -2.5,
        },
    ),
    # All labels are wrong: the client pulls against the others, and none is like it.
    Pattern(
        "Check whether its labels are wrong, flipped or shifted.",
        6.0,
        {
            "few examples": -1.2,
            "loss left": 1.2,
            "late loss": 1.6,
            "early loss": -1.9,
            "early cosine to the path": -2.4,
            "late cosine to the others": -1.2,
            "nearer than usual": -4.4,
        },
    ),
    # The sign is flipped: the loss is normal at first, and the update opposes a like client's.
    Pattern(
        "An update with the wrong sign does that, and so do flipped labels.",
        4.4,
        {
            "few examples": -1.0,
            "late loss": 1.4,
            "early loss": -2.5,
            "early cosine to its round": -2.2,
            "cosine to its round": -3.8,
            "early cosine to the path": -12.4,
            "late cosine to the path": 10.5,
            "nearest": -1.8,
            "farthest": -7.7,
        },
    ),
    # Several clients have the same fault, so each has one that is like it.
    Pattern(
        "Flipped or shifted labels do that, and so does an update with the wrong sign.",
        6.0,
        {
            "few examples": -1.1,
            "early loss": -0.9,
            "loss for its size": 1.3,
            "early norm": -0.5,
            "early cosine to its round": 1.8,
            "cosine to its round": -6.2,
            "early cosine to the path": -7.4,
            "late cosine to the path": 3.9,
            "late cosine to the others": -1.1,
            "nearer than usual": 2.3,
        },
    ),
    # The features are too small: the first layer has little to learn from.
    Pattern(
        "Check whether its features are in other units, or mostly zero.",
        8.5,
        {"late loss": 2.1, "first layer": -7.3},
    ),
    # The features are too large, and an optimizer such as Adam hides that from the norm.
    Pattern(
        "Check whether its features or its labels are in other units.",
        5.8,
        {"few examples": -2.0, "first loss": 2.0, "early loss": 4.2, "loss left": -2.4},
    ),
)
