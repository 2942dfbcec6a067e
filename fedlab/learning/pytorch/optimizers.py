"""The user's function that makes an optimizer, since an optimizer belongs to one set of weights."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

# The rates are those that Keras gives to these names.
_NAMED = {
    "sgd": functools.partial(torch.optim.SGD, lr=0.01),
    "adam": functools.partial(torch.optim.Adam, lr=0.001),
}
_EXAMPLE = "lambda p: torch.optim.SGD(p, 0.1)"

# Plain SGD serves one client after another, as they share the copy of the model.
_without_state: "weakref.WeakKeyDictionary[OptimizerSpec, Any]" = weakref.WeakKeyDictionary()


class OptimizerSpec:
    """Making it takes a step on copies of `weights`, which shows what the optimizer keeps.

    `role` is the name of the argument, for errors.
    """

    def __init__(self, role: str, given: Any, weights: Sequence[np.ndarray]) -> None:
        self.role = role
        self._make: Any = _NAMED.get(given.lower()) if isinstance(given, str) else given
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
        try:
            optimizer = self._make(list(trial))
        except Exception as error:
            error.add_note(f"`{role}` gets a list of the trainable parameters, as in {_EXAMPLE}.")
            raise
        self._check(optimizer, trial)
        self._kind, self._is_plain = type(optimizer), _is_plain_sgd(optimizer)
        self._settings = [
            {name: value for name, value in group.items() if name != "params"}
            for group in optimizer.param_groups
        ]
        self.description = _describe(optimizer, trial)
        is_sparse = isinstance(optimizer, torch.optim.SparseAdam)
        for weight in trial:
            zeros = torch.zeros_like(weight)
            weight.grad = zeros.to_sparse() if is_sparse else zeros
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

    def build(self, weights: list[torch.Tensor]) -> Any:
        """With the first settings: a lambda that was made in a loop reads the loop's last value."""
        optimizer = self._make(list(weights))
        if type(optimizer) is not self._kind or len(optimizer.param_groups) != len(self._settings):
            raise ValueError(
                f"`{self.role}` made a {self._kind.__name__} at first, and now makes another kind "
                "of optimizer. If it is a lambda in a loop, use functools.partial."
            )
        for group, settings in zip(optimizer.param_groups, self._settings, strict=True):
            group.update(settings)
        return optimizer

    def step_for(self, weights: list[torch.Tensor], learning_rate: Any) -> Callable[[], object]:
        """That of a new optimizer. Its first group gets the rate, and others keep their ratios."""
        optimizer = _without_state.get(self) or self.build(weights)
        if self._is_plain:
            _without_state[self] = optimizer
        groups, first = optimizer.param_groups, self._settings[0].get("lr")
        for group, own in zip(groups, self._settings, strict=True):
            if learning_rate is not None:
                group["lr"] = float(learning_rate) * (float(own["lr"] / first) if first else 1)
            elif self._is_plain:
                group["lr"] = float(own["lr"])
        return functools.partial(_plain_step, groups) if self._is_plain else optimizer.step

    def has_changed(self, weights: Sequence[np.ndarray]) -> bool:
        """Whether the user's function would now give other settings."""
        trial = as_parameters(weights)
        return repr(_describe(self._make(list(trial)), trial)) != repr(self.description)

    def _check(self, optimizer: Any, weights: list[torch.Tensor]) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise TypeError(
                f"`{self.role}` must return a PyTorch optimizer, as {_EXAMPLE} does; it returned "
                f"{optimizer!r}."
            )
        own = set(map(id, weights))
        if any(id(one) not in own for group in optimizer.param_groups for one in group["params"]):
            raise ValueError(
                f"`{self.role}` must optimize the parameters that it is given, as {_EXAMPLE} "
                "does, and not those of your model: each client trains a copy."
            )


def as_parameters(weights: Sequence[np.ndarray]) -> list[torch.Tensor]:
    return [torch.nn.Parameter(torch.from_numpy(np.array(weight))) for weight in weights]


def _is_plain_sgd(optimizer: Any) -> bool:
    """With only a rate, and no hook or other attribute that a new one lacks."""
    if type(optimizer) is not torch.optim.SGD:
        return False
    own, new = vars(optimizer), vars(torch.optim.SGD([torch.zeros(1)]))
    others = ("momentum", "weight_decay", "maximize", "fused")
    return all(own[key] == new.get(key) for key in own.keys() - {"defaults", "param_groups"}) and (
        not any(group[name] for group in optimizer.param_groups for name in others)
    )


def _plain_step(groups: list[dict[str, Any]]) -> None:
    """The bits of `SGD.step`, whose bookkeeping is a quarter of a small model's step."""
    with torch.no_grad():
        for group in groups:
            if weights := [one for one in group["params"] if one.grad is not None]:
                torch._foreach_add_(weights, [one.grad for one in weights], alpha=-group["lr"])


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
