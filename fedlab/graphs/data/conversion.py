"""Checks a Python value against a type, and converts it to the runtime's form without loss."""

import contextlib
import functools
import operator
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data import datasets, specs
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.graphs.data.batches import Batches
from fedlab.graphs.data.values import Column, common_class, has_type, is_ready
from fedlab.kernel.ingestable import Ingestable
from fedlab.language import ir, structure, types
from fedlab.language.python_values import Mismatch, as_node, expected, field_name, fields
from fedlab.language.type_system import containers, dtypes, shapes
from fedlab.language.types import (
    FederatedType,
    FunctionType,
    SequenceType,
    StructType,
    TensorType,
    Type,
)

_STAND_INS = (Column, ir.Node, Message, Ingestable)
_FORM = operator.attrgetter("dtype"), operator.attrgetter("shape")
_INSIDE: list[Hashable] = []  # In place of the labels, within a placed value or a sequence.


def convert(
    value: Any,
    type_spec: Type,
    subject: str = "The value",
    labels: Sequence[Hashable] | None = None,
) -> Any:
    """Nested structs of arrays, tensors, datasets and IR functions; a list for the clients.

    `labels` name the clients in messages, and give the order in which a dict of them is read.
    """
    try:
        return _convert(value, type_spec, labels)
    except Mismatch as fault:
        raise fault.explained(subject) from None


def convert_private(value: Any, type_spec: Type, subject: str) -> Any:
    """As `convert`, for data that stays where it is: no error quotes a value or a key of it."""
    try:
        return _convert(value, type_spec, None)
    except Mismatch as fault:
        refusal = fault.explained(subject, quotes=False)
    except Exception as error:  # NumPy's and TensorFlow's own messages quote values.
        refusal = TypeError(
            f"{subject}: converting it to {type_spec} raised {type(error).__name__}."
        )
    raise refusal


def _convert(value: Any, type_spec: Type, labels: Sequence[Hashable] | None) -> Any:
    if type(value) is structure.Struct and is_ready(value, type_spec):
        return value  # Each executor of a stack asks again.
    if has_type(value, type_spec):
        return np.asarray(value)
    if type(type_spec) is TensorType and _is_tensor_of(value, type_spec):
        return value
    if isinstance(value, _STAND_INS) and not isinstance(type_spec, FunctionType):
        if labels is _INSIDE and isinstance(value, Ingestable):
            raise Mismatch("a descriptor stands for a whole placed value, not for a part of one.")
        return _stand_in(value, type_spec)
    if isinstance(type_spec, TensorType):
        return _tensor(value, type_spec)
    if isinstance(type_spec, StructType):
        converted = []
        for index, (item, item_type) in enumerate(zip(fields(value, type_spec), type_spec)):  # noqa: B905
            try:
                converted.append(_convert(item, item_type, labels))
            except Mismatch as fault:
                raise fault.within(field_name(type_spec, index)) from None
        return structure.with_values(type_spec, converted)
    if isinstance(type_spec, SequenceType):
        return _sequence(value, type_spec)
    if isinstance(type_spec, FederatedType):
        if type_spec.all_equal:
            return _convert(value, type_spec.member, _INSIDE)
        return _clients(value, type_spec, labels)
    return _function(value, type_spec)


def _is_tensor_of(value: Any, wanted: TensorType) -> bool:
    """As `has_type`, for TensorFlow's. It is quick, since each executor asks again."""
    if has_tensorflow() and type(value) is tf.__internal__.EagerTensor:
        return value._shape_tuple() == wanted.shape and value.dtype is specs.tf_dtype(wanted.dtype)
    return False


def _stand_in(value: Any, wanted: Type) -> Any:
    """What stands for a value that is somewhere else."""
    if isinstance(value, Column):
        return value
    value = as_node(value, wanted) or value
    if isinstance(value, Message):
        raise Mismatch(f"expected {wanted}, but got a {type(value).__name__} message.")
    if isinstance(value, ir.Struct):
        return _convert(value.elements, wanted, None)
    if not isinstance(value, ir.Data | Ingestable) or not wanted.is_assignable_from(
        value.type_signature
    ):
        raise Mismatch(
            f"expected {wanted}, but got a {type(value).__name__} of type {value.type_signature}."
        )
    return value


def check_clients(value: Any, type_spec: FederatedType) -> None:
    if isinstance(value, list | tuple | range | Mapping):
        return
    if isinstance(value, np.ndarray) and value.ndim:
        return
    forms = "a list with one value for each client or a dict from label to value"
    raise expected(f"{type_spec}, which is {forms}", value)


def _clients(value: Any, type_spec: FederatedType, labels: Sequence[Hashable] | None) -> list[Any]:
    check_clients(value, type_spec)
    if isinstance(value, Mapping):
        labels = list(value) if labels is None else labels
        # Client data has a way to give its rows that needs no TensorFlow.
        value = list(map(getattr(value, "sequence_of", value.__getitem__), labels))
    member, kind = type_spec.member, common_class(value)
    if isinstance(member, TensorType) and member.shape == ():
        if kind is member.dtype.type and member.dtype.kind in "iuf":
            return list(value)
        if issubclass(kind, int | float | np.number):
            with contextlib.suppress(Mismatch):  # The slow way below finds the client.
                return list(_tensor(value, _vector_of(member.dtype)))
    if len(value) > 1 and _are_alike(value, kind):
        with contextlib.suppress(Mismatch):
            if _convert(value[0], member, _INSIDE) is value[0]:
                return list(value)
    converted = []
    for position, item in enumerate(value):
        try:
            converted.append(_convert(item, member, _INSIDE))
        except Mismatch as fault:
            raise fault.within(f"client {labels[position] if labels else position!r}") from None
    return converted


@functools.cache
def _vector_of(dtype: dtypes.DType) -> TensorType:
    return TensorType(dtype, [None])


def _are_alike(members: Sequence[Any], kind: type) -> bool:
    """Whether all need no conversion, if the first needs none."""
    if issubclass(kind, ArraySequence):
        return len(set(map(id, map(operator.attrgetter("element"), members)))) == 1
    return kind is np.ndarray and all(len(set(map(get, members))) == 1 for get in _FORM)


def _tensor(value: Any, wanted: TensorType) -> Any:
    if has_tensorflow() and isinstance(value, tf.Tensor | tf.Variable):
        if tf.is_symbolic_tensor(value):
            raise Mismatch("this tensor belongs to a graph that is being staged; it has no value.")
        fits = shapes.shape_fits(tuple(value.shape), wanted.known_shape)
        if fits and dtypes.to_dtype(value.dtype) == wanted.dtype:
            return tf.convert_to_tensor(value)
        value = value.numpy()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise Mismatch("a tensor has no mask. Use .filled() or .compressed() first.", ValueError)
    if (
        type(value) is int
        and wanted.dtype.kind == "i"
        and abs(value) < 2 ** (8 * wanted.dtype.itemsize - 1)
    ):
        array = np.asarray(value, wanted.dtype)
    elif wanted.dtype == dtypes.STRING:
        array = _strings(value, wanted)
    else:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError):
            raise Mismatch(f"expected {wanted}, but got lists of uneven length.") from None
        if array.dtype != wanted.dtype:
            array = _cast(array, value, wanted)
    if not shapes.shape_fits(array.shape, wanted.known_shape):
        known = TensorType(wanted.dtype, wanted.known_shape)
        raise Mismatch(f"expected {known}, but got a value of shape {list(array.shape)}.")
    return array


def _strings(value: Any, wanted: TensorType) -> Any:
    # NumPy's own string dtypes would drop trailing zero bytes, and turn numbers into text.
    array = np.array(value, dtype=object)
    for index, item in np.ndenumerate(array):
        if not isinstance(item, str | bytes):
            raise expected(wanted, item)
        array[index] = item.encode() if isinstance(item, str) else bytes(item)
    return array


def _rank_of_kind(dtype: dtypes.DType) -> int | None:
    """A number can become one of its own kind or a higher one."""
    return 1 if dtype == dtypes.BFLOAT16 else {"i": 0, "u": 0, "f": 1, "c": 2}.get(dtype.kind)


def _cast(array: Any, value: Any, wanted: TensorType) -> Any:
    dtype = wanted.dtype
    if array.size == 0 and array.dtype != object:
        return array.astype(dtype)
    if dtypes.is_integer(dtype) and array.dtype.kind == "f" and isinstance(value, list | tuple):
        # NumPy reads integers on both sides of 2**63 as floats.
        exact = np.array(value, dtype=object)
        array = exact if _all_integers(exact) else array
    have = 0 if _all_integers(array) else _rank_of_kind(array.dtype)
    want = _rank_of_kind(dtype)
    if have is None or want is None or have > want:
        hint = ""
        if have == 1 and want == 0:
            hint = " A float never becomes an integer by itself: round it, or declare a float type."
        raise expected(wanted, value, hint)
    if want == 0:
        limits = np.iinfo(dtype)
        _refuse_any(array, (array < limits.min) | (array > limits.max), dtype)
        return array.astype(dtype)
    if array.dtype == object:
        _refuse_any(array, abs(array) >= 2**1023, dtype)
        array = array.astype(np.float64)
    with np.errstate(over="ignore"):
        cast = array.astype(dtype)
    if not np.isfinite(cast).all():
        _refuse_any(array, np.isfinite(array) & ~np.isfinite(cast), dtype)
    return cast


def _all_integers(array: Any) -> bool:
    return array.dtype == object and all(type(item) is int for item in array.flat)


def _refuse_any(array: Any, too_large: Any, dtype: dtypes.DType) -> None:
    if np.any(too_large):
        first = array[np.asarray(too_large, bool)].flat[0]
        problem = f"does not fit in {dtypes.name_of(dtype)}."
        raise Mismatch(f"{first} {problem}", ValueError, f"a number {problem}")


_canonical: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def _sequence(value: Any, wanted: SequenceType) -> Any:
    value = value.sequence if isinstance(value, Batches) else value
    if isinstance(value, ArraySequence) and str(value.element) == str(wanted.element):
        return value
    if datasets.is_sequence(value):
        # Each executor asks again, and a worker knows a dataset that it has kept by its identity.
        checked = _canonical.setdefault(value, {})
        key = str(wanted), wanted.python_containers
        canonical = checked[key]() if key in checked else None
        if canonical is None:
            check_dataset(value, wanted)
            canonical = datasets.to_canonical(value, wanted.element)
            checked[key] = weakref.ref(canonical)  # It refers to the dataset that it came from.
        return canonical
    if not isinstance(value, list | tuple | range):
        raise expected(f"{wanted}, which is a tf.data.Dataset or a list of elements", value)
    elements = []
    for index, item in enumerate(value):
        try:
            elements.append(_convert(item, wanted.element, _INSIDE))
        except Mismatch as fault:
            raise fault.within(f"element {index}") from None
    return datasets.from_elements(elements, wanted.element)


def check_dataset(dataset: Any, wanted: SequenceType) -> None:
    try:
        is_dataset = datasets.is_dataset(dataset)
        _check_element(dataset.element_spec if is_dataset else dataset.element, wanted.element)
    except Mismatch as fault:
        raise fault.within("the dataset's elements") from None


def _check_element(spec: Any, wanted: Type) -> None:
    if isinstance(wanted, StructType) and containers.elements_of(spec) is not None:
        for index, item in enumerate(fields(spec, wanted)):
            try:
                _check_element(item, wanted[index])
            except Mismatch as fault:
                raise fault.within(field_name(wanted, index)) from None
        return
    actual = types.to_type(spec)
    if wanted.is_assignable_from(actual):
        return
    hint = ""
    if isinstance(actual, TensorType) and isinstance(wanted, TensorType):
        if actual.dtype != wanted.dtype:
            hint = f" Cast it in dataset.map, with tf.cast(..., tf.{dtypes.name_of(wanted.dtype)})."
        elif actual.shape and actual.shape[0] is None and wanted.shape and wanted.shape[0]:
            hint = " Declare the batch size as None, or batch with drop_remainder=True."
    raise Mismatch(f"expected {wanted}, but got {actual}.{hint}")


def _function(value: Any, wanted: Type) -> ir.Node:
    if (node := as_node(value)) is None:
        raise expected(f"a computation of type {wanted}", value)
    if not wanted.is_assignable_from(given := node.type_signature):
        raise Mismatch(f"expected a computation of type {wanted}, but got one of type {given}.")
    return node
