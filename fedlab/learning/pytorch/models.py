"""A copy of the user's module, which takes on the weights of one client after another."""

import contextlib
import copy
import dataclasses
import itertools
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from fedlab.learning.pytorch import randomness
from fedlab.learning.pytorch.state_dict import StateDict

Arrays = dict[str, np.ndarray]


def made(model: Any, seed: int) -> nn.Module:
    """`model` itself, or what it returns if it is a function."""
    with randomness.seeded(seed):
        is_function = callable(model) and not isinstance(model, nn.Module)
        module = model() if is_function else model
    if not isinstance(module, nn.Module):
        raise TypeError(
            "`model` must be a torch.nn.Module, a Keras 3 model, or a function that returns one; "
            f"got {reprlib.repr(module)}."
        )
    _check_state(module)
    return module


def weights_of(module: nn.Module) -> Arrays:
    return {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}


def copy_of(module: nn.Module) -> nn.Module:
    # A module may have kept an output of its last call, which `deepcopy` refuses.
    kept = (value for part in module.modules() for value in vars(part).values())
    outputs = [value for value in kept if isinstance(value, torch.Tensor) and not value.is_leaf]
    try:
        return copy.deepcopy(module, {id(output): output.detach().clone() for output in outputs})
    except (TypeError, RuntimeError) as error:
        error.add_note("fl.learning works on a copy of the model, which copy.deepcopy must make.")
        raise


def describe(module: nn.Module) -> dict[str, Any]:
    """What tells two models with weights of the same shapes apart."""
    described: dict[str, Any] = {"name": type(module).__name__}
    for name, part in module.named_modules():
        if name or part.extra_repr():
            described[f"layer {name}".strip()] = f"{type(part).__name__}({part.extra_repr()})"
    frozen = [name for name, weight in module.named_parameters() if not weight.requires_grad]
    return described | {"layers": len(described), "frozen": frozen}


@dataclasses.dataclass(frozen=True)
class Names:
    """A tensor goes by its first name in the state dict, also if tied layers share it.

    Attributes:
        first: For each name of the state dict, the one that its tensor goes by.
        trainable: The weights that follow gradients.
        frozen: The other parameters. They never leave a client.
        statistics: The floats that a forward pass moves, as BatchNorm's. They join the update.
        buffers: All other buffers. A count would outweigh the update in any norm, and noise would
            spoil a constant, so these pass no aggregator.
    """

    first: dict[str, str]
    trainable: list[str]
    frozen: list[str]
    buffers: list[str]
    statistics: Sequence[str] = ()

    @property
    def layers(self) -> list[str]:
        """Those of an update."""
        return [*self.trainable, *self.statistics]

    def with_moved(self, before: Arrays, after: Arrays) -> "Names":
        """Finds the statistics, from the weights before and after a forward pass."""
        moved = [
            name
            for name in self.frozen + self.buffers
            if after[name].dtype.kind == "f" and after[name].tobytes() != before[name].tobytes()
        ]
        frozen, buffers = (
            [n for n in own if n not in moved] for own in (self.frozen, self.buffers)
        )
        return Names(self.first, self.trainable, frozen, buffers, moved)

    def replaced(self, weights: Arrays, new: Arrays) -> StateDict:
        """A tied weight gets its new value under each of its names."""
        return StateDict(
            {name: new.get(first, weights[name]) for name, first in self.first.items()}
        )


class ModelCopy:
    """`reads_others` tells whether the loss reaches weights outside it, as of a teacher.

    `state_dict()` and `train()` take as long as a small client's steps, so it calls them only once.
    """

    def __init__(self, original: nn.Module) -> None:
        self.module = module = copy_of(original)
        self._held = _held(module)
        self._start_training()
        tensors, seen = module.state_dict(keep_vars=True), dict[int, str]()
        first = {name: seen.setdefault(id(tensor), name) for name, tensor in tensors.items()}
        learns = {id(weight): weight.requires_grad for weight in module.parameters()}
        kinds = (
            [seen[key] for key in seen if learns.get(key) is kind] for kind in (True, False, None)
        )
        self.names, self.reads_others = Names(first, *kinds), False
        floats = [one for one in tensors.values() if one.is_floating_point()]
        self.dtype = (floats[0].detach() if floats else torch.zeros(0)).numpy().dtype

        self._tensors = {name: tensors[name] for name in seen.values()}
        self._attributes = [(part, dict(vars(part))) for part in module.modules()]
        self._buffers = [
            (part, key, buffer)
            for part in module.modules()
            for key, buffer in part._buffers.items()
        ]
        self._slots: dict[str, tuple[Any, str]] = {
            seen[id(one)]: (part, key) for part, key, one in self._buffers if id(one) in seen
        }
        self._unsaved = [(one, one.clone()) for one in module.buffers() if id(one) not in seen]

    def tensors(self) -> dict[str, torch.Tensor]:
        """By their first names. A forward pass may have put a new tensor in a buffer's place."""
        return self._tensors | {n: part._buffers[key] for n, (part, key) in self._slots.items()}

    def changes(self, weights: Arrays) -> tuple[list[Any], list[Any]]:
        """How far the layers of an update, and the buffers, have moved from `weights`."""
        now = {name: tensor.data.numpy() for name, tensor in self.tensors().items()}
        with np.errstate(all="ignore"):  # The trace tells of a NaN.
            update = [now[name] - np.asarray(weights[name]) for name in self.names.layers]
            return update, [_change(np.asarray(weights[n]), now[n]) for n in self.names.buffers]

    @contextlib.contextmanager
    def holding(
        self, weights: Arrays, seed: int, *, training: bool
    ) -> Iterator[list[torch.Tensor]]:
        """Yields the trainable weights. The next client finds nothing that this one left."""
        with randomness.seeded(seed), torch.set_grad_enabled(training):
            for name, tensor in self._tensors.items():
                tensor.data.numpy()[...] = weights[name]
            trainable = [self._tensors[name] for name in self.names.trainable]
            try:
                if not training:
                    self.module.eval()
                yield trainable
            finally:
                if not training:
                    self._start_training()
                self._reset(trainable)

    def _start_training(self) -> None:
        self.module.train()
        for part in self._held:
            part.training = False

    def _reset(self, trainable: list[torch.Tensor]) -> None:
        for weight in trainable:
            weight.grad = None
        for part, attributes in self._attributes:
            vars(part).clear()
            vars(part).update(attributes)
        for part, key, buffer in self._buffers:
            part._buffers[key] = buffer
        for buffer, first in self._unsaved:
            buffer.detach().copy_(first)


def _change(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """As floats, which can be averaged. A mask of infinities that stays has changed by 0."""
    if new.dtype.kind in "fc":
        return np.where(new == old, 0, new - old)
    return np.asarray(new.astype(np.int64) - old.astype(np.int64), np.float64)


def _held(module: nn.Module) -> list[nn.Module]:
    """The layers that the user has put in `eval()`, as one does to freeze a BatchNorm."""
    return [part for part in module.modules() if module.training and not part.training]


def _check_state(module: nn.Module) -> None:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise TypeError(
            "TorchScript cannot be copied for training. Pass the module before scripting."
        )
    own = dict(itertools.chain(module.named_parameters(), module.named_buffers()))
    for name, tensor in own.items():
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name!r} has no shape yet. Call the model on one batch first.")
        if tensor.device.type != "cpu":
            raise ValueError(f"{name!r} is on {tensor.device}. Pass model.cpu().")
    known = set(map(id, own.values()))
    for name, tensor in module.state_dict(keep_vars=True).items():
        if id(tensor) not in known:
            raise TypeError(
                f"The model's state_dict has {name!r}, which is no parameter and no buffer, so it "
                "cannot be averaged. Make it with register_buffer."
            )
        if tensor.dtype == torch.bfloat16 or tensor.layout != torch.strided:
            raise TypeError(
                f"{name!r} is sparse or of bfloat16, which NumPy cannot hold. Make it a dense "
                "tensor of float32."
            )
