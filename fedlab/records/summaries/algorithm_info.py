"""How an algorithm, of any framework, describes itself to a trace."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.summaries.training import Layer

Totals = Mapping[str, Sequence[Array]]
"""The tensors under each name of the clients' totals, each with a row for each client."""

Examples = Mapping[str, Array]
"""Tensors with a row for each example, under names such as `x`, `x.age` and `y`."""


def means(totals: Totals) -> dict[str, Array]:
    """The scores, if each total is a sum over the examples."""
    (examples,) = totals["examples"]
    with np.errstate(all="ignore"):
        return {name: own[0] / examples for name, own in totals.items() if name != "examples"}


@dataclasses.dataclass(frozen=True, eq=False)
class AlgorithmInfo:
    """A round of training, or an evaluation. `tracing.training.describe` ties it to a computation.

    A round takes the server's state first, which has `weights`, and returns a dict with `"state"`.
    """

    step: str
    """The clients' step. In an evaluation it returns totals, which add up across clients and have
    `"examples"`. In a round it returns a dict with `"update"`, `"examples"` and `"totals"`."""
    weights: Sequence[Layer]
    layers: Sequence[Layer] = ()
    """Of the update, in its order. An evaluation has none."""
    frozen: Sequence[str] = ()
    scores: Callable[[Totals], Mapping[str, Array]] = means
    """The `loss` and the metrics, with a row for each row of the totals."""
    test_loss: Callable[[Any], Callable[[Any], float]] | None = None
    """From test data to a function that gives the loss of a server's state on it."""
    examples: Callable[[Any], Iterable[Examples]] = lambda dataset: ()
    """A client's data in its own order, in which a `Batch` that has no `rows` is looked up."""
    features: Sequence[str] = ()
    """The names of the columns of `x`, if they have names."""


@dataclasses.dataclass(frozen=True)
class Place:
    """Where in a batch's step a NaN or an Inf first was."""

    part: Literal["weight", "output", "loss", "gradient", "statistic"]
    """A weight before the step, a layer's output, the loss, a weight's gradient, or a statistic
    after the step. They are looked at in this order."""
    layer: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """One step of a client's training, as it tells `tracing.training.batch_watcher()`."""

    data: Examples
    loss: float = np.nan
    gradient_norm: float = np.nan
    """Of the loss, over all trainable weights, before any clipping or correction."""
    nonfinite: Place | None = None
    rows: Sequence[int] | None = None
    """The positions of its examples in the client's data."""
    has_failed: bool = False
    """The step is about to raise an error."""
