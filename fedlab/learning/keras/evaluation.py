"""Federated evaluation: the model goes to the clients, and only totals come back."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import keras

import fedlab as fl
from fedlab.executors.data_descriptors import DataDescriptor
from fedlab.graphs import tf
from fedlab.graphs.defining.staging import without_autograph
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.learning import clients
from fedlab.learning.keras import describing, labels
from fedlab.learning.keras.batches import Batches
from fedlab.learning.keras.models import Task
from fedlab.learning.keras.passes import totals_of
from fedlab.learning.keras.snapshot import Snapshot
from fedlab.learning.learner import ServerState
from fedlab.tracing import training


class Evaluation(fl.Computation):
    """`evaluate(weights, data)` gives the loss and the metrics over the data of all clients.

    Its type is that of the training data. Called from Python, it takes any data that the model can
    score: with or without sample weights, in batches or not.
    """

    def __init__(self, task: Task, snapshot: Snapshot) -> None:
        self._task, self._snapshot = task, snapshot
        self._usual = _stage(task, task.batches)
        snapshot.ignore_changes_so_far()
        self._others: dict[fl.Type, fl.Computation] = {}
        super().__init__(self._usual.to_building_block())
        self.serial_number = self._usual.serial_number  # So that `computation=` finds its calls.
        self.__signature__ = inspect.signature(self._usual)

    @short_tracebacks()
    @tf.autograph.experimental.do_not_convert
    def __call__(self, *args: object, **kwargs: object) -> PythonValue:
        given = dict(zip(("weights", "data"), args, strict=False)) | kwargs
        weights, data = given.get("weights"), given.get("data")
        if isinstance(getattr(weights, "state", weights), keras.Layer | ServerState):
            raise TypeError(
                "`weights` must be a list of arrays, such as model.get_weights() or "
                f"training.state.weights; got a {type(weights).__name__}."
            )
        if isinstance(data, list | tuple):
            data = dict(enumerate(data))
        if isinstance(data, tf.data.Dataset):
            raise TypeError("`data` must have a dataset for each client, as in {'ann': dataset}.")
        if not (isinstance(data, DataDescriptor | Mapping) and clients.holds_datasets(data)):
            return self._usual(*args, **kwargs)
        data = clients.by_label("data", data)
        self._snapshot.warn_of_changes()
        classes = {"the first data": self._task.classes, "data": labels.classes_in(data)}
        labels.warn_of_class_numbers(classes)
        return self.for_data("data", data)(*args, **kwargs)

    def for_data(self, name: str, data: Mapping[Hashable, Any]) -> fl.Computation:
        """The computation for the type of this data. `name` is that of the argument, for errors."""
        task = self._task
        misfit = task.batches.first_misfit(name, data)
        if next(iter(data)) not in misfit:
            task.check_types(name, misfit, task.batches)
            return self._usual
        other = task.batches.of_other(name, data)
        is_new = other.type not in self._others
        with self._snapshot.restored():
            if is_new:
                task.try_data(name, data, other)
            task.check_types(name, other.first_misfit(name, data), other)
            if is_new:
                self._others[other.type] = _stage(task, other)
        return self._others[other.type]


def _stage(task: Task, batches: Batches) -> fl.Computation:
    @fl.tf_computation(task.weights_type, batches.type)
    @without_autograph
    def evaluate_client(weights: list[Any], dataset: Any) -> dict[str, Any]:
        return totals_of(task, batches, weights, dataset)

    @fl.federated_computation(
        fl.type_at_server(task.weights_type), fl.type_at_clients(batches.type)
    )
    def evaluate(weights: fl.Value, data: fl.Value) -> fl.Value:
        totals = fl.federated_map(evaluate_client, (fl.federated_broadcast(weights), data))
        return task.scoring.pool(totals)

    training.describe(evaluate, describing.evaluation(task))
    return evaluate
