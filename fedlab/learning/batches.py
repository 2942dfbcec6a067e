"""How a client goes through its dataset."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import fedlab as fl
from fedlab.graphs import tf
from fedlab.learning import arguments

_DEFAULT_SIZE = 32
_SHUFFLED_TOGETHER = 4096


class Batches:
    """Cuts examples into batches. Data whose first dimension is unknown is in batches already."""

    def __init__(self, data: Mapping[Hashable, Any], size: int | None) -> None:
        arguments.check_clients("data", data)
        label, dataset = next(iter(data.items()))
        if not isinstance(dataset, tf.data.Dataset):
            raise TypeError(
                f"Client {label!r} holds a {type(dataset).__name__}, not a tf.data.Dataset. Make "
                "one of arrays with tf.data.Dataset.from_tensor_slices((x, y))."
            )
        self.type = fl.SequenceType(fl.to_type(dataset.element_spec))
        shapes = [spec.shape for spec in tf.nest.flatten(_x_and_y(dataset.element_spec))]
        self._are_made = all(shape.rank and shape[0] is None for shape in shapes)
        if size is not None:
            arguments.check_whole("batch_size", size)
            if self._are_made:
                raise ValueError(
                    f"The data is in batches already ({self.type}). Leave out batch_size, or pass "
                    "datasets of single examples."
                )
        self.size = int(size or _DEFAULT_SIZE)
        self.first = self._first(data)

    def _first(self, data: Mapping[Hashable, Any]) -> tuple[Any, Any]:
        for dataset in data.values():
            for batch in dataset if self._are_made else dataset.batch(2):
                return _x_and_y(batch)
        raise ValueError("Every client's dataset is empty.")

    def in_order(self, dataset: Any, visit: Callable[[Any, Any], None]) -> None:
        """Calls `visit(x, y)` for each batch."""
        for batch in dataset if self._are_made else dataset.batch(self.size):
            visit(*_x_and_y(batch))

    def shuffled(self, dataset: Any, seed: Any, visit: Callable[[Any, Any], None]) -> None:
        """Likewise, in an order that `seed` alone decides, which `Dataset.shuffle` cannot give."""
        if self._are_made:
            self.in_order(dataset, visit)
        else:
            for examples in dataset.batch(self.size * -(-_SHUFFLED_TOGETHER // self.size)):
                pair = _x_and_y(examples)
                seed, draw = tf.unstack(tf.random.split(seed))
                order = tf.argsort(tf.random.stateless_uniform([count(pair)], draw), stable=True)
                for start in tf.range(0, count(pair), self.size):
                    visit(*_rows(pair, order[start : start + self.size]))


@tf.autograph.experimental.do_not_convert
def count(batch: Any) -> Any:
    return tf.shape(tf.nest.flatten(batch)[0])[0]


@tf.autograph.experimental.do_not_convert
def _rows(batch: Any, indices: Any) -> Any:
    return tf.nest.map_structure(lambda column: tf.gather(column, indices), batch)


@tf.autograph.experimental.do_not_convert
def _x_and_y(element: Any) -> tuple[Any, Any]:
    fields = element._asdict() if hasattr(element, "_asdict") else element
    if isinstance(fields, Mapping) and {"x", "y"} <= fields.keys():
        return fields["x"], fields["y"]
    if isinstance(element, tuple) and len(element) == 2:
        return element[0], element[1]
    raise TypeError(
        "An element of the data is a pair (x, y) or a dict with the keys 'x' and 'y', not "
        f"{fl.to_type(element)}. Make it one with dataset.map, for example "
        "lambda row: (tf.stack([row['a'], row['b']]), row['label'])."
    )
