"""Federated evaluation: the model goes to the clients, and only totals come back."""

import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch

import fedlab as fl
from fedlab.executors.data_descriptors import DataDescriptor
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.learning import clients
from fedlab.learning.aggregators.means import NO_EXAMPLES
from fedlab.learning.pytorch import batches, loaders
from fedlab.learning.pytorch.batches import Reader
from fedlab.learning.pytorch.passes import TorchPasses
from fedlab.learning.pytorch.task import Task
from fedlab.records.summaries.algorithm_info import AlgorithmInfo
from fedlab.tracing import training


class Evaluation(fl.Computation):
    """`evaluate(weights, data)` gives the loss and the metrics over the data of all clients.

    Its type is that of the training data. Called from Python, it takes any data that the model can
    score: loaders, or examples in batches or not.
    """

    def __init__(self, task: Task, name: str) -> None:
        self._task, self._name = task, name
        self._usual = _stage(task, task.sample.reader)
        self._staged = {task.sample.reader.type: self._usual}
        super().__init__(self._usual.to_building_block())
        self.__signature__ = inspect.signature(self._usual)

    @short_tracebacks()
    def __call__(self, weights: object, data: object) -> PythonValue:  # type: ignore[override]
        if isinstance(getattr(weights, "state", weights), torch.nn.Module | tuple):
            raise TypeError(
                "`weights` must be a dict, such as model.state_dict() or training.state.weights; "
                f"got a {type(weights).__name__}."
            )
        if isinstance(data, list | tuple):
            data = dict(enumerate(data))
        is_its_own = isinstance(data, DataDescriptor) and not clients.holds_datasets(data)
        if isinstance(data, fl.Value) or is_its_own:
            return self._usual(weights, data)
        labelled = clients.by_label("data", data)
        self._task.warn_of_changes(self._name, of_weights=False)
        argument = self.argument(labelled, dict.fromkeys(labelled))
        return self.for_data("data", labelled)(weights, argument)

    def for_data(self, name: str, data: Mapping[Hashable, Any]) -> fl.Computation:
        """The computation for the type of this data. `name` is that of the argument, for errors."""
        sample = self._task.sample_of(name, data)
        if sample.reader.type not in self._staged:
            self._staged[sample.reader.type] = _stage(self._task, self._task.tried(sample).reader)
        return self._staged[sample.reader.type]

    def argument(self, data: Mapping[Hashable, Any], seeds: Mapping[Hashable, None]) -> Any:
        """The data of the clients in `seeds`, for the computation that `for_data` gave."""
        if not loaders.is_loader(clients.dataset_of(data, next(iter(data)))):
            return clients.argument(data, seeds)
        return batches.sample_of("test_data", data).reader.argument(data, seeds, epochs=1)


def pool(totals: fl.Value, epochs: int = 1) -> fl.Value:
    """The metrics of all the clients' examples, as if they had been in one place."""
    kind: Any = totals.type_signature.member  # type: ignore[attr-defined]
    names = [name for name in fl.structure.name_list(kind) if name != "examples"]

    @fl.python_computation(kind, returns=dict.fromkeys(names, np.float32) | {"examples": np.int64})
    def finish_metrics(summed: dict[str, Any]) -> dict[str, Any]:
        if not (examples := summed["examples"]):
            raise ValueError(NO_EXAMPLES)
        return {name: summed[name] / examples for name in names} | {"examples": examples // epochs}

    return fl.federated_map(finish_metrics, fl.federated_sum(totals))


def _stage(task: Task, reader: Reader) -> fl.Computation:
    passes = TorchPasses(task.model, task.scoring, reader)
    totals = dict.fromkeys(task.scoring.new_totals(), np.float32) | {"examples": np.int64}

    @fl.python_computation(task.weights_type, reader.type, returns=totals)
    def evaluate_client(weights: dict[str, Any], dataset: Any) -> dict[str, Any]:
        return passes.score(weights, dataset)

    @fl.federated_computation(fl.type_at_server(task.weights_type), fl.type_at_clients(reader.type))
    def evaluate(weights: fl.Value, data: fl.Value) -> fl.Value:
        return pool(fl.federated_map(evaluate_client, (fl.federated_broadcast(weights), data)))

    training.describe(evaluate, AlgorithmInfo("evaluate_client", task.weights))
    return evaluate
