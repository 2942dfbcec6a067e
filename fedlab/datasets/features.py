"""The inputs of a model: numbers side by side, and a column of 0 and 1 for each value of a text."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, categories, naming, row_ids
from fedlab.datasets.columns import Array, Columns, Rows, narrowed
from fedlab.language import source
from fedlab.language.errors import count_of

_MOST_VALUES = 100
_ALWAYS_ALLOWED = 10  # In a small table, even a real category may differ in every row.
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}")


@dataclasses.dataclass(frozen=True)
class Feature:
    """A column, or with a `value`, whether the column has that value."""

    column: str
    value: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.value is None else f"{self.column}={self.value}"


def find(
    columns: Columns,
    label: str,
    asked: str | Sequence[str] | None,
    rows: Rows,
    changes: blanks.Changes,
) -> list[Feature]:
    """The features in their order. A text's values are those of all rows, whichever client's."""
    ids = []
    if asked is None:
        chosen = [Feature(name) for name in columns if name != label]
        ids = [f.name for f in chosen if row_ids.is_id(f.name, columns[f.name], rows, changes)]
    else:
        chosen = [_named(str(name), list(columns)) for name in naming.as_list(asked)]
    if not chosen:
        raise ValueError(f"A model needs at least one feature besides the label {label!r}.")
    used = {feature.column for feature in chosen}
    if label in used and len(chosen) > 1:  # Alone, it is the input of an autoencoder.
        raise ValueError(
            f"`features` has the label {label!r}, so the model would see the answer. Remove it."
        )
    values = {
        feature: _distinct(columns[feature.column])
        for feature in chosen
        if feature.value is None and columns[feature.column].dtype == object
    }
    _check(columns, chosen, values, ids)
    if doubts := categories.doubts({f.column: found for f, found in values.items()}, changes):
        source.warn("\n".join(doubts))
    return [
        Feature(feature.column, value)
        for feature in chosen
        for value in values.get(feature, [feature.value])
    ]


def _named(name: str, columns: list[str]) -> Feature:
    """`sex=F` is one value of the column `sex`, unless a column has that very name."""
    keys = set(map(naming.key, columns))
    if naming.key(name) not in keys:
        for mark in re.finditer("=", name):
            column, value = name[: mark.start()], name[mark.end() :]
            if naming.key(column) in keys:
                return Feature(naming.find_column(column, columns, "features"), value)
    return Feature(naming.find_column(name, columns, "features"))


def _as_text(values: Array) -> pd.Categorical:
    codes, distinct = pd.factorize(values)
    merged, texts = pd.factorize(np.array([naming.as_text(item) for item in distinct], object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(texts, dtype=object))


def _distinct(column: Array) -> list[str]:
    return sorted(_as_text(column.ravel()).categories)


def _check(
    columns: Columns, chosen: list[Feature], values: dict[Feature, list[str]], ids: list[str]
) -> None:
    """Refuses text that is not categories, and warns of ids. One list of features avoids both."""
    faults = {f: _fault(columns[f.column], found) for f, found in values.items()}
    refused = [feature for feature, fault in faults.items() if fault]
    lines = []
    if refused:
        named = "; ".join(f"{feature.column!r} has {faults[feature]}" for feature in refused)
        lines.append(f"Some text has too many values for one-hot columns: {named}.")
    if ids:
        lines.append(
            f"These features look like row numbers or ids: {naming.listed(ids)}. A model would "
            "learn the order of the table from them. To keep one, name it in `features`."
        )
    others = [f.name for f in chosen if f not in refused and f.column not in ids]
    if lines and others:
        lines.append(f"To use only the other columns, pass features={others}.")
    if refused and (first := columns[refused[0].column]).ndim == 1:
        commonest = Feature(refused[0].column, str(_as_text(first).value_counts().idxmax()))
        lines.append(
            f"`features` can also name single values of a text, such as {commonest.name!r}."
        )
    if refused:
        raise ValueError("\n".join(lines))
    if ids:
        source.warn("\n".join(lines))


def _fault(column: Array, found: list[str]) -> str | None:
    """Names, dates and remarks would make a column for nearly every row."""
    if column.ndim > 1:
        return "an array of text in each row"
    if len(found) <= _ALWAYS_ALLOWED:
        return None
    if all(_DATE.match(value) for value in found if value):
        return f"{len(found):,} different dates"
    if len(found) > min(_MOST_VALUES, len(column) / 2):
        kind = "values"
        if categories.have_a_unit(found):
            kind = "numbers with a unit (remove the unit to use them)"
        return f"{len(found):,} different {kind} in {len(column):,} rows"
    return None


def matrix(columns: Columns, features: list[Feature]) -> Array:
    """The features of all rows, as `float32`."""
    wanted: dict[str, list[str]] = {}
    for feature in features:
        if feature.value is not None:
            wanted.setdefault(feature.column, []).append(feature.value)
    one_hot = {name: _one_hot(name, columns[name], values) for name, values in wanted.items()}
    parts = [
        narrowed(columns[feature.column], np.float32, feature.column)
        if feature.value is None
        else one_hot[feature.column][feature.value]
        for feature in features
    ]
    if len(parts) == 1 and parts[0].ndim > 1:
        return parts[0]  # An image keeps its shape.
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1, dtype=np.float32)


def _one_hot(name: str, column: Array, wanted: list[str]) -> Columns:
    if column.ndim > 1:
        raise ValueError(f"`features` names a value of {name!r}, but each row of it is an array.")
    if column.dtype == object:
        text = _as_text(column)
        found = {value: np.asarray(text == value) for value in wanted}
    else:  # Of the values 1, 2 and 3+, a test file may have only those that are numbers.
        found = {value: column == pd.to_numeric(value, errors="coerce") for value in wanted}
    unlisted = column[~np.logical_or.reduce(list(found.values()))]
    # Naming only some of its values is the one way to use a text that has too many.
    are_present = column.dtype == object and all(rows.any() for rows in found.values())
    if len(unlisted) and not (are_present and _fault(column, _distinct(column))):
        source.warn(
            f"Column {name!r} has {naming.listed(map(naming.as_text, pd.unique(unlisted)), 5)} in "
            f"{count_of(len(unlisted), 'row')}, but `features` has no column for that. These rows "
            f"get 0 in every column of {name!r}."
        )
    return found
