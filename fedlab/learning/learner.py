"""What a round needs of a framework. `keras/` and `pytorch/` each have one `Learner`.

An *update* is a list with a tensor for each of the learner's `layers`: first the trainable
weights, and then statistics such as BatchNorm's.
"""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import fedlab as fl
from fedlab.learning import clients, fingerprints
from fedlab.records.summaries.algorithm_info import AlgorithmInfo
from fedlab.records.summaries.training import Layer

SKIPPED = "skipped_by_loss_scaling"
"""The column with the share of the examples whose step overflowed."""

Adjust = Callable[[list[Any], list[Any]], list[Any]]
"""From a step's gradients and the trainable weights to the gradients that the optimizer gets."""


class ServerState(NamedTuple):
    """What the server keeps from one round to the next.

    Attributes:
        weights: The model's weights, as from `model.get_weights()`. For PyTorch they are a dict,
            by the names of `model.state_dict()`.
        optimizer: The variables of the server's optimizer, such as its momentum.
    """

    weights: list[np.ndarray] | dict[str, np.ndarray]
    optimizer: list[np.ndarray]


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `fed_avg` or a relative, as the user gave them."""

    name: str
    """Of the function that was called."""
    loss: Any
    loss_weights: Any
    metrics: Any
    batch_size: int | None
    client_optimizer: Any = None
    """None if the clients take no steps."""
    server_optimizer: Any = None
    """None to add the update as it is."""
    epochs: int = 1


class Pass(NamedTuple):
    """What came of going through a client's data."""

    update: list[Any]
    totals: dict[str, Any]
    """Sums over the examples of all epochs: `"examples"`, `"loss"`, and one for each metric."""
    buffers: Sequence[Any] = ()
    """Changes that are averaged and pass no aggregator, such as that of a count of batches."""


class Passes(abc.ABC):
    """A client's work. It runs inside a step, so a Python step takes it along to the workers."""

    @abc.abstractmethod
    def fit(
        self,
        weights: Any,
        dataset: Any,
        seed: Any,
        adjust: Adjust | None = None,
        learning_rate: Any = None,
    ) -> Pass:
        """Trains for all epochs with a new optimizer, and gives the change of the weights."""

    @abc.abstractmethod
    def descend(self, weights: Any, dataset: Any, seed: Any) -> Pass:
        """Goes through the data once, and gives minus the gradient of the mean loss."""

    @abc.abstractmethod
    def score(self, weights: Any, dataset: Any) -> dict[str, Any]:
        """The totals of an evaluation."""

    def seeded(self, seed: Any) -> contextlib.AbstractContextManager[None]:
        """In it, the global random generators follow `seed`, if the step is plain Python."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def layers_of(self, weights: Any) -> list[Any]:
        """Those of the model's weights that an update changes, in its order."""

    @abc.abstractmethod
    def with_layers(self, weights: Any, layers: Sequence[Any]) -> Any:
        """A copy of `weights` for which `layers_of` gives `layers`."""


class Learner(abc.ABC):
    """A model with its loss, its optimizers and the type of its data.

    A subclass is made of `(model, data, options)`. An argument `name` is "data" or "test_data".
    """

    layers: Sequence[Layer]
    weights: Sequence[Layer]
    """All of the model's, in the order of the state's. `layers` are among them."""
    data_type: fl.Type
    """Of one client's data."""
    passes: Passes
    evaluate: fl.Computation
    """`evaluate(weights, data)`, as `fed_eval` gives it."""
    settings: dict[str, Any]
    """What a checkpoint compares: the model, the loss, the optimizers and the batches."""

    @abc.abstractmethod
    def initial_state(self, seed: int) -> ServerState: ...

    @abc.abstractmethod
    def computation(self, function: Callable[..., Any], *types: fl.Type) -> fl.Computation:
        """Makes a client's step of a function that calls `passes`."""

    @abc.abstractmethod
    def update_server(
        self, state: fl.Value, update: fl.Value, buffers: fl.Value | None
    ) -> fl.Value:
        """The next `ServerState`, from a step named `update_server`. All are at the server."""

    @abc.abstractmethod
    def pool(self, totals: fl.Value, epochs: int) -> fl.Value:
        """The metrics of all the clients' examples, at the server."""

    @abc.abstractmethod
    def check_data(self, data: Mapping[Hashable, Any], test_data: Mapping[Hashable, Any]) -> None:
        """Raises if `next` cannot take `data`, before `train` spends a round."""

    def as_next(self, staged: fl.Computation) -> fl.Computation:
        """The round, so that a call by hand takes the data as the user has it."""
        return staged

    def evaluation_for(self, name: str, data: Mapping[Hashable, Any]) -> fl.Computation:
        """`evaluate` for the type of this data."""
        return self.evaluate

    def info(self) -> AlgorithmInfo:
        """What a trace needs to know of a round. A subclass adds what only it knows."""
        return AlgorithmInfo("train_client", self.weights, self.layers, test_loss=self.test_loss)

    def test_loss(self, test_data: Any) -> Callable[[ServerState], float]:
        data = clients.by_label("test_data", test_data)
        evaluate = self.evaluation_for("test_data", data)
        argument = self.argument(data, dict.fromkeys(data))
        return lambda state: float(evaluate(state.weights, argument)["loss"])

    def argument(self, data: Mapping[Hashable, Any], seeds: Mapping[Hashable, Any]) -> Any:
        """The data of the clients in `seeds`, for a call. In an evaluation each seed is None."""
        return clients.argument(data, seeds)

    def is_empty(self, dataset: Any) -> bool:
        return clients.is_empty(dataset)

    def fingerprint(self, dataset: Any) -> str | None:
        return fingerprints.of(dataset)

    @abc.abstractmethod
    def warn_of_changes(self, is_resumed: bool) -> None:
        """Of those that the user has made to the model since, which no run would use."""
