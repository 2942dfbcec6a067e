"""The server's half of a round: it takes the clients' update for a negative gradient."""

from typing import Any

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.defining.staging import without_autograph
from fedlab.learning.keras.models import Task
from fedlab.learning.keras.optimizers import OptimizerSpec
from fedlab.learning.learner import ServerState


def initial_state(task: Task, spec: OptimizerSpec, seed: int) -> ServerState:
    optimizer = spec.build(task.trainable_variables)
    return ServerState(task.initial_weights(seed), [v.numpy() for v in optimizer.variables])


def update_step(task: Task, spec: OptimizerSpec, state_type: fl.Type, update_type: fl.Type) -> Any:
    """An update has a tensor for each trainable weight, and then one for each statistic."""

    @fl.tf_computation(state_type, update_type)
    @without_autograph
    def update_server(state: ServerState, update: list[Any]) -> ServerState:
        weights: list[Any] = list(state.weights)
        variables = [task.variable(at, weights[at]) for at in task.trainable]
        optimizer = spec.build(variables)
        for slot, value in zip(optimizer.variables, state.optimizer, strict=True):
            slot.assign(value)
        optimizer.apply([-change for change in update[: len(variables)]], variables)

        for at, variable in zip(task.trainable, variables, strict=True):
            weights[at] = tf.convert_to_tensor(variable)
        for at, change in zip(task.statistics, update[len(variables) :], strict=True):
            weights[at] += change
            if task.weights[at].name == "moving_variance":
                weights[at] = tf.maximum(weights[at], 0)  # Noise or rounding may overshoot.
        return ServerState(weights, [tf.convert_to_tensor(slot) for slot in optimizer.variables])

    return update_server
