"""Federated evaluation: the model goes to the clients, and only totals come back."""

from collections.abc import Sequence
from typing import Any

import fedlab as fl
from fedlab.language.errors import short_tracebacks
from fedlab.learning.batches import Batch
from fedlab.learning.clients import Data
from fedlab.learning.models import LocalModel, Task


@short_tracebacks()
def fed_eval(
    model: Any,
    data: Data,
    *,
    loss: Any,
    metrics: Sequence[Any] = (),
    batch_size: int | None = None,
) -> fl.Computation:
    """A computation `evaluate(weights, data)` that gives the loss and metrics over all clients.

    The arguments are those of `fed_avg`, and `weights` is as `model.get_weights()`.
    """
    return evaluation_of(Task(model, data, loss, metrics, batch_size))


def evaluation_of(task: Task) -> fl.Computation:
    @fl.tf_computation(task.weights_type, task.batches.type)
    def evaluate_client(weights: list[Any], dataset: Any) -> dict[str, Any]:
        local = LocalModel(task, weights, seed=[0, 0])

        def score(batch: Batch) -> None:
            local.loss(batch, training=False)

        task.batches.in_order(dataset, score)
        return local.totals()

    @fl.federated_computation(
        fl.type_at_server(task.weights_type), fl.type_at_clients(task.batches.type)
    )
    def evaluate(weights: fl.Value, data: fl.Value) -> fl.Value:
        totals = fl.federated_map(evaluate_client, (fl.federated_broadcast(weights), data))
        return task.scoring.pool(totals)

    return evaluate
