"""How an algorithm, of any framework, describes itself to a trace."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.records.measures import Array
from fedlab.records.training import Layer

Totals = Mapping[str, Sequence[Array]]
"""The tensors under each name of the clients' totals, each with a row for each client."""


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
    evaluate: Callable[[Any, Any], Mapping[str, Any]] | None = None
    """The scores of a server's state on some clients' data."""
