"""Losses and metrics, kept as totals that add up across clients."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.graphs.defining.staging import without_autograph
from fedlab.learning.aggregators.means import NO_EXAMPLES
from fedlab.learning.keras import batches, labels
from fedlab.learning.keras.batches import Batch, Batches
from fedlab.learning.keras.outputs import Outputs
from fedlab.learning.parts.steps import member_type

_OneLoss: TypeAlias = str | keras.Loss | Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
_OneMetric: TypeAlias = str | keras.Metric | Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
Loss = _OneLoss | Sequence[_OneLoss | None] | Mapping[str, _OneLoss | None]
LossWeights = float | Sequence[float] | Mapping[str, float] | None
Metrics = Sequence[_OneMetric | Sequence[_OneMetric]] | Mapping[str, Sequence[_OneMetric]]


@dataclasses.dataclass
class _Scored:
    """How one output of the model is scored. `prefix` starts the names of its columns."""

    prefix: str
    title: str
    loss: Any
    weight: float | None
    metrics: dict[str, Any] = dataclasses.field(default_factory=dict)


class Scoring:
    """`predicted` is the model's output for the first batch, which tells what "accuracy" means."""

    def __init__(
        self, model: Any, loss: Any, loss_weights: Any, metrics: Any, data: Batches, predicted: Any
    ) -> None:
        self._outputs = outputs = Outputs(model, predicted)
        self._given_losses = outputs.split("`loss`", loss)
        regularized = sum(weight.regularizer is not None for weight in model.trainable_weights)
        if all(given is None for given in self._given_losses) and len(model.losses) <= regularized:
            raise TypeError(
                f"`loss` must be a Keras loss, its name or a function; got {loss!r}. Only a model "
                "that calls add_loss may have no other."
            )
        self._scored: list[_Scored] = []
        self.metrics: dict[str, Any] = {}
        for name, given, weight, wanted, (y, output, *_) in zip(
            outputs.names,
            self._given_losses,
            outputs.split("`loss_weights`", loss_weights),
            outputs.metrics(metrics),
            self._split(data.first, predicted),
            strict=True,
        ):
            if y is None and (wanted or given is not None):
                raise ValueError(f"y has no labels for the model's output {name!r}.")
            several = len(outputs) > 1
            scored = _Scored(
                prefix=f"{name}_" if several else "",
                title=f"the model's output {name!r}" if several else "the model's output",
                loss=None if given is None else _loss(given, y, output),
                weight=None if weight is None else float(weight),
            )
            self._scored.append(scored)
            for one in wanted:
                self._add_metric(scored, one, y, output)
        self.losses = [scored.loss for scored in self._scored if scored.loss is not None]
        self.check(data, predicted)

    def _add_metric(self, scored: _Scored, given: Any, y: Any, output: Any) -> None:
        if getattr(given, "name", None) == "compile_metrics":
            raise ValueError(
                "model.metrics holds the trackers of Keras's fit. Pass the list that you gave "
                "compile, such as metrics=['accuracy']."
            )
        metric = _metric(given, y, output)
        name = given if isinstance(given, str) else _name_of(metric)
        if name == "loss" and type(metric) is keras.metrics.Mean:
            return  # From model.metrics, if none was compiled. The loss is always kept.
        if name in (*scored.metrics, "loss", "examples"):
            raise ValueError(f"The name {name!r} is taken. Give the metric another, with name=.")
        scored.metrics[name] = self.metrics[scored.prefix + name] = metric

    def check(self, data: Batches, predicted: Any) -> None:
        """If the labels do not fit the output, it is said now and not on every client."""
        for scored, tensors in zip(self._scored, self._split(data.first, predicted), strict=True):
            (y, output, *_), whose = tensors, (data.owner, scored.title)
            if loss := scored.loss:
                if labels.check_shapes(loss, loss.name, tensors, *whose).shape.rank:
                    raise ValueError(
                        "The loss must be one number for a batch. Leave out its reduction=."
                    )
                labels.warn_of_broadcast(loss, y, output, *whose)
                labels.check_binary(loss, y)
            for name, metric in scored.metrics.items():  # Some make their variables only now.
                labels.check_shapes(metric, f"the metric {name}", [y, output], *whose)
                metric.reset_state()

    def _split(self, batch: Batch, predicted: Any) -> Iterator[list[Any]]:
        """For each output: its labels, its value, and its sample weights if it has some."""
        ys = self._outputs.labels(batch[1], self._given_losses)
        weights = self._outputs.split("sample_weight", batch[2] if len(batch) > 2 else None)
        for y, output, weight in zip(ys, keras.tree.flatten(predicted), weights, strict=True):
            yield [y, output] if weight is None else [y, output, weight]

    def describe(self) -> dict[str, Any]:
        """What a checkpoint compares. Not the outputs' names, which Keras numbers anew."""
        losses = [loss.get_config() | {"name": _name_of(loss)} for loss in self.losses]
        return {
            "loss": losses[0] if len(losses) == 1 else losses,
            "loss_weights": [scored.weight for scored in self._scored],
            "metrics": [name for scored in self._scored for name in scored.metrics],
        }

    def new_totals(self) -> dict[str, Any]:
        """Variables, for one client."""
        totals = {"examples": tf.Variable(0, dtype=tf.int64), "loss": tf.Variable(0.0)}
        for scored in self._scored:
            if scored.loss and len(self.losses) > 1:
                totals[f"{scored.prefix}loss"] = tf.Variable(0.0)
        for name, metric in self.metrics.items():
            totals[name] = [tf.Variable(tf.zeros(v.shape, v.dtype)) for v in metric.variables]
        return totals

    def score(self, totals: dict[str, Any], batch: Batch, predicted: Any, penalties: Any) -> Any:
        """Adds a batch to the totals, and returns its loss. It needs a `keras.StatelessScope`."""
        terms = []
        for scored, (y, output, *weights) in zip(
            self._scored, self._split(batch, predicted), strict=True
        ):
            y = None if y is None else labels.aligned(y, output)
            if scored.loss:
                labels.check_binary(scored.loss, y)
                term = scored.loss(y, output, *weights)
                if len(self.losses) > 1:
                    add_mean(totals[f"{scored.prefix}loss"], term, batch)
                terms.append(term if scored.weight is None else term * scored.weight)
            for name, metric in scored.metrics.items():
                _update(metric, totals[scored.prefix + name], y, output)
        loss, *others = terms + [tf.reduce_sum(penalty) for penalty in penalties]
        loss += sum(tf.cast(other, loss.dtype) for other in others)
        totals["examples"].assign_add(tf.cast(batches.count(batch), tf.int64))
        add_mean(totals["loss"], loss, batch)
        return loss

    def pool(self, totals: fl.Value, epochs: int = 1) -> fl.Value:
        """The metrics of all the clients' examples, as if they had been in one place."""

        @fl.tf_computation(member_type(totals))
        @without_autograph
        def finish_metrics(summed: dict[str, Any]) -> dict[str, Any]:
            examples, results = summed["examples"], {}
            tf.Assert(examples > 0, [NO_EXAMPLES])
            for name, total in summed.items():
                if name in self.metrics:
                    results[name] = self.metrics[name].stateless_result(total)
                elif name != "examples":
                    results[name] = total / tf.cast(examples, tf.float32)
            return results | {"examples": examples // epochs}

        return fl.federated_map(finish_metrics, fl.federated_sum(totals))


def add_mean(total: Any, mean: Any, batch: Batch) -> None:
    """Counts a batch's mean once for each of its examples."""
    total.assign_add(tf.cast(mean, tf.float32) * tf.cast(batches.count(batch), tf.float32))


def _update(metric: Any, totals: list[Any], y: Any, output: Any) -> None:
    # Not `stateless_update_state`, whose own scope would hide the model's weights from the metric.
    for variable, total in zip(metric.variables, totals, strict=True):
        variable.assign(total.read_value())
    metric.update_state(y, output)
    for variable, total in zip(metric.variables, totals, strict=True):
        total.assign(variable.value)


class _FunctionLoss(keras.losses.Loss):  # type: ignore[misc]
    """As a `Loss`, a function gets its labels cast, and padding masked out of its mean."""

    def __init__(self, function: Any) -> None:
        super().__init__(name=_name_of_function(function))
        self.fn = _staged_anew(function)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.fn(y_true, y_pred)


def _staged_anew(function: Any) -> Any:
    """A `tf.function` would keep the weights that it read when it was first staged."""
    if not isinstance(function, tf.types.experimental.PolymorphicFunction):
        return function
    return lambda y, predicted: tf.function(function.python_function)(y, predicted)


def _name_of(scorer: Any) -> str:
    """Without the number in auc_1, auc_2, ..., which would change when a cell is run again."""
    stem = re.sub(r"_\d+$", "", scorer.name)
    return stem if stem.replace("_", "") == type(scorer).__name__.lower() else scorer.name


def _name_of_function(function: Any) -> str:
    """TensorFlow takes no name such as <lambda>."""
    name = getattr(function, "__name__", None) or getattr(function, "name", "function")
    return re.sub(r"\W", "", name, flags=re.ASCII).lstrip("_") or "function"


def _kind_of_labels(y: Any, output: Any) -> str:
    """What `Model.compile` puts before "accuracy" and "crossentropy"."""
    if output.shape.rank == 1 or output.shape[-1] == 1:
        return "binary"
    return (
        "categorical" if labels.aligned(y, output).shape == output.shape else "sparse_categorical"
    )


def _loss(given: Any, y: Any, output: Any) -> Any:
    if given in ("crossentropy", "ce"):
        given = f"{_kind_of_labels(y, output)}_crossentropy"
    found = keras.losses.get(given)
    return found if isinstance(found, keras.losses.Loss) else _FunctionLoss(found)


def _metric(given: Any, y: Any, output: Any) -> Any:
    if given in ("accuracy", "acc"):
        return keras.metrics.get(f"{_kind_of_labels(y, output)}_accuracy")
    metric = keras.metrics.get(given)
    if not isinstance(metric, keras.metrics.Metric):
        metric = keras.metrics.MeanMetricWrapper(
            _staged_anew(metric), name=_name_of_function(metric)
        )
    return metric
