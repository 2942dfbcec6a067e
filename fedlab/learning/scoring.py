"""Losses and metrics, kept as totals that add up across clients."""

import re
from collections.abc import Sequence
from typing import Any

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.learning import batches
from fedlab.learning.batches import Batch


class Scoring:
    """`predicted` is the model's output for `batch`, which tells what "accuracy" means."""

    def __init__(self, loss: Any, metrics: Sequence[Any], batch: Batch, predicted: Any) -> None:
        if isinstance(metrics, str) or not isinstance(metrics, Sequence):
            raise TypeError(f"metrics is a list, such as ['accuracy'], not {metrics!r}.")
        if loss is None:
            raise TypeError("loss is a Keras loss, its name or a function, not None.")
        found = keras.losses.get(loss)
        self._loss = found if isinstance(found, keras.losses.Loss) else _FunctionLoss(found)
        # If the labels do not fit the output, it is said now and not on every client.
        if self.loss(batch, predicted).shape.rank:
            raise ValueError("The loss must be one number for a batch. Leave out its reduction=.")
        y = _aligned(batch[1], predicted)
        _check_binary_labels(self._loss, y)
        self._metrics: dict[str, Any] = {}
        if any(getattr(given, "name", None) == "compile_metrics" for given in metrics):
            raise ValueError(
                "model.metrics holds the trackers of Keras's fit. Pass the list that you gave "
                "compile, such as metrics=['accuracy']."
            )
        for given in metrics:
            metric = _metric(given, y, predicted)
            name = given if isinstance(given, str) else _name_of(metric)
            if name == "loss" and type(metric) is keras.metrics.Mean:
                continue  # From model.metrics, if none was compiled. The loss is always kept.
            if name in (*self._metrics, "loss", "examples"):
                raise ValueError(f"The name {name!r} is taken. Give the metric another, by name=.")
            metric.update_state(y, predicted)  # Some make variables only now.
            metric.reset_state()
            self._metrics[name] = metric

    def describe(self) -> dict[str, Any]:
        loss = self._loss.get_config() | {"name": _name_of(self._loss)}
        return {"loss": loss, "metrics": list(self._metrics)}

    def loss(self, batch: Batch, predicted: Any) -> Any:
        _, y, *sample_weight = batch
        return self._loss(_aligned(y, predicted), predicted, *sample_weight)

    def new_totals(self) -> dict[str, Any]:
        """Variables, for one client."""
        totals = {"examples": tf.Variable(0, dtype=tf.int64), "loss": tf.Variable(0.0)}
        for name, metric in self._metrics.items():
            totals[name] = [tf.Variable(tf.zeros(v.shape, v.dtype)) for v in metric.variables]
        return totals

    def add(self, totals: dict[str, Any], batch: Batch, predicted: Any, loss: Any) -> None:
        size, y = batches.count(batch), _aligned(batch[1], predicted)
        _check_binary_labels(self._loss, y)
        totals["examples"].assign_add(tf.cast(size, tf.int64))
        totals["loss"].assign_add(tf.cast(loss, tf.float32) * tf.cast(size, tf.float32))
        for name, metric in self._metrics.items():
            before = [variable.read_value() for variable in totals[name]]
            after = metric.stateless_update_state(before, y, predicted)
            for variable, value in zip(totals[name], after, strict=True):
                variable.assign(value)

    def pool(self, totals: fl.Value, epochs: int = 1) -> fl.Value:
        """The metrics of all the clients' examples, as if they had been in one place."""

        @fl.tf_computation(totals.type_signature.member)  # type: ignore[attr-defined]
        def finish_metrics(summed: dict[str, Any]) -> dict[str, Any]:
            tf.Assert(summed["examples"] > 0, ["None of these clients has an example."])
            results = {"loss": summed["loss"] / tf.cast(summed["examples"], tf.float32)}
            for name, metric in self._metrics.items():
                results[name] = metric.stateless_result(summed[name])
            return results | {"examples": summed["examples"] // epochs}

        return fl.federated_map(finish_metrics, fl.federated_sum(totals))


class _FunctionLoss(keras.losses.Loss):  # type: ignore[misc]
    """As a `Loss`, a function gets its labels cast, and padding masked out of its mean."""

    def __init__(self, function: Any) -> None:
        super().__init__(name=_name_of_function(function))
        self._function = function

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self._function(y_true, y_pred)


@tf.autograph.experimental.do_not_convert
def _check_binary_labels(loss: Any, y: Any) -> None:
    """Keras takes classes 1 and 2, or -1 and 1, without a word, and learns nonsense."""
    if not (re.match("binary_(focal_)?crossentropy", loss.name) and y.dtype.is_numeric):
        return
    is_stray = (y < 0) | (y > 1)
    problem = "A binary cross-entropy needs labels from 0 to 1, and the data has"
    advice = "For fl.datasets, number the two classes, as in batches(32, classes=[1, 2])."
    if not tf.executing_eagerly():
        message = f"{problem} others. {advice}"
        tf.raw_ops.Assert(condition=~tf.reduce_any(is_stray), data=[message])
    elif tf.reduce_any(is_stray):
        raise ValueError(f"{problem} {y[is_stray][0].numpy()}. {advice}")


def _name_of(scorer: Any) -> str:
    """Without the number in auc_1, auc_2, ..., which would change when a cell is run again."""
    stem = re.sub(r"_\d+$", "", scorer.name)
    return stem if stem.replace("_", "") == type(scorer).__name__.lower() else scorer.name


def _name_of_function(function: Any) -> str:
    """TensorFlow takes no name such as <lambda>."""
    name = getattr(function, "__name__", None) or getattr(function, "name", "function")
    return re.sub(r"\W", "", name, flags=re.ASCII).lstrip("_") or "function"


def _aligned(y: Any, predicted: Any) -> Any:
    """Labels of shape [n] against predictions of [n, 1] would broadcast to [n, n]."""
    if y.shape.rank == predicted.shape.rank + 1 and y.shape[-1] == 1:
        return y[..., 0]
    lacks_axis = y.shape.rank == predicted.shape.rank - 1 and predicted.shape[-1] == 1
    return y[..., None] if lacks_axis else y


def _metric(given: Any, y: Any, predicted: Any) -> Any:
    if given in ("accuracy", "acc"):  # As `Model.compile` reads it.
        if predicted.shape.rank == 1 or predicted.shape[-1] == 1:
            return keras.metrics.BinaryAccuracy(name=given)
        if y.shape == predicted.shape:
            return keras.metrics.CategoricalAccuracy(name=given)
        return keras.metrics.SparseCategoricalAccuracy(name=given)
    metric = keras.metrics.get(given)
    if not isinstance(metric, keras.metrics.Metric):
        metric = keras.metrics.MeanMetricWrapper(metric, name=_name_of_function(metric))
    return metric
