"""Describes a Keras task to the trace: its layers, and how its totals become metrics."""

import collections
import functools
import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from fedlab.graphs import tf
from fedlab.learning.keras.models import Task
from fedlab.records.captured.measures import Array
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Totals, means
from fedlab.records.summaries.training import Layer


def evaluation(task: Task) -> AlgorithmInfo:
    return AlgorithmInfo("evaluate_client", layers(task), scores=Scores(task.scoring.metrics))


def layers(task: Task) -> list[Layer]:
    """Keras lets two weights have one path, and then the second gets `#2`."""
    seen: collections.Counter[str] = collections.Counter()
    found, trainable = [], set(task.trainable)
    for at, weight in enumerate(task.weights):
        seen[weight.path] += 1
        name = weight.path + (f"#{seen[weight.path]}" if seen[weight.path] > 1 else "")
        found.append(Layer(name, math.prod(weight.shape), at in trainable))
    return found


def frozen(task: Task) -> list[str]:
    """A layer lists the weights that were made to be trained, whatever `trainable` is now."""
    meant = {id(v) for layer in task.model._flatten_layers() for v in layer._trainable_variables}
    pairs = zip(layers(task), task.weights, strict=True)
    return [layer.name for layer, v in pairs if id(v) in meant and not layer.is_trainable]


class Scores:
    """Most metrics are means, and need no call of TensorFlow."""

    def __init__(self, metrics: Mapping[str, Any]) -> None:
        self._metrics = metrics

    def __call__(self, totals: Totals) -> dict[str, Array]:
        scores: dict[str, Array] = {}
        for name, own in totals.items():
            if name not in self._metrics:
                scores |= means({"examples": totals["examples"], name: own})
            elif type(self._metrics[name]).result is keras.metrics.Mean.result and len(own) == 2:
                with np.errstate(all="ignore"):
                    scores[name] = np.where(own[1] == 0, 0, own[0] / own[1])
            else:
                for path, part in keras.tree.flatten_with_path(self._staged[name](list(own))):
                    scores[".".join(map(str, (name, *path)))] = part.numpy()
        return scores

    @functools.cached_property
    def _staged(self) -> dict[str, Any]:
        return {name: _for_each_row(metric) for name, metric in self._metrics.items()}


def _for_each_row(metric: Any) -> Any:
    def results(totals: list[Any]) -> Any:
        like = metric.stateless_result([tf.zeros(v.shape, v.dtype) for v in metric.variables])
        kinds = tf.nest.map_structure(lambda part: part.dtype, like)
        return tf.map_fn(metric.stateless_result, totals, fn_output_signature=kinds)

    specs = [tf.TensorSpec([None, *v.shape], v.dtype) for v in metric.variables]
    return tf.function(results, input_signature=[specs], autograph=False)
