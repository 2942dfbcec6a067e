"""A dataset of some rows of NumPy arrays, which TensorFlow hears of only when it has to."""

import functools
import math
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import datasets
from fedlab.language import structure
from fedlab.language.types import Type

_SET_BY_TENSORFLOW = (
    "_variant_tensor_attr",
    "_graph_attr",
    "_options_attr",
    "_batch_size",
)  # Keras reads the last.


class Table:
    """Arrays of one length, in the containers of one element. Many datasets share it."""

    def __init__(self, columns: Any) -> None:
        self.columns = columns
        arrays = tf.nest.flatten(columns)
        self.row_bytes = sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)
        self.has_text = any(array.dtype == object for array in arrays)
        self.row_spec, self.batch_spec = self._spec([]), self._spec([None])
        self._ordered: tuple[Type | None, list[np.ndarray]] = None, []

    def in_order_of(self, element: Type) -> list[np.ndarray]:
        """One array for each tensor of the type."""
        known, arrays = self._ordered
        if known is not element:
            arrays = structure.flatten(datasets.as_structs(self.columns, element))
            self._ordered = element, arrays
        return arrays

    def _spec(self, leading: list[None]) -> Any:
        return tf.nest.map_structure(
            lambda array: tf.TensorSpec([*leading, *array.shape[1:]], _dtype(array)), self.columns
        )


def _dtype(array: Any) -> Any:
    return tf.string if array.dtype == object else tf.as_dtype(array.dtype)


class ArrayDataset(tf.data.Dataset):  # type: ignore[misc]
    """`from_tensor_slices` copies the rows, and takes as long as a small client's training."""

    def __init__(self, table: Table, rows: np.ndarray, batch_size: int | None = None) -> None:
        self.table, self.rows, self.batch_size = table, rows, batch_size

    @property
    def element_spec(self) -> Any:
        return self.table.batch_spec if self.batch_size else self.table.row_spec

    def batch(self, batch_size: Any, *args: Any, **kwargs: Any) -> Any:
        if type(batch_size) is not int or batch_size < 1 or self.batch_size or args or kwargs:
            return super().batch(batch_size, *args, **kwargs)
        return ArrayDataset(self.table, self.rows, batch_size)

    def cardinality(self) -> Any:
        return tf.constant(-(-len(self.rows) // (self.batch_size or 1)), tf.int64)

    @functools.cached_property
    def in_tensorflow(self) -> Any:
        # It may be first used while a function is being staged, and must outlive that graph.
        with tf.init_scope():
            own = tf.nest.map_structure(
                lambda array: tf.constant(array[self.rows], _dtype(array)), self.table.columns
            )
            dataset = tf.data.Dataset.from_tensor_slices(own)
            return dataset.batch(self.batch_size) if self.batch_size else dataset

    def _inputs(self) -> list[Any]:
        return []

    def __getattr__(self, name: str) -> Any:
        if name not in _SET_BY_TENSORFLOW:
            raise AttributeError(f"A dataset has no attribute {name!r}.")
        return getattr(self.in_tensorflow, name)
