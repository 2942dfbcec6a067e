"""The `RoundSummary` of a reported round, which `metrics()` and `diagnose()` read."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.records.captured import measures
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import Series
from fedlab.records.reported import arrays
from fedlab.records.reported.arrays import Arrays
from fedlab.records.reported.reports import Report
from fedlab.records.summaries.training import Layer, RoundSummary, with_updates

# Batch normalization's, as PyTorch and Keras name them. A report does not say what is trained.
_STATISTIC = re.compile(r"(running_(mean|var)|moving_(mean|variance))$")
_LOSS = re.compile(r"(train|training|eval|val|test)[-_]loss")


def summary_of(report: Report, updates: Sequence[Series]) -> RoundSummary:
    """`updates` has a series for each of the `arrays.keys_of` the clients' updates."""
    clients = list(report.clients.values())
    scores = [_scores(client.metrics) for client in clients]
    metrics = {name: _column([one.get(name) for one in scores]) for name in arrays.keys_of(scores)}
    examples, seconds = (_column([getattr(c, n) for c in clients]) for n in ("examples", "seconds"))
    answered = [client for client in clients if client.error is None]
    by_key = dict(zip(arrays.keys_of([c.update for c in clients]), updates, strict=True))
    # A norm that is NaN says that the update is, so none may stand for a layer that is missing.
    keys = [key for key in by_key if all(key in client.update for client in answered)]
    before = [report.weights.get(key) for key in keys]
    summary = RoundSummary(
        answered=np.array([client.error is None for client in clients], bool),
        examples=examples,
        metrics=metrics,
        pooled=_pooled_loss(scores, examples) | _scores(report.metrics),
        population=report.population,
        weights=[_layer(key, weight) for key, weight in report.weights.items()],
        model_norms=_norms(before) if keys else None,
        seconds=None if np.isnan(seconds).all() else seconds,
    )
    first = answered[0] if keys else None
    layers = [_layer(k, first.weights.get(k, first.update[k])) for k in keys] if first else []
    return with_updates(summary, layers, [by_key[key] for key in keys])


def _scores(metrics: Arrays) -> dict[str, float]:
    """The single numbers. One such as `train_loss` is the `loss` too, if no other has that name."""
    scores = {
        name: float(value)
        for name, value in metrics.items()
        if value.ndim == 0 and value.dtype.kind not in "Oc"
    }
    losses = [name for name in scores if _LOSS.fullmatch(name)]
    losses = [name for name in losses if name.startswith("train")] or losses
    loss = "loss" if "loss" in scores else losses[0] if len(losses) == 1 else None
    return scores if loss is None else {"loss": scores[loss]} | scores


def _column(numbers: Sequence[float | None]) -> Array:
    return np.array(numbers, np.float64)  # None becomes NaN.


def _pooled_loss(scores: Sequence[dict[str, float]], examples: Array) -> dict[str, float]:
    """Over the examples of the clients that gave a loss, if each of them gave their number."""
    counted = np.array(["loss" in one for one in scores], bool) & (examples != 0)
    if not counted.any() or np.isnan(examples[counted]).any():
        return {}
    losses = _column([one.get("loss") for one in scores])
    with np.errstate(all="ignore"):
        return {"loss": float(np.average(losses[counted], weights=examples[counted]))}


def _layer(key: Any, weight: Array) -> Layer:
    is_statistic = arrays.is_counter(key, weight) or _STATISTIC.search(str(key))
    return Layer(str(key), weight.size, not is_statistic)


def _norms(weights: Sequence[Array | None]) -> Array | None:
    known = [weight for weight in weights if weight is not None and weight.dtype != object]
    if len(known) < len(weights):
        return None
    return np.array([measures.careful_norm(weight.ravel()) for weight in known])
