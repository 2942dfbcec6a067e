"""Copies of a Keras optimizer, since an optimizer belongs to one set of variables."""

import contextlib
from collections.abc import Sequence
from typing import Any

import keras

from fedlab.graphs import tf


class Recipe:
    """An optimizer's config, and what a config leaves out or cannot hold."""

    def __init__(self, role: str, given: Any) -> None:
        if not isinstance(given, str | keras.optimizers.Optimizer):
            raise TypeError(
                f"{role} is a Keras optimizer, such as keras.optimizers.SGD(0.1), or its name, "
                f"not {given!r}."
            )
        optimizer = keras.optimizers.get(given)
        if (
            isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
            or optimizer.loss_scale_factor
        ):
            raise ValueError(f"{role} cannot scale the loss. Pass the plain optimizer.")
        if getattr(optimizer, "_exclude_from_weight_decay", None):
            raise ValueError(
                f"{role} works on copies of the variables, so give exclude_from_weight_decay "
                "var_names, not var_list."
            )
        self._kind = type(optimizer)
        self._undecayed = getattr(optimizer, "_exclude_from_weight_decay_pattern", None)
        # Keras cannot restore a schedule of the user's from a config. It has no state, so the
        # copies share it, and the config is taken from a twin without it.
        rate, twin = optimizer._learning_rate, object.__new__(self._kind)
        vars(twin).update(vars(optimizer), _learning_rate=None)
        self._rate: Any = rate if callable(rate) else float(rate.numpy())
        self._config = twin.get_config()

    def describe(self) -> dict[str, Any]:
        """What a checkpoint compares."""
        rate = self._rate
        if callable(rate):
            rate = {"name": type(rate).__name__}
            with contextlib.suppress(AttributeError, NotImplementedError):
                rate = self._rate.get_config() | rate
        return self._config | {"name": self._kind.__name__, "learning_rate": rate}

    @tf.autograph.experimental.do_not_convert
    def build(self, variables: Sequence[Any]) -> Any:
        optimizer = self._kind.from_config(self._config | {"learning_rate": self._rate})
        if self._undecayed:
            optimizer.exclude_from_weight_decay(var_names=[self._undecayed.pattern])
        optimizer.build(variables)
        return optimizer
