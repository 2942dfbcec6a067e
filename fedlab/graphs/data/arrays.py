"""Sequences that are held in NumPy arrays. TensorFlow hears of one only when a graph takes it."""

import abc
import functools
import math
import operator
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fedlab.graphs import tf
from fedlab.graphs.data import specs
from fedlab.language import python_values, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.type_system import containers, dtypes
from fedlab.language.types import SequenceType, StructType, TensorType, Type

_ARRAY_BYTES = 128  # Of an array's own record.


def as_structs(value: Any, element: Type) -> Any:
    """An element as nested structs in the order of its type, matched by name where it has them."""
    if not isinstance(element, StructType):
        return value
    given = structure.Struct(containers.elements_of(value) or ())
    items = containers.match(given, element)
    return structure.with_values(element, map(as_structs, items, element))


def described(element: Type) -> str:
    return f"<sequence of {element}: loop over it, or pass it to list()>"


class ArraySequence(abc.ABC):
    """It gives the same elements each time, and nothing changes its arrays."""

    element: Type
    nbytes = 0
    """The bytes of its elements, as far as it knows."""
    overhead = 0
    """What else it keeps alive."""
    count: int | None = None
    """How many elements it has, if it knows."""

    @property
    def type_signature(self) -> SequenceType:
        return SequenceType(self.element)

    @abc.abstractmethod
    def read(self) -> Iterable[Any]:
        """Its elements: arrays that fit `element`, in any containers."""

    def elements(self) -> Iterator[PythonValue]:
        """The same in nested structs."""
        return (as_structs(item, self.element) for item in self.read())

    def __iter__(self) -> Iterator[PythonValue]:
        """Copies of them in the containers of their type, for a user who finds it in a trace."""
        return (types.to_containers(item, self.element, for_python) for item in self.elements())

    as_numpy_iterator = __iter__

    def __repr__(self) -> str:
        return described(self.element)

    def stacked(self) -> Any:
        """New arrays with one row for each element, or None if there are none or shapes differ."""
        rows = [structure.flatten(item) for item in self.elements()]
        if len({tuple(map(np.shape, row)) for row in rows}) != 1:
            return None
        return structure.pack_sequence_as(self.element, map(np.stack, zip(*rows, strict=True)))

    def to_tensorflow(self) -> Any:
        """A canonical dataset of its elements, or None to have that made from `elements`."""
        return None


class Listed(ArraySequence):
    """It keeps `items`, which are nested structs of arrays."""

    def __init__(self, items: Sequence[Any], element: Type) -> None:
        self._items, self.element, self.count = items, element, len(items)
        arrays = [array for item in items for array in structure.flatten(item)]
        self.nbytes, self.overhead = sum(map(_bytes_of, arrays)), _ARRAY_BYTES * len(arrays)

    def read(self) -> Iterable[Any]:
        return self._items

    def elements(self) -> Iterator[PythonValue]:
        return iter(self._items)


class Renamed(ArraySequence):
    """Another sequence, as one of a type that names or orders its fields in another way."""

    def __init__(self, source: ArraySequence, element: Type) -> None:
        self._source, self.element = source, element
        self.nbytes, self.overhead, self.count = source.nbytes, source.overhead, source.count

    def read(self) -> Iterable[Any]:
        return self._source.elements()

    def stacked(self) -> Any:
        stacks = self._source.stacked()
        return None if stacks is None else as_structs(stacks, self.element)


class Joined(ArraySequence):
    """One sequence after another. Making it copies nothing, so it suits a total that grows."""

    def __init__(self, first: ArraySequence, second: ArraySequence) -> None:
        self._parts, self.element = (first, second), first.element
        self.nbytes, self.overhead = first.nbytes + second.nbytes, first.overhead + second.overhead
        if first.count is not None and second.count is not None:
            self.count = first.count + second.count

    def read(self) -> Iterable[Any]:
        waiting: list[ArraySequence] = [self]  # It may be nested too deeply for recursion.
        while waiting:
            if isinstance(part := waiting.pop(), Joined):
                waiting += reversed(part._parts)
            else:
                yield from part.elements()


class Table:
    """Arrays of one length, in the containers of one element. Many sequences share it.

    If some rows of the user's table were left out, `source_rows` has the places of the others.
    While `owner` lives, the user's program holds the arrays too.
    """

    def __init__(
        self, columns: Any, source_rows: np.ndarray | None = None, owner: object = None
    ) -> None:
        self.columns, self.source_rows = columns, source_rows
        self.owner = None if owner is None else weakref.ref(owner)
        whole = python_values.infer_type(columns)
        self.row_type, self.batch_type = (
            types.map_components(functools.partial(_with_leading, leading), whole)
            for leading in ((), (None,))
        )
        self.arrays = structure.flatten(as_structs(columns, whole))
        self.row_bytes = sum(array.itemsize * math.prod(array.shape[1:]) for array in self.arrays)
        self.has_text = any(array.dtype == object for array in self.arrays)
        self._ordered: tuple[Type | None, list[np.ndarray]] = None, []

    def __reduce__(self) -> tuple[Any, ...]:
        """A weak reference cannot be pickled. A copy of client data owns its copy of the table."""
        return Table, (self.columns, self.source_rows, self.owner and self.owner())

    def in_order_of(self, element: Type) -> list[np.ndarray]:
        """One array for each tensor of the type."""
        known, arrays = self._ordered
        if known is not element:
            arrays = structure.flatten(as_structs(self.columns, element))
            self._ordered = element, arrays
        return arrays

    @functools.cached_property
    def row_spec(self) -> Any:
        return specs.type_to_tf_tensor_specs(self.row_type)

    @functools.cached_property
    def batch_spec(self) -> Any:
        return specs.type_to_tf_tensor_specs(self.batch_type)


def _with_leading(leading: tuple[None, ...], column: Any) -> TensorType:
    return TensorType(column.dtype, [*leading, *column.shape[1:]])


class TableRows(ArraySequence):
    """Some rows of a table, one by one or in batches. They are copied only when they are read."""

    def __init__(self, table: Table, rows: np.ndarray, batch_size: int | None = None) -> None:
        self.table, self.rows, self.batch_size = table, rows, batch_size
        self.element = table.batch_type if batch_size else table.row_type
        self.nbytes, self.count = len(rows) * table.row_bytes, -(-len(rows) // (batch_size or 1))

    @property
    def table_rows(self) -> np.ndarray:
        """The places of its rows in the user's table."""
        return self.rows if self.table.source_rows is None else self.table.source_rows[self.rows]

    def columns(self) -> list[np.ndarray]:
        """A copy of its rows of each array."""
        return [_as_bytes(array[self.rows]) for array in self.table.arrays]

    def elements(self) -> Iterator[PythonValue]:
        columns, size = self.columns(), self.batch_size
        for start in range(0, len(self.rows), size or 1):
            part = slice(start, start + size) if size else start
            yield structure.pack_sequence_as(self.element, [one[part, ...] for one in columns])

    read = elements

    def stacked(self) -> Any:
        if self.batch_size:
            return super().stacked()
        return structure.pack_sequence_as(self.element, self.columns()) if self.count else None

    def to_tensorflow(self) -> Any:
        kinds = (specs.tf_dtype(kind.dtype) for kind in structure.flatten(self.element))
        own = structure.pack_sequence_as(self.element, map(tf.constant, self.columns(), kinds))
        nested = types.to_containers(own, self.element, lambda tensor, _: tensor)
        dataset = tf.data.Dataset.from_tensor_slices(nested)
        return dataset.batch(self.batch_size) if self.batch_size else dataset


def common_table(sequences: Sequence[Any]) -> Table | None:
    """The table of which all are rows, in batches of one size, as most clients of a round are."""
    if not all(issubclass(kind, TableRows) for kind in set(map(type, sequences))):
        return None
    found = set(map(operator.attrgetter("table", "batch_size"), sequences))
    return sequences[0].table if len(found) == 1 else None


def own_copy(component: Any, kind: TensorType) -> np.ndarray:
    """A tensor, an array or a scalar as an array that nothing else holds."""
    return np.array(
        python_values.to_numpy(component), object if kind.dtype == dtypes.STRING else kind.dtype
    )


def for_python(component: Any, kind: TensorType) -> Any:
    """The same, but a scalar if its rank is 0."""
    array = own_copy(component, kind)
    return array if array.ndim else array[()]


_encoded = np.frompyfunc(lambda text: text.encode() if isinstance(text, str) else text, 1, 1)


def _as_bytes(array: np.ndarray) -> np.ndarray:
    return _encoded(array) if array.dtype == object else array


def _bytes_of(array: np.ndarray) -> int:
    return sum(map(len, array.flat)) if array.dtype == object else array.nbytes
