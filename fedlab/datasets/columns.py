"""The rows of all clients as NumPy columns, grouped by client and cast without loss."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedlab.datasets import naming

Array = NDArray[Any]
Columns = dict[str, Array]
"""Equally long arrays. Text is an array of objects."""
Rows = dict[str, Array]
"""By client, the positions of its rows in the columns."""


def rows_by_client(owners: Array) -> Rows:
    """The positions of each label in `owners`."""
    codes, labels = pd.factorize(owners)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    found = dict(zip(labels, groups, strict=True))
    return {label: found[label] for label in naming.in_natural_order(found)}


def one_per_row(values: Array) -> Array:
    """Labels often come as a matrix of one column."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def narrowed(values: Array, dtype: type[np.generic], name: str) -> Array:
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
