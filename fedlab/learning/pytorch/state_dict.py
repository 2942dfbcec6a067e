"""The container of `state.weights`: NumPy arrays that `load_state_dict` takes as they are."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
import torch

# `torch.load` opens only PyTorch's own classes, so `torch.save` must write those. It alone uses
# this old protocol: a copy, or a value that goes to a worker, stays an array.
_TORCH_SAVE = torch.serialization.DEFAULT_PROTOCOL


class Weight(np.ndarray[Any, Any]):
    """An array that is tensor-like to PyTorch, which refuses a plain one in a state dict."""

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        named = {name: _as_tensors(value) for name, value in (kwargs or {}).items()}
        return function(*map(_as_tensors, args), **named)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Arithmetic gives plain arrays and numbers."""
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (_as_tensors(self) if protocol == _TORCH_SAVE else super()).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class StateDict(dict[str, Any]):
    """The weights by their names in `model.state_dict()`."""

    def __init__(self, weights: Any = ()) -> None:
        super().__init__(weights)
        for name, value in self.items():
            if isinstance(value, np.ndarray | np.generic):  # The language also puts types in here.
                self[name] = np.asarray(value).view(Weight)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        own = collections.OrderedDict(self) if protocol == _TORCH_SAVE else super()
        return own.__reduce_ex__(protocol)


def _as_tensors(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_tensors, value))
    return torch.from_numpy(np.array(value)) if isinstance(value, Weight) else value
