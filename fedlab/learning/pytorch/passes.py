"""A client's ways through its data. This is the loop that you would write by hand."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fedlab.learning.learner import Adjust, Pass, Passes
from fedlab.learning.pytorch import randomness, watching
from fedlab.learning.pytorch.batches import Batch, Reader
from fedlab.learning.pytorch.models import ModelCopy
from fedlab.learning.pytorch.optimizers import OptimizerSpec
from fedlab.learning.pytorch.scoring import Scoring
from fedlab.learning.pytorch.state_dict import StateDict
from fedlab.tracing import training


class TorchPasses(Passes):
    def __init__(
        self,
        model: ModelCopy,
        scoring: Scoring,
        reader: Reader,
        optimizer: OptimizerSpec | None = None,
        epochs: int = 1,
    ) -> None:
        self._model, self._scoring, self._reader = model, scoring, reader
        self._optimizer, self._epochs = optimizer, epochs

    def fit(
        self,
        weights: Any,
        dataset: Any,
        seed: Any,
        adjust: Adjust | None = None,
        learning_rate: Any = None,
    ) -> Pass:
        assert self._optimizer
        totals, model = self._scoring.new_totals(), self._model
        with model.holding(weights, randomness.as_number(seed), training=True) as trainable:
            step = self._optimizer.step_for(trainable, learning_rate)
            for batch in self._reader.batches(dataset, self._epochs, shuffles=True):
                self._backward(batch, trainable, totals)
                if adjust:
                    _adjust(adjust, trainable)
                step()
            update, buffers = model.changes(weights)
        return Pass(update, self._finished(totals), buffers)

    def descend(self, weights: Any, dataset: Any, seed: Any) -> Pass:
        totals, model = self._scoring.new_totals(), self._model
        with model.holding(weights, randomness.as_number(seed), training=True) as trainable:
            sums = [np.zeros_like(weights[name]) for name in model.names.trainable]
            for batch in self._reader.batches(dataset):
                self._backward(batch, trainable, totals)
                for total, weight in zip(sums, trainable, strict=True):
                    total += _gradient(weight) * (1 if self._scoring.is_sum else len(batch.rows))
            update, buffers = model.changes(weights)
        update[: len(sums)] = [-total / max(totals["examples"], 1) for total in sums]
        return Pass(update, self._finished(totals), buffers)

    def score(self, weights: Any, dataset: Any) -> dict[str, Any]:
        totals = self._scoring.new_totals()
        with self._model.holding(weights, seed=0, training=False):
            for x, y, rows in self._reader.batches(dataset):
                output = self._model.module(x)
                self._scoring.add(totals, self._scoring.loss_of(output, y), output, y, len(rows))
        return self._finished(totals)

    def seeded(self, seed: Any) -> contextlib.AbstractContextManager[None]:
        return randomness.seeded(randomness.as_number(seed))

    def layers_of(self, weights: Any) -> list[Any]:
        return [weights[name] for name in self._model.names.layers]

    def with_layers(self, weights: Any, layers: Sequence[Any]) -> StateDict:
        names = self._model.names
        return names.replaced(weights, dict(zip(names.layers, layers, strict=True)))

    def _backward(self, batch: Batch, trainable: list[torch.Tensor], totals: Any) -> None:
        for weight in trainable:
            weight.grad = None
        watcher = training.batch_watcher()
        with watching.step(watcher, self._model, batch) if watcher else _UNWATCHED as watched:
            try:
                output = self._model.module(batch.x)
            except ValueError as error:
                if len(batch.rows) == 1 and "more than 1 value" in str(error):
                    error.args = (f"{error}. {_ONE_EXAMPLE}",)  # A step's error drops notes.
                raise
            loss = self._scoring.loss_of(output, batch.y)
            if loss.requires_grad:  # In some batch, it may depend on no trainable weight.
                loss.backward(inputs=trainable if self._model.reads_others else None)
            self._scoring.add(totals, loss, output, batch.y, len(batch.rows))
            if watched:
                watched.loss = loss.item() / (len(batch.rows) if self._scoring.is_sum else 1)

    def _finished(self, totals: dict[str, Any]) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            sums = {name: np.float32(total) for name, total in totals.items()}
        return sums | {"examples": np.int64(totals["examples"])}


_UNWATCHED = contextlib.nullcontext()
_ONE_EXAMPLE = (
    "BatchNorm cannot train on a batch of one example. Give the loader drop_last=True, or use "
    "LayerNorm or GroupNorm"
)


def _gradient(weight: torch.Tensor) -> np.ndarray:
    return (torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense()).numpy()


def _adjust(adjust: Adjust, trainable: list[torch.Tensor]) -> None:
    """With copies both ways, since `adjust` may keep what it gets and the optimizer may write."""
    values = [weight.detach().numpy().copy() for weight in trainable]
    for weight, new in zip(trainable, adjust(list(map(_gradient, trainable)), values), strict=True):
        # A weight that this batch did not use is skipped, unless `adjust` gives it a gradient.
        if weight.grad is not None or new.any():
            weight.grad = torch.from_numpy(np.array(new)).to(weight.dtype)
