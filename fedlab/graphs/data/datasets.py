"""Sequences: `tf.data.Dataset`s, and those in arrays, which stand in for them.

A variant carries an element's tensors in the order of `tf.nest`: by sorted key for a dict, by
position otherwise. Python containers don't cross the wire, so inside the runtime every dataset is
*canonical*: a struct whose fields all have names is a dict, and any other is a tuple.
"""

import collections
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fedlab.graphs import has_tensorflow, not_converted, tf
from fedlab.graphs.data import arrays, specs
from fedlab.graphs.data.arrays import ArraySequence, as_structs
from fedlab.graphs.protos import graph_defs
from fedlab.kernel import interrupts
from fedlab.language import structure, types
from fedlab.language.type_system import containers
from fedlab.language.types import StructType, TensorType, Type

Dataset = Any

_sources: weakref.WeakKeyDictionary[Dataset, tuple[object, ...]] = weakref.WeakKeyDictionary()


_in_tensorflow: weakref.WeakKeyDictionary[ArraySequence, Dataset] = weakref.WeakKeyDictionary()


def is_dataset(value: Any) -> bool:
    return has_tensorflow() and isinstance(value, tf.data.Dataset)


def is_sequence(value: Any) -> bool:
    return isinstance(value, ArraySequence) or is_dataset(value)


def in_tensorflow(sequence: Any) -> Dataset:
    """A canonical dataset that TensorFlow itself made."""
    if not isinstance(sequence, ArraySequence):
        return sequence
    if sequence not in _in_tensorflow:
        # It may be first used while a function is being staged, and must outlive that graph.
        with tf.init_scope():
            made = sequence.to_tensorflow()
            _in_tensorflow[sequence] = (
                _sliced(list(sequence.elements()), sequence.element) if made is None else made
            )
    return _in_tensorflow[sequence]


def _nest(value: Any, element: Type | None, keep_records: bool = False) -> Any:
    """Nested structs in containers that tf.data knows."""
    if not isinstance(element, StructType):
        return value
    items = [_nest(*pair, keep_records) for pair in zip(value, element, strict=True)]
    names, container = structure.names(element), element.python_container
    if not names or not all(names):
        return tuple(items)
    if container is not dict and not (keep_records and _is_record(container)):
        container = collections.OrderedDict
    return containers.build(container, names, items)


def nested_for_user(value: Any, element: Type) -> Any:
    """Nested structs in the containers in which `for_user` yields an element."""
    return _nest(value, element, keep_records=True)


def _is_record(container: type | None) -> bool:
    return container is not None and (
        containers.is_named_tuple(container)
        or hasattr(container, "__attrs_attrs__")
        or bool(containers.composite_fields(container))
    )


def _map(dataset: Dataset, function: Callable[[Any], Any]) -> Dataset:
    spread = type(dataset.element_spec) is tuple  # `map` passes a tuple's elements one by one.
    return dataset.map(not_converted(lambda *args: function(args if spread else args[0])))


def _is_canonical(spec: Any, element: Type) -> bool:
    if not isinstance(element, StructType):
        return True
    names = structure.names(element)
    if names and all(names):
        return isinstance(spec, dict) and all(
            _is_canonical(spec[name], item) for name, item in structure.to_elements(element)
        )
    return type(spec) is tuple and all(map(_is_canonical, spec, element))


def to_canonical(dataset: Dataset, element: Type) -> Dataset:
    """`dataset`, whose elements are known to fit `element`, in the canonical containers."""
    if not is_dataset(dataset):
        is_same = _names(dataset.element) == _names(element)
        return dataset if is_same else arrays.Renamed(dataset, element)
    if _is_canonical(dataset.element_spec, element):
        return dataset
    return _map(dataset, lambda item: _nest(as_structs(item, element), element))


def _names(element: Type) -> list[Any]:
    return [structure.names(part) for part in types.walk(element) if isinstance(part, StructType)]


def to_variant(dataset: Dataset) -> Any:
    return tf.data.experimental.to_variant(in_tensorflow(dataset))


def from_variant(variant: Any, element: Type) -> Dataset:
    return tf.data.experimental.from_variant(variant, element_spec(element))


def element_spec(element: Type) -> Any:
    return _nest(structure.map_structure(specs.component_spec, element), element)


def for_user(dataset: Dataset, element: Type) -> Dataset:
    """A canonical dataset with the shapes and containers that its type declares."""
    dataset = _with_declared_spec(dataset, element)
    if not any(_is_record(getattr(part, "python_container", None)) for part in types.walk(element)):
        return dataset
    return _map(dataset, lambda item: nested_for_user(as_structs(item, element), element))


def from_elements(elements: Sequence[Any], element: Type, are_copies: bool = False) -> Dataset:
    """A sequence of nested structs of arrays. It is a dataset too, if TensorFlow is there."""
    if not are_copies:
        elements = [structure.map_structure(arrays.own_copy, item, element) for item in elements]
    if not has_tensorflow():
        return arrays.Listed(elements, element)
    from fedlab.graphs.data.array_dataset import ListDataset

    return ListDataset(elements, element)


def from_columns(columns: Sequence[Any], element: Type, batch_size: int | None) -> ArraySequence:
    """The same of all rows of some arrays, one for each tensor of the type. It keeps them."""
    table = arrays.Table(_nest(structure.pack_sequence_as(element, columns), element))
    rows = np.arange(len(columns[0]))
    if not has_tensorflow():
        return arrays.TableRows(table, rows, batch_size)
    from fedlab.graphs.data.array_dataset import ArrayDataset

    return ArrayDataset(table, rows, batch_size)


def _sliced(elements: Sequence[Any], element: Type) -> Dataset:
    if not elements:
        return _sliced([structure.map_structure(_placeholder, element)], element).take(0)
    rows = [structure.flatten(item) for item in elements]
    shapes = [np.shape(component) for component in rows[0]]
    if all([np.shape(component) for component in row] == shapes for row in rows):
        stacked = structure.pack_sequence_as(element, map(np.stack, zip(*rows, strict=True)))
        return tf.data.Dataset.from_tensor_slices(_nest(stacked, element))
    middle = len(elements) // 2  # Halving keeps the chain of concatenations shallow.
    head, tail = (_sliced(half, element) for half in (elements[:middle], elements[middle:]))
    return _with_declared_spec(head, element).concatenate(_with_declared_spec(tail, element))


def _with_declared_spec(dataset: Dataset, element: Type) -> Dataset:
    return depending_on(from_variant(to_variant(dataset), element), dataset)


def depending_on(dataset: Dataset, *sources: object) -> Dataset:
    """A variant does not keep alive the Python generators and callbacks that it calls."""
    _sources[dataset] = sources
    return dataset


def sources_of(dataset: Dataset) -> tuple[object, ...]:
    return _sources.get(dataset, ())


def map_elements(
    dataset: Dataset, function: Callable[[Any], Any], element: Type, result: Type | None
) -> Dataset:
    """`function` takes and returns nested structs of a graph's tensors."""
    return _map(dataset, lambda item: _nest(function(as_structs(item, element)), result))


def reduce_elements(
    dataset: Dataset, zero: Any, function: Callable[[Any, Any], Any], element: Type
) -> Any:
    @not_converted
    def step(components: Any, item: Any) -> Any:
        total = function(structure.pack_sequence_as(zero, components), as_structs(item, element))
        return tuple(structure.flatten(total))

    return structure.pack_sequence_as(zero, dataset.reduce(tuple(structure.flatten(zero)), step))


def iterate(dataset: Dataset, element: Type) -> Iterator[Any]:
    """Its elements as nested structs of tensors or arrays."""
    if isinstance(dataset, ArraySequence):
        is_same = _names(dataset.element) == _names(element)
        for item in dataset.elements():
            interrupts.check()
            yield item if is_same else as_structs(item, element)
        return
    with graph_defs.failures_explained():
        for item in dataset:
            interrupts.check()
            yield as_structs(item, element)


def from_iterable(make: Callable[[], Iterable[Any]], element: Type) -> Dataset:
    """A lazy dataset of the nested structs that `make()` yields. It cannot leave this process."""
    return tf.data.Dataset.from_generator(
        lambda: (_nest(item, element) for item in make()), output_signature=element_spec(element)
    )


def is_endless(dataset: Dataset) -> bool:
    """False also if tf.data cannot tell."""
    if isinstance(dataset, ArraySequence):
        return False
    return bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)


def count_of(dataset: Dataset) -> int | None:
    """How many elements it has, if that is known without reading it."""
    if isinstance(dataset, ArraySequence):
        return dataset.count
    return count if (count := int(dataset.cardinality())) >= 0 else None


def _placeholder(component: TensorType) -> Any:
    shape = [size or 0 for size in component.shape or ()]
    return tf.zeros(shape, specs.tf_dtype(component.dtype)).numpy()
