"""A part sees weights, updates and gradients as flat vectors, as papers write them.

These functions work on NumPy arrays, and on the tensors of a Keras client's step.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs import has_tensorflow, tf
from fedlab.language import python_values, structure, types
from fedlab.language.type_system import containers


class Layout:
    """Where each tensor of an update is in the vector."""

    def __init__(self, update_type: Any, names: Sequence[str] = ()) -> None:
        self.update_type = update_type
        self._tensors = structure.flatten(update_type)
        self._sizes = [math.prod(tensor.shape) for tensor in self._tensors]
        self.size = sum(self._sizes)
        is_double = any(tensor.dtype == np.float64 for tensor in self._tensors)
        self.dtype = np.dtype(np.float64 if is_double else np.float32)
        self._slices = [
            slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(self._sizes)])
        ]
        self.layers = dict(zip(names or map(str, itertools.count()), self._slices, strict=False))

    def flatten(self, update: Any) -> Any:
        tensors = structure.flatten(containers.from_container([update], recursive=True))
        if any(map(is_tensor, tensors)):
            return tf.concat([tf.reshape(tf.cast(one, self.dtype), [-1]) for one in tensors], 0)
        return np.concatenate([np.ravel(one) for one in tensors], dtype=self.dtype)

    def split(self, vector: Any, subject: str) -> Any:
        """The inverse of `flatten`. `subject` says whose vector it is, for an error."""
        shape = getattr(vector, "shape", None)
        if shape is None or tuple(shape) != (self.size,):
            got = f"a {type(vector).__name__}" if shape is None else f"the shape {tuple(shape)}"
            raise ValueError(f"{subject} must be a vector of {self.size:,} numbers, got {got}.")
        if is_tensor(vector):
            pairs = zip(tf.split(vector, self._sizes), self._tensors, strict=True)
            tensors = [tf.reshape(tf.cast(part, like.dtype), like.shape) for part, like in pairs]
        else:
            vector = np.asarray(vector)  # It may be a tensor of PyTorch.
            pairs = zip(self._slices, self._tensors, strict=True)
            tensors = [vector[at].astype(like.dtype).reshape(like.shape) for at, like in pairs]
        packed = structure.pack_sequence_as(self.update_type, tensors)
        return types.to_containers(packed, self.update_type, lambda tensor, _: tensor)

    def narrowed(self, value: Any) -> Any:
        """NumPy's float64 becomes the vector's dtype, since TensorFlow does not mix the two."""

        def narrow(component: Any) -> Any:
            if not is_tensor(component):
                component = np.asarray(component)
            return cast(component, self.dtype) if component.dtype == np.float64 else component

        return map_leaves(narrow, value)


def is_tensor(value: Any) -> bool:
    return has_tensorflow() and tf.is_tensor(value)


def cast(value: Any, dtype: Any) -> Any:
    return tf.cast(value, dtype) if is_tensor(value) else np.asarray(value, dtype)[()]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    elements = containers.elements_of(value)
    if elements is None:
        return function(value)
    names, mapped = [name for name, _ in elements], [map_leaves(function, v) for _, v in elements]
    return containers.build(containers.container_of(value), names, mapped)


def as_type(value: Any, wanted: Any, subject: str) -> Any:
    """A state in the type that its `init` gave it."""
    if isinstance(wanted, fl.StructType):
        with python_values.explained(subject):
            pairs = zip(python_values.fields(value, wanted), wanted, strict=True)
        items = [as_type(*pair, subject) for pair in pairs]
        return containers.build(wanted.python_container, structure.names(wanted), items)
    got: Any = python_values.infer_type(value if is_tensor(value) else np.asarray(value))
    if got.shape != wanted.shape or not np.can_cast(got.dtype, wanted.dtype, "same_kind"):
        raise TypeError(
            f"{subject} must stay {wanted}, as it began, but it became {got}. Let it begin as 0.0 "
            "for a float, or as np.zeros_like(weights) for a vector."
        )
    return cast(value, wanted.dtype)


class Sum:
    """A running total, also across the steps of a loop in a TensorFlow graph."""

    def __init__(self, like: Any, shape: Sequence[int]) -> None:
        self._is_staged = is_tensor(like)
        zeros = (tf if self._is_staged else np).zeros(shape, like.dtype)
        self._total = tf.Variable(zeros) if self._is_staged else zeros

    def add(self, value: Any) -> None:
        if self._is_staged:
            self._total.assign_add(value)
        else:
            self._total += value

    def read(self) -> Any:
        return self._total.read_value() if self._is_staged else self._total[()]


def at_least_1(count: Any) -> Any:
    return tf.maximum(count, 1) if is_tensor(count) else np.maximum(count, 1)
