"""The targets of a model, from the column of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, naming
from fedlab.datasets.columns import Array, Rows, narrowed
from fedlab.language import source
from fedlab.language.errors import count_of

_MOST_LISTED = 100


def targets(
    name: str, column: Array, rows: Rows, classes: Sequence[Any] | None, changes: blanks.Changes
) -> tuple[Array, Rows]:
    """A target for every row of the table, and those of `rows` that have a true one."""
    unfilled = changes.before_median.get(name)
    blank_is_a_class = column.dtype == object and classes is not None and "" in classes
    if unfilled is None or blank_is_a_class:
        known = column
        result = _numbered(name, known, classes, changes)
    else:
        rows = _with_labels(name, rows, unfilled.blank)
        known = unfilled.values[~unfilled.blank]
        numbered = _numbered(name, known, classes, changes)
        result = np.zeros(len(column), numbered.dtype)
        result[~unfilled.blank] = numbered
    if name in changes.filled_unnamed and (count := int(changes.filled_unnamed[name].sum())):
        source.warn(
            f"The label {name!r} was blank in {count_of(count, 'row')}, and is now "
            f"{changes.choices[name]} there. To leave those rows out, {changes.dropping(name)}."
        )
    if name in changes.dropped:
        _warn_of_lost_classes(name, known.ravel(), changes.dropped[name].ravel(), classes)
    return result, rows


def _with_labels(name: str, rows: Rows, blank: Array) -> Rows:
    """A median is a fair guess for a feature, but as a label it would be an invented answer."""
    lost = blank[np.concatenate(list(rows.values()))]
    if lost.all():
        raise ValueError(f"The label {name!r} is blank in every row. Choose another `label`.")
    if lost.any():
        owners = np.repeat(np.array(list(rows), object), [len(own) for own in rows.values()])
        source.warn(
            f"The label {name!r} is blank in {count_of(lost.sum(), 'row')}. A median cannot "
            f"replace a label, so such rows are left out: {blanks.losses(owners, lost)}."
        )
    return {client: own[~blank[own]] for client, own in rows.items() if not blank[own].all()}


def _numbered(
    name: str, values: Array, classes: Sequence[Any] | None, changes: blanks.Changes
) -> Array:
    if classes is None and values.dtype != object:
        return narrowed(values, np.float32 if values.dtype.kind == "f" else np.int32, name)
    may_be_blank = values.dtype == object and "" not in (() if classes is None else classes)
    if may_be_blank and (count := int((values == "").sum())):
        raise ValueError(
            f"The label {name!r} is blank in {count_of(count, 'row')}. To leave those rows out, "
            f"{changes.dropping(name)}. If a blank is a class, add '' to `classes`."
        )
    if classes is None:
        raise ValueError(_needs_classes(name, sorted(set(values.flat)), changes))
    numbers = {value: number for number, value in enumerate(classes)}
    if len(numbers) != len(classes):
        raise ValueError(f"`classes` must name each class once, got {classes!r}.")
    try:
        numbered = [numbers[value] for value in values.ravel().tolist()]
    except KeyError as error:
        raise ValueError(
            f"The label {name!r} has {error}, which is not in classes={list(classes)}. Add it."
        ) from None
    return np.array(numbered, np.int32).reshape(values.shape)


def _needs_classes(name: str, found: list[Any], changes: blanks.Changes) -> str:
    """Numbering them unasked would give two files with different classes different numbers."""
    if len(found) > _MOST_LISTED:
        return (
            f"The label {name!r} is text with {len(found):,} different values. Choose another "
            "`label`, or if these are all classes, list them in `classes`."
        )
    message = f"The label {name!r} is text. To number its values from 0, pass classes={found}."
    if words := [value for value in found if value in naming.NO_VALUE]:
        how = f"{changes.dropping(name)} and na_values={words}"
        message += f" If {naming.listed(words)} means a blank, {how}."
    return message


def _warn_of_lost_classes(
    name: str, kept: Array, dropped: Array, classes: Sequence[Any] | None
) -> None:
    lost = pd.Series(dropped[~pd.Index(dropped).isin(kept)]).value_counts().sort_index()
    if len(lost) and (classes is not None or _are_classes(np.concatenate([kept, dropped]))):
        named = ", ".join(f"{value!r} ({count_of(count, 'row')})" for value, count in lost.items())
        source.warn(
            f"The label {name!r} has lost {'a class' if len(lost) == 1 else 'classes'}: {named}. "
            "All of those rows had a blank and were left out, so the model cannot learn from them. "
            "To keep rows with a blank number, read the table with missing='median'."
        )


def _are_classes(values: Array) -> bool:
    """Whole numbers that count from 0 or 1, or a few that repeat; not prices or ages."""
    distinct = np.unique(values).astype(float)
    if not (np.trunc(distinct) == distinct).all():
        return False
    are_codes = distinct[0] in (0, 1) and distinct[-1] - distinct[0] + 1 == len(distinct)
    return bool(are_codes or len(distinct) <= min(20, max(2, len(values) / 2)))
