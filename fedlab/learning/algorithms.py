"""FedAvg and its relatives. They share one round, and differ in what a client does."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.language import source
from fedlab.language.errors import short_tracebacks
from fedlab.learning import aggregators, arguments, batches, evaluation, models, server
from fedlab.learning.aggregators import Aggregator, WeightedMean
from fedlab.learning.batches import Batch
from fedlab.learning.clients import Data
from fedlab.learning.models import LocalModel, Task
from fedlab.learning.optimizers import Recipe
from fedlab.learning.privacy import PrivateMean
from fedlab.learning.seeds import SEED

ClientWork = Callable[[LocalModel, Any, Any], list[Any]]
"""From a client's model, dataset and seed to the change that it proposes to the weights."""


@short_tracebacks()
def fed_avg(
    model: Any,
    data: Data,
    *,
    loss: Any,
    metrics: Sequence[Any] = (),
    client_optimizer: Any = "sgd",
    server_optimizer: Any = None,
    aggregator: Aggregator | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
) -> "Algorithm":
    """Federated averaging: clients train on their own data, and the server averages the changes.

    Args:
        model: A Keras model, or a function that makes one. It is left as it is.
        data: A dataset of `(x, y)` or `{"x": x, "y": y}` for each client. It gives the types.
            A third element, or the key `"sample_weight"`, weights each example's loss. Or a
            descriptor of such datasets, which stay at the workers.
        loss: A Keras loss, its name, or a function of the labels and the predictions.
        metrics: Likewise.
        client_optimizer: A Keras optimizer or its name. It starts afresh in every round.
        server_optimizer: Applies the clients' update, and keeps its state. By default `SGD(1.0)`,
            which just adds it. With momentum this is FedAvgM, and with Adam it is FedAdam.
        aggregator: Makes one update of the clients'. By default `WeightedMean()`.
        epochs: How often a client goes through its data in a round.
        batch_size: 32 by default. Leave it out if the data is in batches already.
    """
    task = Task(model, data, loss, metrics, batch_size)
    work, settings = _local_training(task, client_optimizer, epochs, mu=0.0)
    return Algorithm("fed_avg", task, work, server_optimizer, aggregator, settings)


@short_tracebacks()
def fed_prox(
    model: Any,
    data: Data,
    *,
    mu: float,
    loss: Any,
    metrics: Sequence[Any] = (),
    client_optimizer: Any = "sgd",
    server_optimizer: Any = None,
    aggregator: Aggregator | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
) -> "Algorithm":
    """`fed_avg`, where a client also minimises `mu / 2` times its squared drift from the server."""
    arguments.check_positive("mu", mu, or_zero=True)
    task = Task(model, data, loss, metrics, batch_size)
    work, settings = _local_training(task, client_optimizer, epochs, float(mu))
    return Algorithm("fed_prox", task, work, server_optimizer, aggregator, settings)


@short_tracebacks()
def fed_sgd(
    model: Any,
    data: Data,
    *,
    loss: Any,
    metrics: Sequence[Any] = (),
    server_optimizer: Any = "sgd",
    aggregator: Aggregator | None = None,
    batch_size: int | None = None,
) -> "Algorithm":
    """Clients send the negative gradient over all their data, and the server takes one step."""
    task = Task(model, data, loss, metrics, batch_size)

    def descend(local: LocalModel, dataset: Any, seed: Any) -> list[Any]:
        sums = [tf.Variable(tf.zeros(weight.shape, weight.dtype)) for weight in local.trainable]

        def add(batch: Batch) -> None:
            for total, gradient in zip(sums, local.gradients(batch), strict=True):
                total.assign_add(gradient * tf.cast(batches.count(batch), total.dtype))

        task.batches.in_order(dataset, add)
        examples = tf.maximum(local.totals()["examples"], 1)
        return [-total / tf.cast(examples, total.dtype) for total in sums]

    return Algorithm("fed_sgd", task, descend, server_optimizer, aggregator, {"epochs": 1})


def _local_training(
    task: Task, client_optimizer: Any, epochs: int, mu: float
) -> tuple[ClientWork, dict[str, Any]]:
    arguments.check_whole("epochs", epochs)
    recipe = Recipe("client_optimizer", client_optimizer)

    def fit(local: LocalModel, dataset: Any, seed: Any) -> list[Any]:
        optimizer = recipe.build(local.trainable)

        def step(batch: Batch) -> None:
            gradients = local.gradients(batch)
            if mu:
                gradients = [g + mu * d for g, d in zip(gradients, local.drift(), strict=True)]
            optimizer.apply(gradients, local.trainable)

        for epoch_seed in tf.random.split(seed, epochs):
            task.batches.shuffled(dataset, epoch_seed, step)
        optimizer.finalize_variable_values(local.trainable)  # For use_ema, as `fit` does.
        return local.drift()

    return fit, {"client_optimizer": recipe.describe(), "epochs": int(epochs), "mu": mu}


class Algorithm(fl.templates.IterativeProcess):
    """What `fed_avg` and its relatives return, and `train` runs. Only they make one.

    `next(state, data, client_seeds, server_seed)` is one round, and gives the `"state"`, which is a
    `ServerState`, and the `"metrics"` of training.
    """

    def __init__(
        self,
        name: str,
        task: Task,
        work: ClientWork,
        server_optimizer: Any,
        aggregator: Aggregator | None,
        settings: dict[str, Any],
    ) -> None:
        aggregate = WeightedMean() if aggregator is None else aggregator
        aggregators.check(aggregate)
        if not task.trainable:
            raise ValueError("The model has no trainable weights.")
        optimizer = keras.optimizers.SGD(1.0) if server_optimizer is None else server_optimizer
        recipe = Recipe("server_optimizer", optimizer)
        first = server.initial_state(task, recipe, seed=0)
        state_type, epochs = fl.types.type_from_tensors(first), settings["epochs"]

        @fl.tf_computation(task.weights_type, task.batches.type, SEED)
        def train_client(weights: list[Any], dataset: Any, seed: Any) -> dict[str, Any]:
            layers_seed, order_seed = tf.unstack(tf.random.split(seed))
            local = LocalModel(task, weights, layers_seed)
            update = work(local, dataset, order_seed) + local.statistics_drift()
            totals = local.totals()
            return {"update": update, "examples": totals["examples"] // epochs, "totals": totals}

        update_type = train_client.type_signature.result["update"]
        update_server = server.update_step(task, recipe, state_type, update_type)

        def one_round(state: Any, data: Any, client_seeds: Any, server_seed: Any) -> dict[str, Any]:
            weights = fl.federated_broadcast(state.weights)
            sent = fl.federated_map(train_client, (weights, data, client_seeds))
            update = aggregate(sent["update"], sent["examples"], client_seeds, server_seed)
            result = {"state": fl.federated_map(update_server, (state, update))}
            if not isinstance(aggregate, PrivateMean):  # Exact metrics would void its epsilon.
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
        self._task, self._aggregator, self._server_optimizer = task, aggregate, recipe
        self._settings = settings | task.scoring.describe()
        self._settings |= {
            "model": models.describe(task.model),
            "aggregator": aggregators.describe(aggregate),
            "server_optimizer": recipe.describe(),
            "batch_size": task.batches.size,
        }

    def _start(self, seed: int) -> Any:
        if self._task.has_other_weights():
            source.warn(
                f"The run starts from the weights that the model had when {self.next.__name__} was "
                "called, and they have changed since. To start from the new ones, call it again."
            )
        return server.initial_state(self._task, self._server_optimizer, seed)

    def _check(self, data: Any, test_data: Any, client_state: Any) -> None:
        """What `train` was given, before any round is spent."""
        self._task.batches.check("data", data)
        if test_data is not None:
            self._task.batches.check("test_data", test_data)
        if client_state is not None:
            raise TypeError(
                f"The clients of {self.next.__name__} keep nothing between rounds. client_state is "
                "for a fl.templates.IterativeProcess of your own, whose next takes client_states."
            )

    @functools.cached_property
    def evaluate(self) -> fl.Computation:
        """`evaluate(state.weights, data)`: `fed_eval` with this model, loss and metrics."""
        return evaluation.evaluation_of(self._task)
