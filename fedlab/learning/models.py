"""A Keras model as a function of a list of weights, which is what can travel."""

import random
from collections.abc import Sequence
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.language import source
from fedlab.learning.batches import Batch, Batches
from fedlab.learning.clients import Data
from fedlab.learning.scoring import Scoring

# Not `get_config`, which warns of lambdas, fails for some layers, and changes with Keras.
_SETTINGS = ("activation", "rate", "momentum", "strides", "padding", "pool_size", "trainable")


class Task:
    """A model, its data and its loss. The model's own variables are never changed.

    Weights are in the order of `model.get_weights()`. `trainable` has the positions of those that
    follow gradients, and `statistics` of those that a forward pass moves, as BatchNorm's.
    """

    def __init__(
        self,
        model: Any,
        data: Data,
        loss: Any,
        metrics: Sequence[Any],
        batch_size: int | None,
    ) -> None:
        self.batches = Batches(data, batch_size)
        x, y, *_ = self.batches.first
        self._make = None if isinstance(model, keras.Layer) else model
        self.model = self._made(seed=0) if callable(self._make) else model
        if not isinstance(self.model, keras.Layer):
            raise TypeError(
                f"model is a Keras 3 model, or a function that returns one. Got {self.model!r}."
            )
        predicted = self._predict(self.model)
        if not (tf.is_tensor(predicted) and tf.is_tensor(y)):
            outputs, targets = (len(tf.nest.flatten(part)) for part in (predicted, y))
            raise TypeError(
                "The model's output and y must each be one tensor, not in a list or dict. Here the "
                f"output has {outputs} and y has {targets}. To train several outputs, join them "
                "with keras.layers.Concatenate, and take them apart in a loss function."
            )
        _warn_of_own_steps(self.model)
        self.scoring = Scoring(loss, metrics, self.batches.first, predicted)
        self._first_weights = self.model.get_weights()
        self.weights_type = fl.types.type_from_tensors(self._first_weights)

        self.position = {id(weight): at for at, weight in enumerate(self.model.weights)}
        self.trainable = [self.position[id(v)] for v in self.model.trainable_variables]
        self.others = list(self.model.non_trainable_variables)
        self.moved = self._moved_by_training(x)
        moved = [self.others[at] for at in self.moved]
        self.statistics = [
            self.position[id(v)] for v in moved if id(v) in self.position and "float" in v.dtype
        ]

    def initial_weights(self, seed: int) -> list[Any]:
        if self._make is None or seed == 0:
            return [weight.copy() for weight in self._first_weights]
        return self._made(seed).get_weights()

    def has_other_weights(self) -> bool:
        """Whether the user has changed the model's weights, from which no run would start."""
        pairs = zip(self.model.get_weights(), self._first_weights, strict=False)
        return any(now.tobytes() != then.tobytes() for now, then in pairs)

    def _made(self, seed: int) -> Any:
        before = random.getstate()
        random.seed(int(seed))  # Keras draws its initializers' seeds from Python's generator.
        try:
            model = self._make()  # type: ignore[misc]
            if isinstance(model, keras.Layer):
                self._predict(model)
            return model
        finally:
            random.setstate(before)

    def _predict(self, model: Any) -> Any:
        """On the first batch, which builds the model if need be."""
        x = self.batches.first[0]
        try:
            return model(x)
        except ValueError as error:
            error.add_note(
                f"The model was given a batch of {fl.types.type_from_tensors(x)}. If that has a "
                "dimension too many or too few, pass datasets of single examples, and batch_size."
            )
            raise

    def _moved_by_training(self, x: Any) -> list[int]:
        before = [tf.convert_to_tensor(variable) for variable in self.others]
        _, after = self.model.stateless_call(
            self.model.trainable_variables, before, x, training=True
        )
        return [at for at, value in enumerate(after) if value is not before[at]]

    def variable(self, at: int, value: Any) -> Any:
        like = self.model.weights[at]
        variable = keras.Variable(value, dtype=like.dtype, name=like.name)
        variable.constraint = like.constraint
        return variable


class LocalModel:
    """One client's copy of the model, and its totals, for the length of one step."""

    @tf.autograph.experimental.do_not_convert
    def __init__(self, task: Task, weights: Sequence[Any], seed: Any) -> None:
        self._task, self._received = task, weights
        self.trainable = [task.variable(at, weights[at]) for at in task.trainable]
        # What is not a weight is a random layer's seed. With the model's own, every client would
        # draw the same dropout masks in every round.
        self._others = [
            tf.Variable(
                weights[task.position[id(variable)]]
                if id(variable) in task.position
                else tf.random.stateless_uniform(
                    variable.shape, tf.random.fold_in(seed, index), 0, 2**30, variable.dtype
                )
            )
            for index, variable in enumerate(task.others)
        ]
        self._totals = task.scoring.new_totals()

    @tf.autograph.experimental.do_not_convert
    def loss(self, batch: Batch, *, training: bool) -> Any:
        """Runs the model on a batch, and counts it in the totals."""
        task = self._task
        predicted, others, penalties = task.model.stateless_call(
            _read(self.trainable),
            _read(self._others),
            batch[0],
            return_losses=True,
            training=training,
        )
        for at in task.moved if training else ():
            self._others[at].assign(others[at])
        loss = task.scoring.loss(batch, predicted)
        loss += sum(tf.cast(tf.reduce_sum(penalty), loss.dtype) for penalty in penalties)
        task.scoring.add(self._totals, batch, predicted, loss)
        return loss

    @tf.autograph.experimental.do_not_convert
    def gradients(self, batch: Batch) -> list[Any]:
        with tf.GradientTape() as tape:
            loss = self.loss(batch, training=True)
        variables = [variable.value for variable in self.trainable]
        return _read(tape.gradient(loss, variables, unconnected_gradients="zero"))

    @tf.autograph.experimental.do_not_convert
    def drift(self) -> list[Any]:
        """How far each trainable weight is from the one that the server sent."""
        pairs = zip(self._task.trainable, _read(self.trainable), strict=True)
        return [value - self._received[at] for at, value in pairs]

    @tf.autograph.experimental.do_not_convert
    def statistics_drift(self) -> list[Any]:
        task = self._task
        now = {task.position.get(id(v)): self._others[at] for at, v in enumerate(task.others)}
        return [now[at] - self._received[at] for at in task.statistics]

    @tf.autograph.experimental.do_not_convert
    def totals(self) -> dict[str, Any]:
        return tf.nest.map_structure(tf.convert_to_tensor, self._totals)


def describe(layer: Any) -> dict[str, Any]:
    """What tells two models with weights of the same shapes apart. Names and seeds do not."""
    if inner := getattr(layer, "layers", None):
        each = {f"layer {at}": describe(one) for at, one in enumerate(inner)}
        return each | {"layers": len(inner)}
    described: dict[str, Any] = {}
    for name in _SETTINGS:
        value = getattr(layer, name, None)
        value = getattr(value, "__name__", value)  # An activation is a function.
        if isinstance(value, str | int | float | tuple):
            described[name] = value
    return described | {"name": type(layer).__name__}


def _read(values: Sequence[Any]) -> list[Any]:
    return [tf.convert_to_tensor(value) for value in values]


def _warn_of_own_steps(model: Any) -> None:
    for method in ("train_step", "test_step", "compute_loss"):
        usual = getattr(keras.Model, method)
        if getattr(type(model), method, usual) is not usual:
            source.warn(
                f"{type(model).__name__}.{method} is not used: fl.learning calls the model, and "
                "takes the loss from loss= and from the layers' add_loss."
            )
