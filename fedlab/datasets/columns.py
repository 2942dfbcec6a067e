"""The rows of all clients as NumPy columns, and the ways they are grouped and combined."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedlab.datasets import naming
from fedlab.language.errors import count_of

Array = NDArray[Any]
Columns = dict[str, Array]
"""Equally long arrays. Text is an array of objects."""


def rows_by_client(owners: Array) -> dict[str, Array]:
    """The positions of each label in `owners`."""
    codes, labels = pd.factorize(owners)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    found = dict(zip(labels, groups, strict=True))
    return {label: found[label] for label in naming.in_natural_order(found)}


def one_per_row(values: Array) -> Array:
    """Labels often come as a matrix of one column."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def find_features(columns: Columns, label: str, features: str | Sequence[str] | None) -> list[str]:
    if features is None:
        names = [name for name in columns if name != label]
    else:
        asked = naming.as_list(features)
        names = [naming.find_column(name, list(columns), "features=") for name in asked]
    if not names:
        raise ValueError(f"A model needs at least one feature besides the label {label!r}.")
    if label in names and len(names) > 1:  # Alone, it is the input of an autoencoder.
        raise ValueError(f"features= has the label {label!r}, which would give the answer away.")
    return names


def features_and_label(
    columns: Columns, names: list[str], label: str, classes: Sequence[Any] | None
) -> tuple[Array, Array]:
    """The inputs and the targets of a model, in the dtypes that Keras computes in."""
    if text := [name for name in names if columns[name].dtype == object]:
        raise ValueError(
            f"Features are numbers, but there is text in {naming.listed(text)}. Name the others in "
            "features=[...], or encode the text with pandas.get_dummies and use from_dataframe."
        )
    parts = [_narrowed(columns[name], np.float32, name) for name in names]
    if len(parts) == 1 and parts[0].ndim > 1:
        x = parts[0]  # An image keeps its shape.
    else:
        x = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    return x, _targets(columns[label], label, classes)


def _targets(values: Array, name: str, classes: Sequence[Any] | None) -> Array:
    if classes is None and values.dtype != object:
        return _narrowed(values, np.float32 if values.dtype.kind == "f" else np.int32, name)
    if values.dtype == object and "" not in (() if classes is None else classes):
        _check_none_is_blank(values, name)
    if classes is None:
        found = sorted(set(values.flat))
        shown = repr(found) if len(found) <= 20 else f"[...] with its {len(found):,} values"
        # Numbering them unasked would give two files with different classes different numbers.
        raise ValueError(f"The label {name!r} is text. To number it from 0, pass classes={shown}.")
    numbers = {value: number for number, value in enumerate(classes)}
    if len(numbers) != len(classes):
        raise ValueError(f"classes= names a class twice: {classes!r}.")
    try:
        numbered = [numbers[value] for value in values.ravel().tolist()]
    except KeyError as error:
        raise ValueError(f"The label {name!r} has {error}, which is not in classes=.") from None
    return np.array(numbered, np.int32).reshape(values.shape)


def _check_none_is_blank(labels: Array, name: str) -> None:
    if blanks := int((labels == "").sum()):
        raise ValueError(
            f"The label {name!r} is blank in {count_of(blanks, 'row')}. To leave those out, name "
            f"the column when you read the file, as in missing={{{name!r}: 'drop'}}. If a blank is "
            "a class, list '' in classes=."
        )


def _narrowed(values: Array, dtype: type[np.generic], name: str) -> Array:
    narrow, lost = cast(values, np.dtype(dtype))
    if lost.any():
        raise ValueError(
            f"The column {name!r} has {values[lost][0]}, which does not fit in {narrow.dtype}."
        )
    return narrow


def cast(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The values in `dtype`, and which were lost. A float may be rounded."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = values.astype(dtype, copy=False)
    return result, np.isfinite(values) & np.isinf(result) if dtype.kind == "f" else result != values
