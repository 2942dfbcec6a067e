"""What a trace always keeps of a round of training, in terms that every framework has."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence

from fedlab.records.measures import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """One tensor of a client's update."""

    name: str
    """The model's own name for it, such as `conv2d/kernel`."""
    size: int
    is_trainable: bool = True
    """False for a statistic, such as BatchNormalization's moving mean."""


@dataclasses.dataclass(frozen=True, eq=False)
class RoundSummary:
    """A round, or an evaluation. Each array has a row for each of the call's clients."""

    examples: Array
    metrics: Mapping[str, Array]
    """Each client's own `loss` and metrics, as means. NaN for a client that failed or is empty."""
    pooled: Mapping[str, float]
    """The same for all clients together."""
    layers: Sequence[Layer] = ()
    """An evaluation has none."""
    norms: Array | None = None
    """Of the updates, with a column for each layer. NaN or Inf where a layer has one."""
    sketches: Array | None = None
    """A few numbers for each update, whose angles are about those between the updates."""
    population: Sequence[Hashable] = ()
    """The labels of all the clients that could have been drawn."""
