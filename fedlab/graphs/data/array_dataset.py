"""The sequences of `arrays` as `tf.data.Dataset`s. Importing this module imports TensorFlow."""

import functools
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.data import datasets
from fedlab.graphs.data.arrays import ArraySequence, Listed, TableRows

_SET_BY_TENSORFLOW = (
    "_variant_tensor_attr",
    "_graph_attr",
    "_options_attr",
    "_batch_size",
)  # Keras reads the last.


class _Deferred(ArraySequence, tf.data.Dataset):  # type: ignore[misc]
    """`from_tensor_slices` copies the rows, and takes as long as a small client's training."""

    __iter__, __repr__ = tf.data.Dataset.__iter__, tf.data.Dataset.__repr__
    as_numpy_iterator = tf.data.Dataset.as_numpy_iterator

    def cardinality(self) -> Any:
        return tf.constant(self.count, tf.int64)

    def _inputs(self) -> list[Any]:
        return []

    def __getattr__(self, name: str) -> Any:
        if name not in _SET_BY_TENSORFLOW:
            raise AttributeError(f"A dataset has no attribute {name!r}.")
        return getattr(datasets.in_tensorflow(self), name)


class ArrayDataset(TableRows, _Deferred):
    @property
    def element_spec(self) -> Any:
        return self.table.batch_spec if self.batch_size else self.table.row_spec

    def batch(self, batch_size: Any, *args: Any, **kwargs: Any) -> Any:
        if type(batch_size) is not int or batch_size < 1 or self.batch_size or args or kwargs:
            return super().batch(batch_size, *args, **kwargs)
        return ArrayDataset(self.table, self.rows, batch_size)


class ListDataset(Listed, _Deferred):
    @functools.cached_property
    def element_spec(self) -> Any:
        return datasets.element_spec(self.element)
