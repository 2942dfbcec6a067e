"""The server's half of a round: it takes the clients' update for a negative gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fedlab.learning.learner import ServerState
from fedlab.learning.pytorch import optimizers
from fedlab.learning.pytorch.models import Names
from fedlab.learning.pytorch.optimizers import OptimizerSpec


class Server:
    """Without an optimizer it adds the update.

    PyTorch's optimizers make their state in their first step. So `ServerState.optimizer` has the
    number of steps, and then zeros where that state will be.
    """

    def __init__(self, names: Names, optimizer: OptimizerSpec | None) -> None:
        self._names, self._optimizer = names, optimizer
        if optimizer and not optimizer.keeps_only_numbers:
            raise ValueError(
                "`server_optimizer` must keep all that changes as tensors or numbers in its "
                "`state`, as SGD and Adam do, or it would forget that after each round."
            )

    def first_variables(self) -> list[Any]:
        if not self._optimizer:
            return []
        return [
            np.int64(0),
            *(np.zeros_like(np.asarray(one))[()] for *_, one in self._optimizer.kept),
        ]

    def update(self, state: Any, update: list[Any], buffers: Sequence[Any] = ()) -> ServerState:
        names, weights, variables = self._names, state.weights, state.optimizer
        with np.errstate(all="ignore"):  # The trace tells of a NaN.
            new = {n: weights[n] + change for n, change in zip(names.layers, update, strict=True)}
        if self._optimizer:
            stepped, variables = self._step(
                [weights[n] for n in names.trainable], update, variables
            )
            new |= zip(names.trainable, stepped, strict=True)
        for name in names.statistics:
            if name.endswith("running_var"):
                new[name] = np.maximum(new[name], 0)  # Noise or rounding may overshoot.
        for name, change in zip(names.buffers, buffers, strict=False):
            old = np.asarray(weights[name])
            if old.dtype.kind in "fc":
                new[name] = (old + change).astype(old.dtype)
            else:  # Not by way of a float, which would round a large integer.
                new[name] = (old + np.rint(change).astype(np.int64)).astype(old.dtype)
        return ServerState(names.replaced(weights, new), variables)

    def _step(self, weights: list[Any], update: list[Any], variables: list[Any]) -> tuple[Any, Any]:
        assert self._optimizer
        trainable, (steps, *values) = optimizers.as_parameters(weights), variables
        optimizer, kept = self._optimizer.build(trainable), self._optimizer.kept
        for (at, key, like), value in zip(kept, values, strict=True) if steps else ():
            own = torch.from_numpy(np.array(value)) if torch.is_tensor(like) else value.item()
            optimizer.state[trainable[at]][key] = own
        for weight, change in zip(trainable, update, strict=False):
            weight.grad = -torch.from_numpy(np.array(change))
        optimizer.step()
        values = [np.asarray(optimizer.state[trainable[at]][key]) for at, key, _ in kept]
        return [weight.detach().numpy() for weight in trainable], [steps + 1, *values]
