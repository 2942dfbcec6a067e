"""FedAvg and its relatives. They share one round, and differ in what a client does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.defining.staging import without_autograph
from fedlab.language import source
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import arguments
from fedlab.learning import (
    aggregators,
    batches,
    models,
    optimizers,
    privacy,
    scoring,
    server,
)
from fedlab.learning.aggregators import Aggregator, Median, SimulatedSecureMean, WeightedMean
from fedlab.learning.batches import Batch
from fedlab.learning.clients import Data
from fedlab.learning.evaluation import Evaluation
from fedlab.learning.local_model import LocalModel
from fedlab.learning.models import Model, Task
from fedlab.learning.privacy import PrivateMean
from fedlab.learning.quantization import QuantizedMean
from fedlab.learning.scoring import Loss, LossWeights, Metrics
from fedlab.learning.seeds import SEED
from fedlab.learning.snapshot import Snapshot

# These give no vote to a client without examples. `train` keeps such clients from any other.
_BUILT_IN = (WeightedMean, Median, QuantizedMean, PrivateMean, SimulatedSecureMean)

ClientWork = Callable[[LocalModel, Any, Any], list[Any]]
"""From a client's model, dataset and seed to the change that it proposes to the weights."""


@short_tracebacks()
def fed_avg(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    client_optimizer: keras.Optimizer | str = "sgd",
    server_optimizer: keras.Optimizer | str | None = None,
    aggregator: Aggregator | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
) -> Algorithm:
    """Federated averaging: clients train on their own data, and the server averages the changes.

    Args:
        model: A Keras model, or a function that makes one. Its weights are not changed.
        data: A `tf.data.Dataset` for each client, by label. It gives the types. An element is
            `(x, y)`, `(x, y, sample_weight)`, or a dict with those keys. For data that stays at
            the workers, pass a descriptor.
        loss: A Keras loss, its name, or a function of the labels and the predictions. For a model
            with several outputs, a list or a dict of them.
        loss_weights: How much each output's loss counts, as in `Model.compile`.
        metrics: A list of Keras metrics, names or functions, as in `Model.compile`.
        client_optimizer: A Keras optimizer or its name. It starts afresh in every round.
        server_optimizer: Applies the clients' update, and keeps its state. By default `SGD(1.0)`,
            which just adds it. With momentum this is FedAvgM, and with Adam it is FedAdam.
        aggregator: Makes one update of the clients'. By default `WeightedMean()`.
        epochs: How often a client goes through its data in a round.
        batch_size: 32 by default. Leave it out if the data is in batches already.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> sgd = keras.optimizers.SGD(0.25)
        >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
        >>> fl.learning.train(fed_avg, data, rounds=2, progress=False).history.loss.tolist()
        [4.0, 0.0]
    """
    task = Task(model, data, loss, loss_weights, metrics, batch_size)
    work, settings = _local_training(task, client_optimizer, epochs, mu=0.0)
    return Algorithm(
        "fed_avg", task, work, client_optimizer, server_optimizer, aggregator, settings
    )


@short_tracebacks()
def fed_prox(
    model: Model,
    data: Data,
    *,
    mu: float,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    client_optimizer: keras.Optimizer | str = "sgd",
    server_optimizer: keras.Optimizer | str | None = None,
    aggregator: Aggregator | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
) -> Algorithm:
    """FedProx: federated averaging in which each client stays near the server's weights.

    Args:
        mu: A client adds `mu / 2` times its squared distance from the server's weights to its loss.
        model, data, loss, loss_weights, metrics: As for `fed_avg`.
        client_optimizer, server_optimizer, aggregator, epochs, batch_size: As for `fed_avg`.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> fed_prox = fl.learning.fed_prox(model, data, mu=0.1, loss="mse")
        >>> fl.learning.train(fed_prox, data, rounds=1, progress=False)
        <Training after round 1: loss=4>
    """
    arguments.check_positive("mu", mu, or_zero=True)
    task = Task(model, data, loss, loss_weights, metrics, batch_size)
    work, settings = _local_training(task, client_optimizer, epochs, float(mu))
    return Algorithm(
        "fed_prox", task, work, client_optimizer, server_optimizer, aggregator, settings
    )


@short_tracebacks()
def fed_sgd(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    server_optimizer: keras.Optimizer | str = "sgd",
    aggregator: Aggregator | None = None,
    batch_size: int | None = None,
) -> Algorithm:
    """FedSGD: each client sends its gradient over all its data, and the server takes one step.

    Args:
        server_optimizer: The Keras optimizer that takes the step, or its name.
        model, data, loss, loss_weights, metrics, aggregator, batch_size: As for `fed_avg`.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> sgd = keras.optimizers.SGD(0.25)
        >>> fed_sgd = fl.learning.fed_sgd(model, data, loss="mse", server_optimizer=sgd)
        >>> fl.learning.train(fed_sgd, data, rounds=2, progress=False).history.loss.tolist()
        [4.0, 0.0]
    """
    task = Task(model, data, loss, loss_weights, metrics, batch_size)

    def descend(local: LocalModel, dataset: Any, seed: Any) -> list[Any]:
        sums = [tf.Variable(tf.zeros(weight.shape, weight.dtype)) for weight in local.trainable]

        def add(batch: Batch) -> None:
            for total, gradient in zip(sums, local.unscaled_gradients(batch), strict=True):
                total.assign_add(gradient * tf.cast(batches.count(batch), total.dtype))

        task.batches.visit_all(dataset, add)
        examples = tf.maximum(local.totals["examples"], 1)
        return [-total / tf.cast(examples, total.dtype) for total in sums]

    return Algorithm("fed_sgd", task, descend, None, server_optimizer, aggregator, {"epochs": 1})


def _local_training(
    task: Task, client_optimizer: Any, epochs: int, mu: float
) -> tuple[ClientWork, dict[str, Any]]:
    arguments.check_whole("epochs", epochs)
    spec = optimizers.for_clients(client_optimizer, task.trainable_variables, task.needs_loss_scale)

    def fit(local: LocalModel, dataset: Any, seed: Any) -> list[Any]:
        optimizer = spec.build(local.trainable)
        if spec.loss_scale is not None:
            local.totals[scoring.SKIPPED] = tf.Variable(0.0)

        def step(batch: Batch) -> None:
            gradients = local.gradients(batch, optimizer.scale_loss)
            if mu:
                pulls = [optimizer.scale_loss(mu * drift) for drift in local.drift()]
                gradients = [
                    g if g is None else g + p for g, p in zip(gradients, pulls, strict=True)
                ]
            if spec.loss_scale is not None:
                scoring.add_mean(
                    local.totals[scoring.SKIPPED], ~optimizer.check_finite(gradients), batch
                )
            optimizer.apply(gradients, local.trainable)

        task.batches.visit_all(dataset, step, seed, epochs)
        # Without a step, the average of use_ema is still zero.
        finalize = functools.partial(optimizer.finalize_variable_values, local.trainable)
        tf.cond(local.totals["examples"] > 0, finalize, lambda: None)
        return local.drift()

    return fit, {"client_optimizer": spec.describe(), "epochs": int(epochs), "mu": mu}


class Algorithm(fl.templates.IterativeProcess):
    """A federated learning algorithm, as `fed_avg`, `fed_prox` and `fed_sgd` return it.

    Run it with `fl.learning.train`, or by hand. `initialize()` gives the first `ServerState`.
    `next(state, data, client_seeds, server_seed)` is one round, and gives a dict of the next
    `"state"` and the `"metrics"` of training.
    """

    def __init__(
        self,
        name: str,
        task: Task,
        work: ClientWork,
        client_optimizer: Any,
        server_optimizer: Any,
        aggregator: Aggregator | None,
        settings: dict[str, Any],
    ) -> None:
        aggregate = WeightedMean() if aggregator is None else aggregator
        aggregators.check(aggregate)
        if not task.trainable:
            raise ValueError("The model has no trainable weights.")
        optimizer = keras.optimizers.SGD(1.0) if server_optimizer is None else server_optimizer
        spec = optimizers.for_server(optimizer, task.trainable_variables)
        given = {"client_optimizer": client_optimizer, "server_optimizer": optimizer}
        self._snapshot = Snapshot(given | task.keras_objects(), name)
        first = server.initial_state(task, spec, seed=0)
        state_type, epochs = fl.types.type_from_tensors(first), settings["epochs"]

        @fl.tf_computation(task.weights_type, task.batches.type, SEED)
        @without_autograph
        def train_client(weights: list[Any], dataset: Any, seed: Any) -> dict[str, Any]:
            local = LocalModel(task, weights, tf.random.split(seed)[0])  # The other half shuffles.
            update = work(local, dataset, seed) + local.statistics_drift()
            totals = local.read_totals()
            return {"update": update, "examples": totals["examples"] // epochs, "totals": totals}

        sent_type: Any = train_client.type_signature.result
        update_server = server.update_step(task, spec, state_type, sent_type["update"])

        def one_round(state: Any, data: Any, client_seeds: Any, server_seed: Any) -> dict[str, Any]:
            weights = fl.federated_broadcast(state.weights)
            sent = fl.federated_map(train_client, (weights, data, client_seeds))
            update, self._privacy = privacy.aggregate(
                aggregate, sent["update"], sent["examples"], client_seeds, server_seed
            )
            result = {"state": fl.federated_map(update_server, (state, update))}
            if not self._privacy:  # Exact metrics would void its epsilon.
                result["metrics"] = task.scoring.pool(sent["totals"], epochs)
            return result

        def initialize() -> fl.Value:
            return fl.federated_value(first, fl.SERVER)

        one_round.__name__ = name
        taken = (
            fl.type_at_server(state_type),
            fl.type_at_clients(task.batches.type),
            fl.type_at_clients(SEED),
            fl.type_at_server(SEED),
        )
        super().__init__(
            fl.federated_computation(initialize), fl.federated_computation(one_round, *taken)
        )
        self._task, self._server_optimizer = task, spec
        self._takes_empty_clients = type(aggregate) in _BUILT_IN
        self._evaluation = Evaluation(task, self._snapshot)
        self._settings = settings | task.scoring.describe()
        self._settings |= {
            "model": models.describe(task.model),
            "aggregator": aggregators.describe(aggregate),
            "privacy": self._privacy and aggregators.describe(self._privacy.like),
            "server_optimizer": spec.describe(),
            "batch_size": task.batches.size,
        }

    @property
    def initialize(self) -> fl.Computation:
        """`initialize()` gives the server's state before the first round."""
        self._warn_of_changes(is_resumed=False)
        return super().initialize

    @property
    def evaluate(self) -> Evaluation:
        """`evaluate(state.weights, data)` scores the weights, as with `fed_eval`."""
        return self._evaluation

    def _warn_of_changes(self, is_resumed: bool) -> None:
        name, task = self.next.__name__, self._task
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
