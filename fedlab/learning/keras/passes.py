"""A client's ways through its data. They run while its step is being staged."""

import functools
from collections.abc import Sequence
from typing import Any

from fedlab.graphs import tf
from fedlab.learning.keras import batches, scoring
from fedlab.learning.keras.batches import Batch, Batches
from fedlab.learning.keras.local_model import LocalModel
from fedlab.learning.keras.models import Task
from fedlab.learning.keras.optimizers import OptimizerSpec
from fedlab.learning.keras.watched_model import WatchedModel
from fedlab.learning.learner import SKIPPED, Adjust, Pass, Passes
from fedlab.tracing import training


class KerasPasses(Passes):
    def __init__(self, task: Task, optimizer: OptimizerSpec | None, epochs: int) -> None:
        self._task, self._optimizer, self._epochs = task, optimizer, epochs
        self._positions = [*task.trainable, *task.statistics]

    def fit(
        self,
        weights: Any,
        dataset: Any,
        seed: Any,
        adjust: Adjust | None = None,
        learning_rate: Any = None,
    ) -> Pass:
        assert self._optimizer
        local, can_overflow = self._local(weights, seed), self._optimizer.loss_scale is not None
        optimizer = self._optimizer.build(local.trainable, learning_rate)
        if can_overflow:
            local.totals[SKIPPED] = tf.Variable(0.0)

        def step(batch: Batch) -> None:
            gradients = local.gradients(batch, optimizer.scale_loss)
            is_finite = optimizer.check_finite(gradients) if can_overflow else None
            if adjust:
                scale = optimizer.scale_loss(1.0)
                gradients = _adjusted(adjust, gradients, local.trainable, scale, is_finite)
            if is_finite is not None:
                scoring.add_mean(local.totals[SKIPPED], ~is_finite, batch)
            optimizer.apply(gradients, local.trainable)

        self._task.batches.visit_all(dataset, step, seed, self._epochs)
        # Without a step, the average of use_ema is still zero.
        finalize = functools.partial(optimizer.finalize_variable_values, local.trainable)
        tf.cond(local.totals["examples"] > 0, finalize, lambda: None)
        return Pass(local.drift() + local.statistics_drift(), local.read_totals())

    def descend(self, weights: Any, dataset: Any, seed: Any) -> Pass:
        local = self._local(weights, seed)
        sums = [tf.Variable(tf.zeros(weight.shape, weight.dtype)) for weight in local.trainable]

        def add(batch: Batch) -> None:
            for total, gradient in zip(sums, local.unscaled_gradients(batch), strict=True):
                total.assign_add(gradient * tf.cast(batches.count(batch), total.dtype))

        self._task.batches.visit_all(dataset, add)
        examples = tf.maximum(local.totals["examples"], 1)
        descent = [-total / tf.cast(examples, total.dtype) for total in sums]
        return Pass(descent + local.statistics_drift(), local.read_totals())

    def score(self, weights: Any, dataset: Any) -> dict[str, Any]:
        return totals_of(self._task, self._task.batches, weights, dataset)

    def layers_of(self, weights: Any) -> list[Any]:
        return [weights[at] for at in self._positions]

    def with_layers(self, weights: Any, layers: Sequence[Any]) -> list[Any]:
        changed = dict(zip(self._positions, layers, strict=True))
        return [changed.get(at, weight) for at, weight in enumerate(weights)]

    def _local(self, weights: Any, seed: Any) -> LocalModel:
        given = self._task, weights, tf.random.split(seed)[0]  # The other half shuffles.
        watch = training.batch_watcher()
        return WatchedModel(*given, watch) if watch else LocalModel(*given)


def totals_of(task: Task, data: Batches, weights: Any, dataset: Any) -> dict[str, Any]:
    """Those of an evaluation, on a dataset that may have another type than the task's."""
    local = LocalModel(task, weights, seed=[0, 0])

    def score(batch: Batch) -> None:
        local.loss(batch, training=False)

    data.visit_all(dataset, score)
    return local.read_totals()


def _adjusted(
    adjust: Adjust, gradients: list[Any], variables: list[Any], scale: Any, is_finite: Any
) -> list[Any]:
    """`adjust` sees no loss scale, and no step that is skipped because that overflowed."""
    values = [tf.convert_to_tensor(variable) for variable in variables]
    scaled = [tf.zeros_like(v) if g is None else g for g, v in zip(gradients, values, strict=True)]

    def apply() -> list[Any]:
        if isinstance(scale, float) and scale == 1:
            return adjust(scaled, values)
        plain = [gradient / tf.cast(scale, gradient.dtype) for gradient in scaled]
        return [gradient * tf.cast(scale, gradient.dtype) for gradient in adjust(plain, values)]

    new = (
        apply() if is_finite is None else tf.nest.flatten(tf.cond(is_finite, apply, lambda: scaled))
    )
    return [None if old is None else one for old, one in zip(gradients, new, strict=True)]
