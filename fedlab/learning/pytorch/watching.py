"""Tells `Trace.batches` of one step: its loss, its gradient, and where a NaN began."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from fedlab.learning import elements
from fedlab.learning.pytorch import nests
from fedlab.learning.pytorch.batches import Batch
from fedlab.learning.pytorch.models import ModelCopy
from fedlab.records.summaries import algorithm_info
from fedlab.records.summaries.algorithm_info import Place


@dataclasses.dataclass
class Step:
    loss: float = math.nan
    places: list[Place] = dataclasses.field(default_factory=list)
    """All that were not finite, in their order."""

    def look(self, part: Any, layer: str, value: Any) -> None:
        tensors = (one for one in nests.flatten(value) if isinstance(one, torch.Tensor))
        if not all(tensor.to_dense().isfinite().all() for tensor in tensors):
            self.places.append(Place(part, layer))


@contextlib.contextmanager
def step(
    watcher: Callable[[algorithm_info.Batch], None], model: ModelCopy, batch: Batch
) -> Iterator[Step]:
    """The block computes the gradients, and sets the `loss`."""
    watched = Step()
    data = {name: array.copy() for name, array in elements.by_name(batch[:2]).items()}
    report = functools.partial(algorithm_info.Batch, data, rows=batch.rows.tolist())
    tensors = model.tensors()
    for name in model.names.layers:
        watched.look("weight", name, tensors[name])

    def look_at_output(name: str, layer: Any, inputs: Any, output: Any) -> None:
        watched.look("output", name or type(layer).__name__, output)

    with contextlib.ExitStack() as hooks:
        for name, layer in model.module.named_modules():
            hook = functools.partial(look_at_output, name)
            hooks.enter_context(layer.register_forward_hook(hook))
        try:
            yield watched
        except Exception:
            watcher(report(nonfinite=next(iter(watched.places), None), has_failed=True))
            raise

    watched.look("loss", "", torch.tensor(watched.loss))
    tensors, squares = model.tensors(), 0.0
    for name in reversed(model.names.trainable):  # As the gradients flow.
        if (gradient := tensors[name].grad) is not None:
            watched.look("gradient", name, gradient)
            squares += gradient.to_dense().abs().double().square().sum().item()
    for name in model.names.statistics:
        watched.look("statistic", name, tensors[name])
    watcher(report(watched.loss, math.sqrt(squares), next(iter(watched.places), None)))
