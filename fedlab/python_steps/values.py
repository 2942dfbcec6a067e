"""What a Python step is given, and the check of what it returns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fedlab.graphs.data import arrays, conversion, datasets, values
from fedlab.graphs.data.batches import Batches
from fedlab.language import python_values, structure, types
from fedlab.language.types import SequenceType, StructType, Type


class WrongResult(Exception):
    """The function ran, but its result does not have its type."""


def for_python(argument: Any, parameter: Type, copies: bool = True) -> Any:
    """In the declared containers. Each array is a copy, or else a view that cannot be written."""

    def component(held: Any, kind: Any) -> Any:
        if isinstance(kind, SequenceType):
            return Batches(held, kind.element)
        if copies:
            return arrays.for_python(held, kind)
        array = values.view(held).view()
        array.flags.writeable = False
        return array if array.ndim else array[()]

    return types.to_containers(argument, parameter, component)


def from_python(result: Any, wanted: Any, subject: str = "its result") -> Any:
    """In the runtime's form, and copied: the function may go on to change what it returned."""
    if isinstance(wanted, StructType):
        try:
            items = python_values.fields(result, wanted)
        except python_values.Mismatch as fault:
            raise WrongResult(fault.explained(subject)) from None
        return structure.with_values(
            wanted,
            [
                np.array(item)
                if values.has_type(item, kind)
                else from_python(item, kind, f"{subject}, {python_values.field_name(wanted, at)}")
                for at, (item, kind) in enumerate(zip(items, wanted, strict=True))
            ],
        )
    if isinstance(wanted, SequenceType) and _is_plain_iterable(result):
        elements = [
            from_python(item, wanted.element, f"{subject}, element {at}")
            for at, item in enumerate(result)
        ]
        return datasets.from_elements(elements, wanted.element, are_copies=True)
    try:
        converted = conversion.convert(result, wanted, subject)
    except (TypeError, ValueError) as error:
        raise WrongResult(error) from None
    except Exception as error:  # Such as that of a PyTorch tensor with a gradient.
        raise WrongResult(f"{subject}: {type(error).__name__}: {error}") from None
    return converted if isinstance(wanted, SequenceType) else arrays.own_copy(converted, wanted)


def _is_plain_iterable(result: Any) -> bool:
    is_held = isinstance(result, Batches) or datasets.is_sequence(result)
    return isinstance(result, Iterable) and not (
        is_held or isinstance(result, str | bytes | Mapping)
    )
