"""The server's half of a round: it takes the clients' update for a negative gradient."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.learning.models import Task


class ServerState(NamedTuple):
    """`weights` is as `model.get_weights()`, and `optimizer` the server optimizer's variables."""

    weights: list[Any]
    optimizer: list[Any]


class Recipe:
    """Makes copies of a Keras optimizer, since an optimizer belongs to one set of variables."""

    def __init__(self, role: str, given: Any) -> None:
        if not isinstance(given, str | keras.optimizers.Optimizer):
            raise TypeError(
                f"{role} is a Keras optimizer, such as keras.optimizers.SGD(0.1), or its name, "
                f"not {given!r}."
            )
        optimizer = keras.optimizers.get(given)
        self._kind, self._config = type(optimizer), optimizer.get_config()

    def describe(self) -> dict[str, Any]:
        return self._config | {"name": self._kind.__name__}

    @tf.autograph.experimental.do_not_convert
    def build(self, variables: Sequence[Any]) -> Any:
        optimizer = self._kind.from_config(dict(self._config))
        optimizer.build(variables)
        return optimizer


def initial_state(task: Task, recipe: Recipe, seed: int) -> ServerState:
    optimizer = recipe.build(task.model.trainable_variables)
    return ServerState(task.initial_weights(seed), [v.numpy() for v in optimizer.variables])


def update_step(task: Task, recipe: Recipe, state_type: fl.Type, update_type: fl.Type) -> Any:
    """An update has a tensor for each trainable weight, and then one for each statistic."""

    @fl.tf_computation(state_type, update_type)
    def update_server(state: ServerState, update: list[Any]) -> ServerState:
        weights = list(state.weights)
        variables = [task.variable(at, weights[at]) for at in task.trainable]
        optimizer = recipe.build(variables)
        for slot, value in zip(optimizer.variables, state.optimizer, strict=True):
            slot.assign(value)
        optimizer.apply([-change for change in update[: len(variables)]], variables)

        for at, variable in zip(task.trainable, variables, strict=True):
            weights[at] = tf.convert_to_tensor(variable)
        for at, change in zip(task.statistics, update[len(variables) :], strict=True):
            weights[at] += change
            if task.model.weights[at].name == "moving_variance":
                weights[at] = tf.maximum(weights[at], 0)  # Noise or rounding may overshoot.
        return ServerState(weights, [tf.convert_to_tensor(slot) for slot in optimizer.variables])

    return update_server
