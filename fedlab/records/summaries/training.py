"""What a trace always keeps of a round of training, in terms that every framework has."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import Series
from fedlab.records.summaries.sketch import WIDTH, sketch

_METRIC_BYTES = 64  # For each client. Counting them exactly would work out the lazy metrics.


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """One tensor of a model, or of a client's update."""

    name: str
    """The model's own name for it, such as `conv2d/kernel`."""
    size: int
    is_trainable: bool = True
    """False for a statistic, such as BatchNormalization's moving mean, and for a frozen weight."""


@dataclasses.dataclass(frozen=True, eq=False)
class RoundSummary:
    """A round, or an evaluation. Each array has a row for each of the call's clients."""

    answered: Array
    """False for a client that failed or was never reached. Its other entries mean nothing."""
    examples: Array
    """Floats, with NaN where the number is not known."""
    metrics: Mapping[str, Array]
    """Each client's own `loss` and metrics, as means. NaN for a client that failed or is empty."""
    pooled: Mapping[str, float]
    """The same for all clients together."""
    layers: Sequence[Layer] = ()
    """Of an update, in its order. An evaluation has none."""
    norms: Array | None = None
    """Of the updates, with a column for each layer. NaN or Inf where a layer has one."""
    sketches: Array | None = None
    """A few numbers for each update, whose angles are about those between the updates."""
    population: Sequence[Hashable] = ()
    """The labels of all the clients that could have been drawn."""
    weights: Sequence[Layer] = ()
    """All of the model's, in its order."""
    model_norms: Array | None = None
    """The norm of each of `layers` in the server's model, at the start of the round."""
    frozen: Sequence[str] = ()
    """The names of the weights that would be trained, had the user not frozen them."""
    seconds: Array | None = None
    """How long each client took, if it said so."""

    @property
    def update_norms(self) -> Array | None:
        """Of each client's whole update."""
        if self.norms is None:
            return None
        with np.errstate(all="ignore"):  # The hypot of a NaN and an Inf is Inf.
            whole = np.hypot.reduce(self.norms, 1, initial=0.0)
        return np.where(np.isnan(self.norms).any(1), np.nan, whole)

    @property
    def nbytes(self) -> int:
        arrays = self.examples, self.norms, self.sketches, self.model_norms, self.seconds
        return sum(a.nbytes for a in arrays if a is not None) + _METRIC_BYTES * len(self.answered)

    def settle(self) -> None:
        """Lets go of the call's values. A log calls this before they leave its memory."""


class _SettlesFirst:
    """Stands for a field until the instance has its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, summary: RoundSummary, owner: type) -> Any:
        summary.settle()
        return vars(summary)[self._name]


class DeferredSummary(RoundSummary):
    """Worked out when it is first read. For a small model that would be a tenth of a round."""

    _make: Callable[[], RoundSummary] | None = None
    _most_bytes: int

    @classmethod
    def of(cls, make: Callable[[], RoundSummary], clients: int, layers: int) -> RoundSummary:
        summary = object.__new__(cls)
        most = clients * (_METRIC_BYTES + 8 + 8 * layers + 4 * WIDTH * bool(layers)) + 8 * layers
        vars(summary).update(_make=make, _most_bytes=most)
        return summary

    def settle(self) -> None:
        if make := self._make:
            vars(self).update(vars(make()), _make=None)

    @property
    def nbytes(self) -> int:
        return self._most_bytes if self._make else super().nbytes


for _field in dataclasses.fields(RoundSummary):
    setattr(DeferredSummary, _field.name, _SettlesFirst(_field.name))


def with_updates(
    summary: RoundSummary,
    layers: Sequence[Layer],
    updates: Sequence[Series],
    sketched: Mapping[int, Array] | None = None,
) -> RoundSummary:
    """Adds the norms and the sketches of the updates, which have a series for each layer.

    `sketched` has, by position, the sketches of clients whose rows the series lack.
    """
    if not layers:
        return summary
    norms = np.full((len(summary.answered), len(layers)), np.nan)
    for column, series in enumerate(updates):
        if (found := series.summary.norms) is not None:
            norms[:, column] = found
    norms[norms < 0] = np.nan
    trained = [one for layer, one in zip(layers, updates, strict=True) if layer.is_trainable]
    sketches = _sketches(trained, len(norms), sketched or {}) if trained else None
    return dataclasses.replace(summary, layers=layers, norms=norms, sketches=sketches)


def _sketches(trained: Sequence[Series], count: int, known: Mapping[int, Array]) -> Array | None:
    stacks = [series.stack for series in trained if series.stack is not None]
    if count and len(stacks) == len(trained):
        return sketch(stacks)
    found = dict(known)
    for position in set(range(count)).difference(known):
        own = (series.row(position) for series in trained)
        if len(parts := [p[None] for p in own if isinstance(p, np.ndarray)]) == len(trained):
            found[position] = sketch(parts)[0]
    if not found:
        return None
    rows = np.array(list(found.values()))
    sketches = np.full((count, rows.shape[1]), np.nan, rows.dtype)
    sketches[list(found)] = rows
    return sketches
