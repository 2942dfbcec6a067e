"""The user's function that makes an optimizer, since an optimizer belongs to one set of weights."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

# The rates are those that Keras gives to these names.
_NAMED = {
    "sgd": functools.partial(torch.optim.SGD, lr=0.01),
    "adam": functools.partial(torch.optim.Adam, lr=0.001),
}
_EXAMPLE = "lambda p: torch.optim.SGD(p, 0.1)"


class OptimizerSpec:
    """Making it takes a step on copies of `weights`, which shows what the optimizer keeps.

    `role` is the name of the argument, for errors.
    """

    def __init__(self, role: str, given: Any, weights: Sequence[np.ndarray]) -> None:
        self._role = role
        self._make = _NAMED.get(given.lower()) if isinstance(given, str) else given
        if not callable(self._make):
            kind = type(given)
            is_made = hasattr(given, "state_dict") or hasattr(given, "get_config")
            got = f"a ready {kind.__name__} of {kind.__module__.split('.')[0]}"
            raise TypeError(
                f"For a PyTorch model, `{role}` must be a function from the parameters to an "
                f"optimizer, such as {_EXAMPLE}, or 'sgd' or 'adam'; got "
                f"{got if is_made else repr(given)}."
            )
        trial = as_parameters(weights)
        optimizer = self.build(trial)
        self._check(optimizer, trial)
        self.description = _describe(optimizer, trial)
        for weight in trial:
            weight.grad = torch.zeros_like(weight)
        if isinstance(optimizer, torch.optim.SparseAdam):
            for weight in trial:
                weight.grad = torch.zeros_like(weight).to_sparse()
        try:
            optimizer.step()
        except Exception as error:
            error.add_note(f"fl.learning tried `{role}`, by calling its step() with no argument.")
            raise
        self.kept = [
            (at, key, value)
            for at, weight in enumerate(trial)
            for key, value in optimizer.state.get(weight, {}).items()
            if value is not None
        ]
        self.keeps_only_numbers = _describe(optimizer, trial) == self.description and all(
            isinstance(value, torch.Tensor | int | float) for *_, value in self.kept
        )

    def build(self, weights: list[torch.Tensor], learning_rate: Any = None) -> Any:
        optimizer = self._make(list(weights))  # type: ignore[misc]
        if learning_rate is not None:
            for group in optimizer.param_groups:
                group["lr"] = float(learning_rate)
        return optimizer

    def _check(self, optimizer: Any, weights: list[torch.Tensor]) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise TypeError(
                f"`{self._role}` must return a PyTorch optimizer, as {_EXAMPLE} does; it returned "
                f"{optimizer!r}."
            )
        own = set(map(id, weights))
        if any(id(one) not in own for group in optimizer.param_groups for one in group["params"]):
            raise ValueError(
                f"`{self._role}` must optimize the parameters that it is given, as {_EXAMPLE} "
                "does, and not those of your model: each client trains a copy."
            )


def as_parameters(weights: Sequence[np.ndarray]) -> list[torch.Tensor]:
    return [torch.nn.Parameter(torch.from_numpy(np.array(weight))) for weight in weights]


def _describe(optimizer: Any, weights: list[torch.Tensor]) -> dict[str, Any]:
    """What a checkpoint compares."""
    position = {id(weight): at for at, weight in enumerate(weights)}
    first, *others = [
        {name: _plain(value) for name, value in group.items()}
        | {"params": [position[id(weight)] for weight in group["params"]]}
        for group in optimizer.param_groups
    ]
    later = {f"group {number}": group for number, group in enumerate(others, 2)}
    return first | later | {"name": type(optimizer).__name__}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, torch.Tensor) else value
