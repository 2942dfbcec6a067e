"""One client's copy of the model. Its methods run while a client's step is being staged."""

from collections.abc import Callable, Sequence
from typing import Any

import keras

from fedlab.graphs import tf
from fedlab.learning.keras import models
from fedlab.learning.keras.batches import Batch
from fedlab.learning.keras.models import Task

_FLOAT16_SCALE = 2.0**15  # Where Keras's LossScaleOptimizer starts.


class LocalModel:
    """The model's variables, and the totals of its loss and metrics, for the length of one step."""

    def __init__(self, task: Task, weights: Sequence[Any], seed: Any) -> None:
        self._task, self._received = task, weights
        self.trainable = [task.variable(at, weights[at]) for at in task.trainable]

        def first_value(index: int, variable: Any) -> Any:
            if id(variable) in task.position:
                return weights[task.position[id(variable)]]
            if not models.is_seed(variable):
                return task.first_values[id(variable)]
            # With the layer's own seed, every client would draw the same masks in every round.
            own = tf.random.fold_in(seed, index)
            return tf.random.stateless_uniform(variable.shape, own, 0, 2**30, variable.dtype)

        self._others = [tf.Variable(first_value(*pair)) for pair in enumerate(task.others)]
        self.totals = task.scoring.new_totals()

    def loss(self, batch: Batch, *, training: bool) -> Any:
        """Runs the model on a batch, and counts it in the totals."""
        task = self._task
        values = _read([*self.trainable, *self._others])
        mapping = list(zip([*task.trainable_variables, *task.others], values, strict=True))
        # The loss and the metrics are in the scope too, because they may read the weights.
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            predicted = task.model(batch[0], training=training)
            loss = task.scoring.score(self.totals, batch, predicted, task.model.losses)
        for at in task.moved:
            if training or models.is_seed(task.others[at]):
                self._others[at].assign(scope.get_current_value(task.others[at]))
        return loss

    def gradients(self, batch: Batch, scale_loss: Callable[[Any], Any]) -> list[Any]:
        """Those of the scaled loss. A weight that the loss does not depend on has None."""
        with tf.GradientTape() as tape:
            loss = scale_loss(self.loss(batch, training=True))
        found = tape.gradient(loss, [variable.value for variable in self.trainable])
        return [None if gradient is None else tf.convert_to_tensor(gradient) for gradient in found]

    def unscaled_gradients(self, batch: Batch) -> list[Any]:
        """Under float16 they are taken of a scaled loss, unless that overflows."""
        with tf.GradientTape(persistent=self._task.needs_loss_scale) as tape:
            loss = self.loss(batch, training=True)
        variables = [variable.value for variable in self.trainable]
        plain = _read(tape.gradient(loss, variables, unconnected_gradients="zero"))
        if not self._task.needs_loss_scale:
            return plain
        scale = tf.constant(_FLOAT16_SCALE, loss.dtype)
        scaled = _read(tape.gradient(loss, variables, scale, unconnected_gradients="zero"))
        pairs = zip(scaled, plain, strict=True)
        return [tf.where(tf.math.is_finite(s), s / _FLOAT16_SCALE, p) for s, p in pairs]

    def drift(self) -> list[Any]:
        """How far each trainable weight is from the one that the server sent."""
        pairs = zip(self._task.trainable, _read(self.trainable), strict=True)
        return [value - self._received[at] for at, value in pairs]

    def statistics_drift(self) -> list[Any]:
        task = self._task
        now = {task.position.get(id(v)): self._others[at] for at, v in enumerate(task.others)}
        return [now[at] - self._received[at] for at in task.statistics]

    def read_totals(self) -> dict[str, Any]:
        return tf.nest.map_structure(tf.convert_to_tensor, self.totals)


def _read(values: Sequence[Any]) -> list[Any]:
    return [tf.convert_to_tensor(value) for value in values]
