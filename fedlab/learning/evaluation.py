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
from fedlab.learning import clients, labels
from fedlab.learning.batches import Batch, Batches
from fedlab.learning.clients import Data
from fedlab.learning.local_model import LocalModel
from fedlab.learning.models import Model, Task
from fedlab.learning.scoring import Loss, LossWeights, Metrics
from fedlab.learning.server import ServerState
from fedlab.learning.snapshot import Snapshot


@short_tracebacks()
def fed_eval(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    batch_size: int | None = None,
) -> fl.Computation:
    """Makes a computation that scores a model on the data of all clients together.

    Args:
        model: A Keras model, or a function that makes one.
        data: A `tf.data.Dataset` for each client, by label. It gives the types.
        loss: A Keras loss, its name or a function; for several outputs, a list or a dict.
        loss_weights: How much each output's loss counts, as in `Model.compile`.
        metrics: A list of Keras metrics, names or functions, as in `Model.compile`.
        batch_size: 32 by default. Leave it out if the data is in batches already.

    Returns:
        A computation `evaluate(weights, data)`, where `weights` is a list as from
        `model.get_weights()`. It returns a dict of the loss, each metric and `"examples"`.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0], [2.0]], [3.0, 4.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
        >>> evaluate = fl.learning.fed_eval(model, data, loss="mae")
        >>> print(evaluate(model.get_weights(), data)["loss"])
        2.0
    """
    task = Task(model, data, loss, loss_weights, metrics, batch_size)
    return Evaluation(task, Snapshot(task.keras_objects(), "fed_eval"))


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
        local = LocalModel(task, weights, seed=[0, 0])

        def score(batch: Batch) -> None:
            local.loss(batch, training=False)

        batches.visit_all(dataset, score)
        return local.read_totals()

    @fl.federated_computation(
        fl.type_at_server(task.weights_type), fl.type_at_clients(batches.type)
    )
    def evaluate(weights: fl.Value, data: fl.Value) -> fl.Value:
        totals = fl.federated_map(evaluate_client, (fl.federated_broadcast(weights), data))
        return task.scoring.pool(totals)

    return evaluate
