"""A client's model that tells `Trace.batches` of each step. It only ever runs eagerly."""

import concurrent.futures
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any

import keras
import numpy as np

from fedlab.graphs import tf
from fedlab.learning.keras import batches, describing
from fedlab.learning.keras.batches import Batch
from fedlab.learning.keras.local_model import LocalModel
from fedlab.learning.keras.models import Task
from fedlab.records.captured import measures
from fedlab.records.summaries import algorithm_info
from fedlab.records.summaries.algorithm_info import Place


class WatchedModel(LocalModel):
    def __init__(
        self,
        task: Task,
        weights: Sequence[Any],
        seed: Any,
        watch: Callable[[algorithm_info.Batch], None],
    ) -> None:
        super().__init__(task, weights, seed)
        self._watch, self._loss, self._is_sound = watch, math.nan, True
        self._variables = [*task.trainable_variables, *task.others]
        names = dict(zip(map(id, task.weights), describing.layers(task), strict=True))
        self._names = [names[id(v)].name if id(v) in names else v.path for v in self._variables]

    def loss(self, batch: Batch, *, training: bool) -> Any:
        loss = super().loss(batch, training=training)
        self._loss = float(loss)
        return loss

    def gradients(self, batch: Batch, scale_loss: Callable[[Any], Any]) -> list[Any]:
        take = super().gradients
        return self._told(batch, lambda: take(batch, scale_loss), float(scale_loss(1.0)))

    def unscaled_gradients(self, batch: Batch) -> list[Any]:
        take = super().unscaled_gradients
        return self._told(batch, lambda: take(batch), 1.0)

    def _values(self) -> list[Any]:
        return [tf.convert_to_tensor(variable) for variable in (*self.trainable, *self._others)]

    def _told(self, batch: Batch, take: Callable[[], list[Any]], scale: float) -> list[Any]:
        data, before = batches.by_name(batch), self._values()
        try:
            gradients = take()
        except Exception:
            self._watch(algorithm_info.Batch(data, has_failed=True))
            raise
        norms = [0.0 if g is None else _norm(g) / scale for g in gradients]
        place = self._first_nonfinite(batch, before, norms, scale) if self._is_sound else None
        self._is_sound &= place is None
        norm = measures.careful_norm(np.array(norms))
        self._watch(algorithm_info.Batch(data, self._loss, norm, place))
        return gradients

    def _first_nonfinite(
        self, batch: Batch, before: list[Any], norms: list[float], scale: float
    ) -> Place | None:
        # A constant may be infinite on purpose, as a mask is.
        own = len(self.trainable)
        moving = [*range(own), *(own + at for at in self._task.moved)]
        if weight := self._first_of(moving, before):
            return Place("weight", weight)
        statistic = self._first_of(moving[own:], self._values())
        bad = [name for name, norm in zip(self._names, norms, strict=False) if not norm < math.inf]
        if math.isfinite(self._loss) and not statistic and (not bad or scale != 1):
            return None  # A step whose scaled gradient overflows is skipped.
        if layer := self._first_bad_output(batch, before):
            return Place("output", layer)
        if not math.isfinite(self._loss):
            return Place("loss")
        # Gradients flow backwards, so the last layer that has one had it first.
        return Place("gradient", bad[-1]) if bad else Place("statistic", statistic)

    def _first_of(self, positions: Iterable[int], values: list[Any]) -> str:
        return next((self._names[at] for at in positions if _is_bad(values[at])), "")

    def _first_bad_output(self, batch: Batch, before: list[Any]) -> str:
        """Runs the model again, with the same dropout.

        Keras has no hook for a layer's output, so this listens as a profiler does. It takes a
        thread of its own, to leave alone any profiler of the user's.
        """
        found: list[str] = []

        def listen(frame: FrameType, event: str, returned: Any) -> None:
            if event == "return" and frame.f_code.co_name == "call" and not found:
                layer = frame.f_locals.get("self")
                if isinstance(layer, keras.Layer) and any(map(_is_bad, tf.nest.flatten(returned))):
                    found.append(layer.path or layer.name)

        def forward() -> None:
            with keras.StatelessScope(list(zip(self._variables, before, strict=True))):
                sys.setprofile(listen)
                try:
                    self._task.model(batch[0], training=True)
                finally:
                    sys.setprofile(None)

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            thread.submit(forward).result()
        return found[0] if found else ""


def _norm(tensor: Any) -> float:
    return measures.careful_norm(np.ravel(tensor))


def _is_bad(value: Any) -> bool:
    is_real = isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value)
    return is_real and value.dtype.is_floating and not np.isfinite(value.numpy()).all()
