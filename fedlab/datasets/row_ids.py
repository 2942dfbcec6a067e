"""Recognises a column that only numbers the rows, or says whose they are."""

import re

import numpy as np
import pandas as pd

from fedlab.datasets import naming
from fedlab.datasets.columns import Array

_FEWEST_ROWS = 10  # In fewer rows, a real feature may well be 1, 2, 3.
_ID = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[dD]|[A-Z]ID")
_NUMBERING = re.compile(
    r"#|unnamed: 0|index|idx|row( ?names?)?|(.*\W)?(nr|no)\.?|"
    r"((row|sample|case|record|patient|subject|serial) ?)?num(ber)?"
)


def is_id(name: str, values: Array, rows: dict[str, Array], num_dropped: int) -> bool:
    """Values alone show it only if they count from 0 or 1: years and ages may also go up by 1."""
    size = len(values) + num_dropped
    if values.ndim > 1 or values.dtype.kind not in "iuf" or size < _FEWEST_ROWS:
        return False
    if values.dtype.kind != "f" and _counts_up(values, num_dropped):
        return True
    says_id = bool(_ID.fullmatch(name))
    if (
        not (says_id or _NUMBERING.fullmatch(naming.key(name)))
        or (np.trunc(values) != values).any()
    ):
        return False
    distinct = len(pd.unique(values))
    if distinct == len(values) or (says_id and distinct > 20):  # A patient's id may repeat.
        return True
    # Each client may number its own rows. Under another name, that would be a day or a visit.
    are_long = sum(map(len, rows.values())) >= 3 * len(rows)
    return are_long and all(pd.Index(values[own]).is_unique for own in rows.values())


def _counts_up(values: Array, num_dropped: int) -> bool:
    """It may have gaps where rows were left out."""
    highest = 1.1 * (len(values) + num_dropped)
    starts_low = 0 <= values[0] <= 1 + num_dropped
    return bool(starts_low and values[-1] <= highest and (values[1:] > values[:-1]).all())
