"""Copies of a Keras optimizer, since an optimizer belongs to one set of variables."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras

from fedlab.language import source

_LossScaled = keras.optimizers.LossScaleOptimizer
_Multi = getattr(keras.optimizers, "MultiOptimizer", ())  # Only in later releases of Keras.


def for_clients(given: Any, variables: Sequence[Any], needs_loss_scale: bool) -> "OptimizerSpec":
    optimizer = _optimizer("client_optimizer", given)
    if isinstance(optimizer, _LossScaled):
        scaling = {"initial_scale", "dynamic_growth_steps"}
        options = {name: getattr(optimizer, name) for name in scaling}
        return OptimizerSpec(optimizer.inner_optimizer, variables, options)
    return OptimizerSpec(optimizer, variables, {} if needs_loss_scale else None)  # As in `compile`.


def for_server(given: Any, variables: Sequence[Any]) -> "OptimizerSpec":
    optimizer = _optimizer("server_optimizer", given)
    if isinstance(optimizer, _LossScaled) or optimizer.loss_scale_factor:
        raise ValueError(
            "`server_optimizer` cannot scale the loss, because the server computes no loss. Pass "
            "the optimizer without loss scaling. Under mixed_float16 the clients scale by default."
        )
    if optimizer.use_ema and not optimizer.ema_overwrite_frequency:
        source.warn("`use_ema` has no effect at the server without `ema_overwrite_frequency`.")
    return OptimizerSpec(optimizer, variables)


def _optimizer(role: str, given: Any) -> Any:
    if not isinstance(given, str | keras.optimizers.Optimizer):
        may_decay = role == "client_optimizer" and callable(given)
        advice = " For a rate that depends on the round, pass `client_settings`." * may_decay
        raise TypeError(
            f"`{role}` must be a Keras optimizer, such as keras.optimizers.SGD(0.1), or its name; "
            f"got {given!r}.{advice}"
        )
    return keras.optimizers.get(given)


class OptimizerSpec:
    """An optimizer's config, and what a config leaves out or cannot hold.

    `variables` are the model's own: what the optimizer says of one holds for its copies.
    `loss_scale` has the options of a `LossScaleOptimizer` to put around it.
    """

    def __init__(
        self, optimizer: Any, variables: Sequence[Any], loss_scale: dict[str, Any] | None = None
    ) -> None:
        self.loss_scale = loss_scale
        self._kind = type(optimizer)
        self._parts: list[tuple[OptimizerSpec, list[int]]] = []
        if isinstance(optimizer, _Multi):
            self._config = {"loss_scale_factor": optimizer.loss_scale_factor}
            owners: dict[Any, list[int]] = {}
            for at, variable in enumerate(variables):
                owners.setdefault(optimizer._optimizer_map(variable), []).append(at)
            for owner, own in owners.items():
                self._parts.append((OptimizerSpec(owner, [variables[at] for at in own]), own))
            if any(part not in owners for part in optimizer.optimizers[:-1]):
                paths = ", ".join(variable.path for variable in variables[:6])
                source.warn(
                    f"A pattern of the MultiOptimizer matches no weight. They are: {paths}."
                )
            return
        excluded = getattr(optimizer, "_exclude_from_weight_decay", None) or ()
        self._undecayed = [
            at for at, v in enumerate(variables) if optimizer._var_key(v) in excluded
        ]
        self._undecayed_names = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
        if excluded and not self._undecayed:
            raise ValueError(
                "The `var_list` of exclude_from_weight_decay has no trainable weight of this "
                "model. Pass the model's own weights, or use `var_names`."
            )
        # Keras cannot restore a schedule of the user's from a config. It has no state, so the
        # copies share it, and the config is taken from a twin without it.
        rate, twin = optimizer._learning_rate, object.__new__(self._kind)
        vars(twin).update(vars(optimizer), _learning_rate=None)
        self._config = twin.get_config()
        self._config["learning_rate"] = rate if callable(rate) else float(rate.numpy())

    def describe(self) -> dict[str, Any]:
        """What a checkpoint compares."""
        described = self._config | {"name": self._kind.__name__, "loss_scale": self.loss_scale}
        if callable(schedule := described.get("learning_rate")):
            described["learning_rate"] = {"name": type(schedule).__name__}
            with contextlib.suppress(AttributeError, NotImplementedError):
                described["learning_rate"] = schedule.get_config() | described["learning_rate"]
        for number, (part, own) in enumerate(self._parts, 1):
            described[f"optimizer {number}"] = part.describe() | {"weights": own}
        return described

    def build(self, variables: Sequence[Any], learning_rate: Any = None) -> Any:
        """A `learning_rate`, which may be a tensor, replaces the optimizer's own."""
        optimizer = self._copy(variables, learning_rate)
        if self.loss_scale is not None:
            optimizer = _LossScaled(optimizer, **self.loss_scale)
        optimizer.build(variables)
        return optimizer

    def _copy(self, variables: Sequence[Any], learning_rate: Any) -> Any:
        if self._parts:
            owner_of: dict[int, Any] = {}
            for part, own in self._parts:
                its = [variables[at] for at in own]
                owner_of |= dict.fromkeys(map(id, its), part._copy(its, learning_rate))
            return self._kind(lambda variable: owner_of[id(variable)], **self._config)
        config = dict(self._config)
        if learning_rate is not None:
            if callable(config["learning_rate"]):
                raise ValueError(
                    "`client_optimizer` has a schedule, which the round's `learning_rate` would "
                    "replace. Give the optimizer a plain number."
                )
            config["learning_rate"] = lambda: learning_rate
        optimizer = self._kind.from_config(config)
        if self._undecayed or self._undecayed_names:
            names = [self._undecayed_names.pattern] if self._undecayed_names else None
            optimizer.exclude_from_weight_decay([variables[at] for at in self._undecayed], names)
        return optimizer
