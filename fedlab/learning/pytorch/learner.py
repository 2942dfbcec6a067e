"""A PyTorch model, as a round needs it."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sized
from typing import Any

from torch.utils.data import DataLoader

import fedlab as fl
from fedlab.language import source
from fedlab.learning import fingerprints, learner
from fedlab.learning.learner import Options, ServerState
from fedlab.learning.pytorch import loaders
from fedlab.learning.pytorch.evaluation import Evaluation, pool
from fedlab.learning.pytorch.loader_round import LoaderRound
from fedlab.learning.pytorch.optimizers import OptimizerSpec
from fedlab.learning.pytorch.passes import TorchPasses
from fedlab.learning.pytorch.server import Server
from fedlab.learning.pytorch.task import Task
from fedlab.records.summaries.algorithm_info import AlgorithmInfo


def evaluation(model: Any, data: Any, options: Options) -> Evaluation:
    return Evaluation(Task(model, data, options, trains=False), options.name)


class Learner(learner.Learner):
    def __init__(self, model: Any, data: Any, options: Options) -> None:
        self._name, self._epochs = options.name, int(options.epochs)
        self._task = task = Task(model, data, options, trains=True)
        names, reader = task.model.names, task.sample.reader
        given = {role: getattr(options, role) for role in ("client_optimizer", "server_optimizer")}
        self._optimizers = specs = {
            role: OptimizerSpec(role, optimizer, task.trainable)
            for role, optimizer in given.items()
            if optimizer is not None
        }
        self._server = Server(names, specs.get("server_optimizer"))
        at_clients = specs.get("client_optimizer")
        self.passes = TorchPasses(task.model, task.scoring, reader, at_clients, self._epochs)
        self.data_type = reader.type
        self.weights = task.weights
        by_name = {layer.name: layer for layer in self.weights}
        self.layers = [by_name[name] for name in names.layers]
        self.settings = task.describe() | {"batch_size": reader.size}
        self.settings |= {role: getattr(specs.get(role), "description", None) for role in given}
        self.evaluate: Evaluation = Evaluation(task, options.name)

    def initial_state(self, seed: int) -> ServerState:
        return ServerState(self._task.initial_weights(seed), self._server.first_variables())

    def computation(self, function: Callable[..., Any], *types: fl.Type) -> fl.Computation:
        @functools.wraps(function)
        def trial(weights: Any, dataset: Any, *others: Any) -> Any:
            """A model may refuse zeros, such as sentences of length 0."""
            return function(self._task.initial_weights(0), self._task.sample.dataset, *others)

        try:
            returns = fl.python_computation(trial, *types).type_signature.result
        except TypeError as error:
            raise (error.__cause__ or error) from None
        return fl.python_computation(function, *types, returns=returns)

    def update_server(
        self, state: fl.Value, update: fl.Value, buffers: fl.Value | None
    ) -> fl.Value:
        given = (state, update) if buffers is None else (state, update, buffers)
        types = [value.type_signature.member for value in given]  # type: ignore[attr-defined]
        server = self._server  # The step must not take the learner along to a worker.

        @fl.python_computation(*types, returns=types[0])
        def update_server(state: ServerState, update: list[Any], buffers: Any = ()) -> ServerState:
            return server.update(state, update, buffers)

        return fl.federated_map(update_server, given)

    def pool(self, totals: fl.Value, epochs: int) -> fl.Value:
        return pool(totals, epochs)

    def check_data(self, data: Mapping[Hashable, Any], test_data: Mapping[Hashable, Any]) -> None:
        first, now = self._task.sample.reader, self._task.sample_of("data", data).reader
        if first.is_drawn != now.is_drawn:
            had = "loaders" if first.is_drawn else "datasets, and not loaders"
            raise TypeError(f"{self._name} was given {had}. Call it again with this `data`.")

    def as_next(self, staged: fl.Computation) -> fl.Computation:
        return LoaderRound(staged, self.argument) if self._task.sample.reader.is_drawn else staged

    def evaluation_for(self, name: str, data: Mapping[Hashable, Any]) -> fl.Computation:
        return self.evaluate.for_data(name, data)

    def info(self) -> AlgorithmInfo:
        task = self._task
        return dataclasses.replace(
            super().info(), frozen=task.model.names.frozen, features=task.features
        )

    def argument(self, data: Mapping[Hashable, Any], seeds: Mapping[Hashable, Any]) -> Any:
        if next(iter(seeds.values())) is None:
            return self.evaluate.argument(data, seeds)
        return self._task.sample.reader.argument(data, seeds, self._epochs)

    def is_empty(self, dataset: Any) -> bool:
        if isinstance(dataset, DataLoader) and isinstance(dataset.dataset, Sized):
            return not len(dataset)
        return super().is_empty(dataset)

    def fingerprint(self, dataset: Any) -> str | None:
        if loaders.is_loader(dataset):
            return fingerprints.of([fingerprints.of(one) for one in loaders.draw(dataset, 0, 1)])
        return super().fingerprint(dataset)

    def warn_of_changes(self, is_resumed: bool) -> None:
        name = self._name
        self._task.warn_of_changes(name, of_weights=not is_resumed)
        for spec in self._optimizers.values():
            if spec.has_changed(self._task.trainable):
                source.warn(
                    f"The run uses the settings that `{spec.role}` gave when {name} was called, "
                    f"and it now gives others. To use the new ones, call {name} again."
                )
