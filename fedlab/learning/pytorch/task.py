"""A model, its data and its loss, tried together on one batch before any round is spent."""

import dataclasses
import re
from collections.abc import Hashable, Mapping
from typing import Any

import torch

import fedlab as fl
from fedlab.language import source
from fedlab.learning import clients, elements
from fedlab.learning.learner import Options
from fedlab.learning.pytorch import batches, loaders, models, nests
from fedlab.learning.pytorch.batches import Reader, Sample
from fedlab.learning.pytorch.models import ModelCopy
from fedlab.learning.pytorch.scoring import Scoring
from fedlab.learning.pytorch.state_dict import StateDict
from fedlab.python_steps import running
from fedlab.records.summaries.training import Layer

_OF_DTYPES = re.compile(r"dtype|scalar type|Long|Byte|LongTensor|can't be cast")


class Task:
    """The user's model is never changed. `trains` is false for `fed_eval`."""

    def __init__(self, model: Any, data: Any, options: Options, trains: bool) -> None:
        self.scoring = Scoring(options.loss, options.loss_weights, options.metrics)
        self._given, original = model, models.made(model, seed=0)
        self.model = ModelCopy(original)
        self._first = models.weights_of(original)
        self.weights_type = fl.types.type_from_tensors(self.initial_weights(seed=0))
        if trains and not self.model.names.trainable:
            raise ValueError("The model has no trainable weights.")
        data = clients.by_label("data", data)
        self.features = elements.feature_names(data)
        self._size = options.batch_size or elements.DEFAULT_SIZE
        self._users = set(map(id, original.parameters()))
        self.sample = self.tried(self.sample_of("data", data, options.batch_size), trains)
        self._description = models.describe(original)

    @property
    def weights(self) -> list[Layer]:
        trainable, first = set(self.model.names.trainable), self.model.names.first
        return [Layer(n, w.size, first[n] in trainable) for n, w in self._first.items()]

    @property
    def trainable(self) -> list[Any]:
        return [self._first[name] for name in self.model.names.trainable]

    def initial_weights(self, seed: int) -> StateDict:
        if isinstance(self._given, torch.nn.Module) or seed == 0:
            return StateDict({name: weight.copy() for name, weight in self._first.items()})
        return StateDict(models.weights_of(models.made(self._given, seed)))

    def describe(self) -> dict[str, Any]:
        """What a checkpoint compares."""
        return self.scoring.describe() | {"model": self._description}

    def sample_of(self, name: str, data: Mapping[Hashable, Any], size: int | None = None) -> Sample:
        elements.check_features(name, data, self.features)
        sample = batches.sample_of(name, data, size, self._size)
        for label, dataset in data.items() if isinstance(data, dict) else ():
            batches.check_kind(label, dataset)
            if loaders.is_loader(dataset) != sample.reader.is_drawn:
                raise TypeError(
                    f"In {name}, client {label!r} holds a {type(dataset).__name__}, unlike "
                    f"{sample.owner}. Give a loader to all clients, or to none."
                )
        return sample

    def tried(self, sample: Sample, trains: bool = False) -> Sample:
        """With the first casts for which the model and the loss take the data."""
        errors = []
        for reader in sample.reader.casts(self.model.dtype):
            try:
                with running.unnoticed():
                    self._try(reader, sample.dataset, trains)
                    if trains and reader.size and not self._takes_one(reader, sample.dataset):
                        reader = dataclasses.replace(reader, joins_last=True)
                return sample._replace(reader=reader)
            except _UsesTheOriginal as error:
                raise ValueError(error) from None
            except Exception as error:
                errors.append(error)
        cause = next((one for one in errors if not _OF_DTYPES.search(str(one))), errors[0])
        x, y, _ = next(sample.reader.batches(sample.dataset))
        x, y = (fl.types.type_from_tensors(nests.map_leaves(torch.Tensor.numpy, v)) for v in (x, y))
        cause.add_note(
            f"fl.learning tried loss(model(x), y) on x={x} and y={y}, from {sample.owner}."
        )
        raise cause

    def _takes_one(self, reader: Reader, dataset: Any) -> bool:
        """BatchNorm cannot train on a single example."""
        batch = next(dataclasses.replace(reader, size=1).batches(dataset))
        with self.model.holding(self._first, seed=0, training=True):
            try:
                self.scoring.loss_of(self.model.module(batch.x), batch.y)
            except Exception:
                return False
        return True

    def _try(self, reader: Reader, dataset: Any, trains: bool) -> None:
        model, scoring = self.model, self.scoring
        x, y, rows = next(reader.batches(dataset))
        with model.holding(self._first, seed=0, training=trains) as trainable:
            output = model.module(x)
            scoring.check_shapes(output, y)
            loss = scoring.loss_of(output, y)
            scoring.add(scoring.new_totals(), loss, output, y, len(rows))
            if not trains:
                return
            reached = _leaves(loss)
            if reached & self._users:
                raise _UsesTheOriginal(
                    "The loss or a layer reads the parameters of your own model, but each client "
                    "trains a copy, so that would have no effect. For a penalty, use the "
                    "optimizer's weight_decay, or return it from forward() beside the output."
                )
            if reached.isdisjoint(map(id, trainable)):
                raise ValueError(
                    "The loss has no gradient for any weight of the model. Look for detach(), "
                    "item(), argmax() or no_grad() on its way."
                )
            loss.backward(inputs=trainable)
            model.reads_others = not reached <= set(map(id, trainable))
            model.names = model.names.with_moved(self._first, models.weights_of(model.module))

    def warn_of_changes(self, name: str, of_weights: bool) -> None:
        if not isinstance(self._given, torch.nn.Module):
            return
        now = models.weights_of(self._given)
        if models.describe(self._given) != self._description:
            source.warn(
                f"The run uses the model as it was when {name} was called, and its layers have "
                f"changed or were frozen since. To use the new ones, call {name} again."
            )
        elif of_weights and any(now[n].tobytes() != w.tobytes() for n, w in self._first.items()):
            source.warn(
                f"The run starts from the weights that the model had when {name} was called, and "
                f"they have changed since. To start from the new ones, call {name} again."
            )


class _UsesTheOriginal(Exception):
    """No cast would mend it."""


def _leaves(loss: torch.Tensor) -> set[int]:
    """The ids of the tensors that `loss.backward()` would give a gradient."""
    nodes, seen = [loss.grad_fn], set[Any]()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}
