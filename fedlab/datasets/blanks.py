"""What `missing=` does with blank cells: refuses them, leaves their rows out, or fills them."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from fedlab.datasets import naming
from fedlab.datasets.columns import Array, Columns, cast
from fedlab.language import source
from fedlab.language.errors import count_of, name_clients

Choice = Literal["error", "drop", "median"] | float
Missing = Choice | Mapping[str, Choice]


@dataclasses.dataclass(frozen=True)
class Column:
    """A column before `missing=` is applied. Where it is `blank`, `values` means nothing."""

    values: Array
    blank: Array
    is_optional: bool = False  # A blank remark in a file is no reason to refuse or drop its row.
    keeps_dtype: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype != object and self.values.ndim == 1

    def only(self, rows: Array) -> "Column":
        return dataclasses.replace(self, values=self.values[rows], blank=self.blank[rows])


@dataclasses.dataclass
class Changes:
    """What `missing=` did. `batches` needs it, because only then is the label known."""

    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)
    num_dropped: int = 0
    kept: Array | None = None  # If rows were dropped, the places that the others had.
    dropped: Columns = dataclasses.field(default_factory=dict)  # The values in the dropped rows.
    before_median: dict[str, Column] = dataclasses.field(default_factory=dict)
    # Where a number that was given for all columns at once went.
    filled_unnamed: dict[str, Array] = dataclasses.field(default_factory=dict)
    # The blanks of the text columns that a "drop" for all columns at once does not apply to.
    not_dropped: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    declared: set[str] = dataclasses.field(default_factory=set)  # The columns in `dtypes`.

    def dropping(self, *names: str) -> str:
        """Advice that also drops the blanks of these columns. A dict allows no median of text."""
        choices = dict(self.choices)
        for name, column in self.before_median.items():
            if column.is_optional:
                del choices[name]
            elif not column.is_numeric:
                choices[name] = "drop"
        return f"read the table with missing={choices | dict.fromkeys(names, 'drop')}"


def check(missing: Missing) -> None:
    for choice in missing.values() if isinstance(missing, Mapping) else [missing]:
        if not isinstance(choice, numbers.Real) and choice not in ("error", "drop", "median"):
            raise ValueError(
                f"`missing` must be 'error', 'drop', 'median' or a number, got {choice!r}."
            )


def resolve(
    columns: dict[str, Column],
    owners: Array,
    client_column: str | None,
    missing: Missing,
    describe: Callable[[int, str], str],
    origin: str,
) -> tuple[Columns, Array, Changes]:
    """The columns and each row's client, with no blanks left, and what was changed.

    A row with no client has `""` in `owners`. The keys of `missing` are exact names. For messages,
    `describe` gives a sentence about a blank's row and column, and `origin` names the table.
    """
    unowned = owners == ""
    if unowned.all():
        raise ValueError(f"{origin}: no row has a client in column {client_column!r}.")
    choices = {name: _choice(name, column, missing) for name, column in columns.items()}
    blanks = {name: columns[name].blank & ~unowned for name in columns if choices[name] is not None}
    if client_column is not None:
        own = missing.get(client_column) if isinstance(missing, Mapping) else missing
        choices[client_column] = "drop" if own in ("drop", "median") else "error"
        blanks = {client_column: unowned, **blanks}
    blanks = {name: rows for name, rows in blanks.items() if rows.any()}
    chosen = {name: choice for name in blanks if (choice := choices[name]) is not None}
    if "error" in chosen.values():
        raise ValueError(_refusal(columns, blanks, chosen, describe))

    changes = Changes(chosen)
    if causes := {name: rows for name, rows in blanks.items() if chosen[name] == "drop"}:
        dropped = np.logical_or.reduce(list(causes.values()))
        _report_drops(owners, dropped, causes, origin)
        changes.num_dropped, changes.kept = int(dropped.sum()), np.flatnonzero(~dropped)
        changes.dropped = {name: c.values[dropped & ~c.blank] for name, c in columns.items()}
        columns = {name: column.only(~dropped) for name, column in columns.items()}
        owners = owners[~dropped]

    filled = {name: column.values for name, column in columns.items()}
    borrowers = {}
    for name, column in columns.items():
        choice = chosen.get(name, "drop")
        if missing == "drop" and column.is_optional:
            changes.not_dropped[name] = set(column.values[column.blank])
        if choice == "median":
            changes.before_median[name] = column
            if column.is_numeric:
                medians, borrowers[name] = _medians(name, column, owners, origin)
                filled[name] = _filled(name, column, medians)
        elif choice != "drop":
            filled[name] = _filled(name, column, np.array([choice]))
            if not isinstance(missing, Mapping):
                changes.filled_unnamed[name] = column.blank
    if borrowed := [f"{name!r} at {name_clients(own)}" for name, own in borrowers.items() if own]:
        source.warn(
            f"{origin}: some clients have no value at all in a column, so the median of all rows "
            f"fills their blanks: {'; '.join(borrowed)}."
        )
    return filled, owners, changes


def _choice(name: str, column: Column, missing: Missing) -> Choice | None:
    """None if its blanks stay as they are."""
    choice = missing.get(name, "error") if isinstance(missing, Mapping) else missing
    if column.is_numeric:
        return choice
    if isinstance(missing, Mapping):
        if choice not in ("error", "drop"):
            kind = "is text" if column.values.ndim == 1 else "holds arrays"
            raise ValueError(
                f"`missing` can fill only numbers, but column {name!r} {kind}. Use 'drop' for it."
            )
        return None if column.is_optional and choice == "error" else choice
    if choice == "median" and column.values.ndim == 1:
        return choice  # Text stays blank, and `batches` will not take that for a label.
    if column.is_optional:
        return None
    return "drop" if choice == "drop" else "error"


def _counts(blanks: dict[str, Array]) -> str:
    return ", ".join(f"{name!r} ({count_of(rows.sum(), 'row')})" for name, rows in blanks.items())


def _refusal(
    columns: dict[str, Column],
    blanks: dict[str, Array],
    choices: dict[str, Choice],
    describe: Callable[[int, str], str],
) -> str:
    """Names every column that still needs a choice, and offers only what would work."""
    refused = {name: rows for name, rows in blanks.items() if choices[name] == "error"}
    first = min(refused, key=lambda name: int(np.argmax(refused[name])))
    lines = [
        describe(int(np.argmax(refused[first])), first),
        f"Columns with blanks: {_counts(refused)}.",
    ]
    gapped = {name: columns[name] for name in blanks if name in columns}
    if empty := [name for name, column in gapped.items() if column.blank.all()]:
        lines.append(f"There is no value at all in {naming.listed(empty)}: leave that out.")
    elif gapped and all(column.values.ndim == 1 for column in gapped.values()):
        lines.append("Pass missing='median' to fill blank numbers from each client's own rows.")
    needed = [rows for name, rows in blanks.items() if name not in gapped]
    needed += [blanks[name] for name, column in gapped.items() if not column.is_optional]
    lost, total = int(np.logical_or.reduce(needed).sum()), len(refused[first])
    if lost < total:
        lines.append(f"Pass missing='drop' to leave out these {lost:,} of {total:,} rows.")
    else:
        lines.append("Every row has a blank, so dropping those rows would leave nothing.")
    fills = {name: 0 if name in gapped and gapped[name].is_numeric else "drop" for name in refused}
    example = f", as in missing={choices | fills}" if len(choices) <= 6 else ""
    lines.append(f"A dict chooses 'median', 'drop' or a number for each column{example}.")
    return "\n".join(lines)


def _report_drops(owners: Array, dropped: Array, causes: dict[str, Array], origin: str) -> None:
    if dropped.all():
        raise ValueError(
            f"{origin}: every row has a blank, so none is left. Columns with blanks: "
            f"{_counts(causes)}. Leave out some columns, or pass missing='median'."
        )
    source.warn(
        f"{origin}: left out {dropped.sum():,} of {len(owners):,} rows, which have blanks.\n"
        f"Rows lost: {losses(owners, dropped)}.\nColumns with blanks: {_counts(causes)}."
    )


def losses(owners: Array, lost: Array, most: int = 30) -> str:
    """How many rows each client lost, with the largest shares first."""
    counts = pd.Series(lost).groupby(owners).agg(["sum", "size"]).query("sum > 0")
    counts = counts.iloc[np.argsort(-counts["sum"] / counts["size"], kind="stable")]
    shown = [
        f"{gone:,} of {size:,} at {naming.quoted(client)}" if client else f"{gone:,} with no client"
        for client, gone, size in counts.head(most).itertuples()
    ]
    rest = counts["sum"].iloc[most:]
    if len(rest):
        shown.append(f"and {rest.sum():,} at {count_of(len(rest), 'more client')}")
    return ", ".join(shown)


def _medians(name: str, column: Column, owners: Array, origin: str) -> tuple[Array, list[str]]:
    """A value for each blank, and the clients that have no value of their own."""
    if column.blank.all():
        raise ValueError(
            f"{origin}: column {name!r} has no values, so it has no median. Leave it out, or fill "
            "it with a number."
        )
    known = pd.Series(column.values, dtype=float).mask(column.blank)
    own = known.groupby(owners, sort=False).transform("median")
    borrowers = naming.in_natural_order(set(owners[own.isna()]))
    return own.fillna(known.median()).to_numpy()[column.blank], borrowers


def _filled(name: str, column: Column, fill: Array) -> Array:
    narrow, lost = cast(fill, column.values.dtype)
    if not lost.any():
        values, fill = column.values.copy(), narrow
    elif not column.keeps_dtype and np.abs(column.values.astype(float)).max() < 2**53:
        values = column.values.astype(float)
    else:
        raise ValueError(
            f"Cannot fill column {name!r} with {fill[lost][0]}, because it is "
            f"{column.values.dtype}. Fill it with a whole number, or make it a column of floats: "
            f"for a file, pass dtypes={{{name!r}: float}}."
        )
    values[column.blank] = fill
    return values
