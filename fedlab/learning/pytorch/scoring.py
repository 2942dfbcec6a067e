"""The loss and the metrics of a batch."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Scorer = Callable[[Any, Any], Any]
"""A loss or a metric: a function of the model's output and the labels, in that order."""

_LOSS = "a PyTorch loss such as torch.nn.CrossEntropyLoss(), or a function of (output, target)"
_METRIC = "'accuracy', or a function of (output, target) that gives the mean for a batch"


class Scoring:
    """`is_sum` tells whether the loss adds up its examples' losses, in place of their mean."""

    def __init__(self, loss: Any, loss_weights: Any, metrics: Any) -> None:
        if isinstance(loss, type) and issubclass(loss, nn.Module):
            loss = loss()
        _check_scorer("`loss`", loss, _LOSS)
        if loss_weights is not None:
            raise TypeError(
                "`loss_weights` is for Keras. With PyTorch, weight the parts in `loss`."
            )
        self.loss: Scorer = copy.deepcopy(loss) if _is_torchs(loss) else loss
        self.is_sum = getattr(loss, "reduction", None) == "sum"
        self._aligns = _is_torchs(loss)
        self.metrics: dict[str, Scorer] = {}
        for name, metric in _by_name(metrics):
            if name in (*self.metrics, "loss", "examples"):
                raise ValueError(
                    f"The name {name!r} is taken. Name the metrics in a dict, as in "
                    "metrics={'mae': torch.nn.L1Loss()}."
                )
            self.metrics[name] = self._metric(metric)

    def _metric(self, given: Any) -> Scorer:
        if given in ("accuracy", "acc"):
            return self._accuracy
        _check_scorer("A metric", given, _METRIC)
        if hasattr(given, "compute") or getattr(given, "reduction", None) == "sum":
            raise TypeError(f"A metric must be {_METRIC}; {given!r} adds up its examples.")
        return given

    def loss_of(self, output: Any, y: Any) -> torch.Tensor:
        loss = self.loss(output, _aligned(y, output) if self._aligns else y)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            got = f"shape {tuple(loss.shape)}" if isinstance(loss, torch.Tensor) else repr(loss)
            raise ValueError(f"The loss must be a tensor with one number for a batch, got {got}.")
        return loss

    def check_shapes(self, output: Any, y: Any) -> None:
        """PyTorch only warns when a loss such as MSELoss repeats the labels to fit."""
        name = _name_of(self.loss)
        is_distance = self._aligns and re.match("mse|(smooth_?)?l1|huber", name.lower())
        if is_distance and _aligned(y, output).shape != output.shape:
            raise ValueError(
                f"{name} needs labels of the output's shape, {tuple(output.shape)}; got "
                f"{tuple(y.shape)}. For class numbers, use torch.nn.CrossEntropyLoss()."
            )

    def new_totals(self) -> dict[str, Any]:
        return {"examples": 0} | dict.fromkeys(("loss", *self.metrics), 0.0)

    def add(self, totals: dict[str, Any], loss: torch.Tensor, output: Any, y: Any, n: int) -> None:
        """Counts a batch of `n` examples."""
        totals["examples"] += n
        totals["loss"] += loss.item() * (1 if self.is_sum else n)
        for name, metric in self.metrics.items():
            with torch.no_grad():
                value = metric(_detached(output), _aligned(y, output) if _is_torchs(metric) else y)
                totals[name] += torch.as_tensor(value).double().mean().item() * n

    def describe(self) -> dict[str, Any]:
        """What a checkpoint compares."""
        given = self.loss.state_dict() | vars(self.loss) if isinstance(self.loss, nn.Module) else {}
        settings = {
            name: value
            for name, value in given.items()
            if isinstance(value, str | float | int | torch.Tensor) and name != "training"
        }
        return {"loss": settings | {"name": _name_of(self.loss)}, "metrics": list(self.metrics)}

    def _accuracy(self, output: Any, y: Any) -> torch.Tensor:
        if not (isinstance(output, torch.Tensor) and isinstance(y, torch.Tensor)):
            raise ValueError(f"'accuracy' needs one output. Pass {_METRIC.partition('or ')[2]}.")
        y, name = _aligned(y, output), _name_of(self.loss)
        if name in ("BCEWithLogitsLoss", "binary_cross_entropy_with_logits"):
            return (output > 0) == (y > 0.5)
        if name in ("BCELoss", "binary_cross_entropy"):
            return (output > 0.5) == (y > 0.5)
        if output.ndim < 2 or output.shape[1:].numel() == 1:
            raise ValueError(
                "The model gives one number for an example, and 'accuracy' cannot tell a logit "
                "from a probability. Use torch.nn.BCEWithLogitsLoss() or BCELoss(), or pass your "
                "own, as in metrics={'accuracy': lambda output, y: (output.squeeze(-1) > 0) == y}."
            )
        # PyTorch's losses have the classes second, and models of sequences have them last.
        axis = 1 if self._aligns or output.shape[:-1] != y.shape else -1
        classes = y.argmax(axis) if y.shape == output.shape else y
        counts = classes != getattr(self.loss, "ignore_index", -100)
        return output.argmax(axis)[counts] == classes[counts]


def _aligned(y: Any, output: Any) -> Any:
    """Labels of shape [n] against an output of [n, 1] would broadcast to [n, n]."""
    if not (isinstance(y, torch.Tensor) and isinstance(output, torch.Tensor)):
        return y
    if output.shape == (*y.shape, 1):
        return y[..., None]
    if y.ndim > 1 and y.shape[-1] == 1 and y.shape != output.shape:
        return y[..., 0] if y.ndim > output.ndim or not y.is_floating_point() else y
    return y


def _detached(output: Any) -> Any:
    return output.detach() if isinstance(output, torch.Tensor) else output


def _is_torchs(scorer: Any) -> bool:
    """A user's own function gets the labels as they are."""
    return getattr(scorer, "__module__", None) in (nn.MSELoss.__module__, functional.__name__)


def _name_of(scorer: Any) -> str:
    name = scorer if isinstance(scorer, str) else getattr(scorer, "__name__", type(scorer).__name__)
    return name.strip("<>")


def _by_name(metrics: Any) -> list[tuple[str, Any]]:
    if isinstance(metrics, Mapping):
        return list(metrics.items())
    if isinstance(metrics, str) or not isinstance(metrics, Sequence):
        raise TypeError(f"`metrics` must be a list, such as ['accuracy']; got {metrics!r}.")
    return [(_name_of(metric), metric) for metric in metrics]


def _check_scorer(subject: str, given: Any, wanted: str) -> None:
    homes = [getattr(one, "__module__", None) or "" for one in (given, *type(given).__mro__)]
    if any(home.startswith("keras.") for home in homes):
        raise TypeError(f"{subject} is of Keras, and the model is of PyTorch. Pass {wanted}.")
    if not callable(given):
        raise TypeError(f"{subject} must be {wanted}; got {given!r}.")
