"""A Keras model, as a round needs it."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs.defining.staging import without_autograph
from fedlab.language import source
from fedlab.learning import learner
from fedlab.learning.keras import batches, describing, labels, models, optimizers, server
from fedlab.learning.keras.evaluation import Evaluation
from fedlab.learning.keras.models import Task
from fedlab.learning.keras.passes import KerasPasses
from fedlab.learning.keras.snapshot import Snapshot
from fedlab.learning.learner import Options, ServerState
from fedlab.learning.parts.steps import member_type
from fedlab.records.summaries.algorithm_info import AlgorithmInfo


def evaluation(model: Any, data: Any, options: Options) -> Evaluation:
    task = _task(model, data, options)
    return Evaluation(task, Snapshot(task.keras_objects(), options.name))


def _task(model: Any, data: Any, given: Options) -> Task:
    return Task(model, data, given.loss, given.loss_weights, given.metrics, given.batch_size)


class Learner(learner.Learner):
    def __init__(self, model: Any, data: Any, options: Options) -> None:
        self._name = options.name
        self._task = task = _task(model, data, options)
        if not task.trainable:
            raise ValueError("The model has no trainable weights.")
        at_clients, at_server = options.client_optimizer, options.server_optimizer
        at_server = keras.optimizers.SGD(1.0) if at_server is None else at_server
        variables, spec = task.trainable_variables, None
        if at_clients is not None:
            spec = optimizers.for_clients(at_clients, variables, task.needs_loss_scale)
        self._server_optimizer = optimizers.for_server(at_server, variables)
        given = {"client_optimizer": at_clients, "server_optimizer": at_server}
        self._snapshot = Snapshot(given | task.keras_objects(), options.name)

        self.passes = KerasPasses(task, spec, int(options.epochs))
        self.data_type = task.batches.type
        self.weights = describing.layers(task)
        self.layers = self.passes.layers_of(self.weights)
        self.settings = {"client_optimizer": spec.describe()} if spec else {}
        self.settings |= task.scoring.describe() | {
            "model": models.describe(task.model),
            "server_optimizer": self._server_optimizer.describe(),
            "batch_size": task.batches.size,
        }
        self.evaluate: Evaluation = Evaluation(task, self._snapshot)

    def initial_state(self, seed: int) -> ServerState:
        with self._snapshot.restored():
            return server.initial_state(self._task, self._server_optimizer, seed)

    def computation(self, function: Callable[..., Any], *types: fl.Type) -> fl.Computation:
        staged = fl.tf_computation(without_autograph(function), *types)
        self._snapshot.ignore_changes_so_far()
        return staged

    def update_server(
        self, state: fl.Value, update: fl.Value, buffers: fl.Value | None
    ) -> fl.Value:
        types = member_type(state), self._update_type()
        step = server.update_step(self._task, self._server_optimizer, *types)
        return fl.federated_map(step, (state, update))

    def _update_type(self) -> fl.Type:
        return fl.to_type(self.passes.layers_of(self._task.weights_type))

    def pool(self, totals: fl.Value, epochs: int) -> fl.Value:
        return self._task.scoring.pool(totals, epochs)

    def check_data(self, data: Mapping[Hashable, Any], test_data: Mapping[Hashable, Any]) -> None:
        classes = {"data": labels.classes_in(data), "test_data": labels.classes_in(test_data)}
        labels.warn_of_class_numbers(classes)
        task = self._task
        task.check_types("data", task.batches.first_misfit("data", data), task.batches)

    def evaluation_for(self, name: str, data: Mapping[Hashable, Any]) -> fl.Computation:
        return self.evaluate.for_data(name, data)

    def info(self) -> AlgorithmInfo:
        task = self._task
        return dataclasses.replace(
            super().info(),
            frozen=describing.frozen(task),
            scores=describing.Scores(task.scoring.metrics),
            examples=task.batches.in_own_order,
            features=task.batches.features,
        )

    def test_loss(self, test_data: Any) -> Callable[[ServerState], float]:
        if isinstance(test_data, dict):  # They may be the training's datasets too.
            test_data = {label: batches.left_alone(own) for label, own in test_data.items()}
        return super().test_loss(test_data)

    def warn_of_changes(self, is_resumed: bool) -> None:
        name, task = self._name, self._task
        self._snapshot.warn_of_changes()
        changed = task.changed_weights()
        if outside := [variable.path for variable in changed if id(variable) not in task.position]:
            source.warn(
                f"The run uses the value that {outside[0]!r} had when {name} was called, and it "
                f"has changed since. To use the new value, call {name} again."
            )
        if len(changed) > len(outside) and not is_resumed:
            source.warn(
                f"The run starts from the weights that the model had when {name} was called, and "
                f"they have changed since. To start from the new ones, call {name} again."
            )
