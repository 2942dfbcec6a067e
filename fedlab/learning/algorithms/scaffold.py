"""SCAFFOLD (Karimireddy et al., 2020), made of the public parts alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import fedlab as fl
from fedlab.language.errors import short_tracebacks
from fedlab.learning.algorithms.relatives import fed_avg

if TYPE_CHECKING:
    from fedlab.learning import Algorithm, LocalModel
    from fedlab.learning.aliases import Data, Model
    from fedlab.learning.parts.local_model import Vector


class CorrectedSteps:
    """A client's state is its control variate: where its own gradients pointed last time."""

    def init(self, weights: Vector) -> Vector:
        return 0 * weights

    def update(self, model: LocalModel, state: Vector, server_state: Vector) -> tuple[Any, Vector]:
        correction = server_state - state
        change = model.train(lambda gradient, weights: gradient + correction)
        control = model.mean_gradient  # For plain SGD, this equals the paper's option II.
        return {"update": change, "control_change": control - state}, control


class MeanControl:
    """The server's state is the mean control variate of all clients, also of the absent ones."""

    def init(self, weights: Vector) -> Vector:
        return 0 * weights

    def update(
        self, update: Vector, state: Vector, control_change: Vector, population: int
    ) -> tuple[Vector, Vector]:
        return update, state + control_change / population


def unweighted_mean(updates: fl.Value, *unused: fl.Value) -> fl.Value:
    return fl.federated_mean(updates)


@short_tracebacks()
def scaffold(model: Model, data: Data, **options: object) -> Algorithm:
    """SCAFFOLD: federated averaging in which each client corrects its steps for its own drift.

    A round sends twice the bytes of `fed_avg`, in both directions.

    Args:
        model, data: As for `fed_avg`.
        **options: `loss` and any other arguments of `fed_avg`, but for `client_update` and
            `server_update`. As in the paper, the default `aggregator` counts each client once.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> scaffold = fl.learning.scaffold(model, data, loss="mse")
        >>> training = fl.learning.train(scaffold, data, rounds=1, progress=False)
        >>> print(training.client_states["ann"]["client_update"])
        [-4. -4.]
    """
    if own := sorted(options.keys() & {"client_update", "server_update"}):
        raise TypeError(f"scaffold has its own `{own[0]}`. To use yours, call fed_avg.")
    if options.get("aggregator") is None:
        options["aggregator"] = unweighted_mean
    rest: dict[str, Any] = {"name": "scaffold", **options}
    return fed_avg(model, data, client_update=CorrectedSteps(), server_update=MeanControl(), **rest)
