"""Recognises a column that only numbers the rows, or says whose they are."""

import re

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, naming
from fedlab.datasets.columns import Array, Rows

_FEWEST_ROWS = 10  # In fewer rows, a real feature may well be 1, 2, 3.
_NUMBERED = "row|sample|case|record|patient|subject|serial|user|customer|student|person"
_ID = re.compile(rf"(?i:(.*[\W_]|{_NUMBERED})?id|id[\W_].*)|.*[a-z]I[dD]|[A-Z]ID")
_NUMBERING = re.compile(
    r"#|unnamed: 0|index|idx|row( ?names?)?|(.*\W)?(nr|no)\.?|"
    rf"(({_NUMBERED}) ?)?num(ber)?"
)
# These may have the very values of a row number, so only the name tells them from one.
_MEASURE = re.compile(
    r"(.*\W)?(rank|ranking|place|position|age|time|hour|day|week|month|year|visit)s?(\W.*)?"
)


def is_id(name: str, values: Array, rows: Rows, changes: blanks.Changes) -> bool:
    """`rows` are those of the whole table. Their order does not matter."""
    size = len(values) + changes.num_dropped
    if values.ndim > 1 or values.dtype.kind not in "iuf" or size < _FEWEST_ROWS:
        return False
    if (np.trunc(values) != values).any():
        return False
    distinct = len(pd.unique(values))
    says_id = bool(_ID.fullmatch(name))
    if says_id and distinct > 20:  # A patient's id may repeat.
        return True
    # The rows may be numbered through the whole table, or within each client.
    groups = [values] if distinct == len(values) else [values[own] for own in rows.values()]
    if not all(pd.Index(group).is_unique for group in groups):
        return False
    if says_id or _NUMBERING.fullmatch(naming.key(name)):
        return len(groups) == 1 or len(values) >= 3 * len(groups)
    is_long = len(groups) == 1 or max(map(len, groups)) >= _FEWEST_ROWS
    first = float(changes.dropped.get(name, values).astype(float).min(initial=values.min()))
    span = sum(float(group.max()) - first + 1 for group in groups)
    counts = first in (0, 1) and span <= 1.1 * size  # It has gaps where rows were left out.
    return is_long and counts and not _MEASURE.fullmatch(naming.key(name))
