"""Client data from CSV files: one with a column for the client, or one for each client."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, naming
from fedlab.datasets.client_data import ClientData
from fedlab.datasets.columns import Array, rows_by_client
from fedlab.datasets.reading import table as tables
from fedlab.datasets.reading import text, values
from fedlab.datasets.reading.notices import Notices
from fedlab.datasets.reading.options import Keywords, Options
from fedlab.datasets.reading.table import Table
from fedlab.language import source
from fedlab.language.errors import name_clients, short_tracebacks

_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?(?:totals?|sum)(?: général| general)?:?|.+ total|"
    r"(?:average|mean|mittelwert|durchschnitt|moyenne|promedio):?|"
    r"(?:summe|gesamt(?:summe|ergebnis)?|totale|totaal|suma|summa|итого|合计|合計):?",
    re.IGNORECASE,
)
# A spreadsheet names a subtotal after its group.
_SUBTOTAL = re.compile(
    r"(?:(?:sub)?total|totale|totaal|somme|summe)(?: for| de| für)? (.+)|"
    r"(.+) (?:subtotal|sum|result|ergebnis|summe|totale|totaal|итог)",
    re.IGNORECASE,
)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")


@short_tracebacks()
def from_csv(
    path: str | os.PathLike[str], client_column: str, **options: Unpack[Keywords]
) -> ClientData:
    """Reads a CSV file, and makes a client for each value in one of its columns.

    It finds the separator, encoding, decimal mark and header by itself. If the file could be read
    in two ways, the error names the row, the column, and the option to pass.

    Args:
        path: The file.
        client_column: The column that says which client a row belongs to.
        **options: Any of these.

            - `missing`: What to do with a blank number. `"drop"` leaves its row out, `"median"`
              fills it from the client's own rows, and a number fills it with that number. A dict
              gives one of these for each column. By default, a blank number is an error.
            - `na_values`: More words or numbers that mean a blank, as in `["unknown", -999]`.
            - `columns`: The columns to read.
            - `names`: New names for all columns, in order.
            - `has_header`: `False` if the first row is data, or `True` if it is the header.
            - `dtypes`: `str` or a type of number for some columns, as in `{"zip": str}`.
            - `separator`, `decimal`, `encoding`: As in `";"`, `","` and `"shift-jis"`.
            - `skip_rows`: The rows to leave out, counted from 1 as in a text editor.
            - `ragged`: `"drop"` rows with too few or too many cells, or `"pad"` the short ones.
            - `totals`: `"drop"` or `"keep"` rows that are named like a total.

    Returns:
        The clients. An element is a dict of the other columns.

    Example:
        >>> import fedlab as fl, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "patients.csv")
        ...     _ = path.write_text("site,age\\nnorth,61\\nnorth,\\nsouth,35\\n")
        ...     data = fl.datasets.from_csv(path, "site", missing="median")
        >>> data.sizes
        {'north': 2, 'south': 1}
    """
    if not isinstance(client_column, str) or not client_column.strip():
        raise TypeError(f"`client_column` must be the name of a column, got {client_column!r}.")
    if isinstance(path, pd.DataFrame):
        raise TypeError("`path` must be the path of a file. For a DataFrame, use from_dataframe.")
    settled, file = Options.of(options), Path(path).expanduser()
    _check_named_files(settled, [file])
    with Notices() as notices:
        table = tables.read(file, client_column, settled, notices)
    table, settled = _without_totals(table, settled), _with_exact_names(settled, table)
    owners = _owners(table, client_column, settled)
    labels = [label for label in pd.unique(owners) if label]
    dtype = values.by_column(settled.dtypes, table, "dtypes").get(client_column)
    if dtype is None:
        _notice_odd_labels(table, client_column, labels, settled)
    elif dtype.kind != "O":
        raise ValueError(
            f"A client's label is text, so {client_column!r} cannot be {dtype}. Remove it "
            "from `dtypes`."
        )
    return _client_data(table, owners, labels, settled, file)


@short_tracebacks()
def from_folder(
    path: str | os.PathLike[str], pattern: str = "*.csv", **options: Unpack[Keywords]
) -> ClientData:
    """Reads a folder of CSV files, and makes a client for each file.

    Args:
        path: The folder.
        pattern: Which names of files to read.
        **options: Those of `from_csv`. `skip_rows` and `decimal` may also be dicts with an entry
            for each file, as in `skip_rows={"north.csv": [12]}`.

    Returns:
        The clients. A client's id is the name of its file, without the suffix.

    Example:
        >>> import fedlab as fl, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "north.csv").write_text("age,ill\\n61,1\\n48,0\\n")
        ...     _ = pathlib.Path(folder, "south.csv").write_text("age,ill\\n35,0\\n")
        ...     data = fl.datasets.from_folder(folder)
        >>> data.sizes
        {'north': 2, 'south': 1}
    """
    settled, folder = Options.of(options), Path(path).expanduser()
    files = _files_by_label(folder, pattern)
    text.check_size(sum(file.stat().st_size for file in files.values()), folder)
    _check_named_files(settled, list(files.values()))
    with Notices() as notices:
        table = tables.joined([tables.read(f, None, settled, notices) for f in files.values()])
    table, settled = _without_totals(table, settled), _with_exact_names(settled, table)
    if pairs := naming.look_alikes(files):
        source.warn(f"{folder}: {naming.describe_look_alikes(pairs)} If they are one, join them.")
    owners = np.array(list(files), object)[table.files]
    return _client_data(table, owners, list(files), settled, folder)


def _files_by_label(folder: Path, pattern: str) -> dict[str, Path]:
    if folder.is_file():
        raise NotADirectoryError(
            f"{folder} is a file, not a folder. To read one file that has all clients, use "
            "from_csv."
        )
    if "/" in pattern:
        raise ValueError(
            f"`pattern` must match names of files, not paths; got {pattern!r}. Put the "
            "folder in `path`."
        )
    files: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        is_hidden = file.name.startswith((".", "~$"))  # What macOS and Excel leave behind.
        if is_hidden or not file.is_file() or not Path(file.name.lower()).match(pattern.lower()):
            continue
        if files.setdefault(file.stem, file) != file:
            raise ValueError(
                f"{files[file.stem]} and {file.name} would both be client {file.stem!r}. Rename "
                "one, or pass a `pattern` that matches only one."
            )
    if not files:
        raise FileNotFoundError(f"No file in {folder} matches pattern={pattern!r}.")
    return files


def _check_named_files(options: Options, files: list[Path]) -> None:
    for option, given in {"skip_rows": options.skip_rows, "decimal": options.decimal}.items():
        named = given if isinstance(given, Mapping) else {}
        if unknown := named.keys() - {file.name for file in files}:
            raise ValueError(
                f"`{option}` names {naming.listed(unknown)}, but that file is not among those "
                "that are read."
            )


def _without_totals(table: Table, options: Options) -> Table:
    if options.totals == "keep" or not len(table.rows):
        return table
    found: dict[int, tuple[str, str]] = {}
    if table.client_column:
        owners = table.cells[table.client_column]
        labels = set(owners)
        if named := [label for label in labels if _is_total(label, labels)]:
            rows = np.flatnonzero(pd.Index(owners).isin(named))
            found = {at: (table.client_column, owners[at]) for at in rows.tolist()}
    # Elsewhere such a word may be data, so it counts only if it begins a file's last row alone.
    first, cells = table.leading
    last_rows = np.flatnonzero(np.diff(table.files, append=-1)).tolist()
    if ends := [at for at in last_rows if _TOTAL.fullmatch(cells[at])]:
        above = set(np.delete(cells, last_rows))
        found |= {at: (first, cells[at]) for at in ends if cells[at] not in above}
    if found and options.totals == "error":
        at, (column, cell) = min(found.items())
        raise ValueError(
            f"{table.place(at, column)}: {naming.quoted(cell)} looks like a row "
            "of totals. Pass totals='drop' to leave such rows out, or totals='keep' if it is data."
        )
    return table.only(np.delete(np.arange(len(table.rows)), list(found))) if found else table


def _is_total(label: str, labels: set[str]) -> bool:
    group = _SUBTOTAL.fullmatch(label)
    return bool(_TOTAL.fullmatch(label) or (group and (group[1] or group[2]) in labels))


def _with_exact_names(options: Options, table: Table) -> Options:
    if not isinstance(options.missing, Mapping):
        return options
    return dataclasses.replace(options, missing=values.by_column(options.missing, table, "missing"))


def _owners(table: Table, column: str, options: Options) -> Array:
    """Each row's client, or `""`. A word for a blank number may be a client, so it is opt-in."""
    missing, cells = options.missing, table.cells[column]
    is_asked = (
        missing.get(column) == "drop" if isinstance(missing, Mapping) else missing == "median"
    )
    return np.where(pd.Index(cells).isin(options.na_values), "", cells) if is_asked else cells


def _notice_odd_labels(table: Table, column: str, labels: list[str], options: Options) -> None:
    """Tells of the first label of each kind that may join two clients, split one, or be none."""
    found: dict[str, tuple[str, str]] = {}
    if pairs := naming.look_alikes(labels):
        found["alike"] = pairs[0][0], naming.describe_look_alikes(pairs)
    are_all_marked = all(label.startswith("#") for label in labels)
    for label in labels:
        if label in naming.NO_VALUE:
            given = options.missing if isinstance(options.missing, Mapping) else {}
            missing = "median" if options.missing == "median" else {**given, column: "drop"}
            choice = f"na_values={[*options.na_values, label]}, missing={missing!r}"
            kind, problem = (
                "blank",
                f"is read as a client. If it stands for a blank, pass {choice}.",
            )
        elif _ROUNDED.fullmatch(label):
            kind = "rounded"
            problem = "looks like a long id that a spreadsheet rounded, which can join two clients."
        elif label.startswith("#") and not are_all_marked:
            kind = "comment"
            problem = "is read as a client. If its row is commented out, add it to `skip_rows`."
        else:
            continue
        found.setdefault(kind, (label, f"{naming.quoted(label)} {problem}"))
    for label, problem in found.values():
        place = table.place(int(np.argmax(table.cells[column] == label)), column)
        source.warn(f"{place}: {problem} If the ids are right, pass dtypes={{{column!r}: str}}.")


def _client_data(
    table: Table, owners: Array, labels: list[str], options: Options, path: Path
) -> ClientData:
    if not len(owners):
        raise ValueError(f"{path} has no rows of data below the header.")

    def describe(at: int, name: str) -> str:
        place, cell = table.place(at, name), table.cells[name][at]
        if name == table.client_column:
            return (
                f"{place}: the client is blank. To leave out this row, pass {table.skipping(at)}."
            )
        return f"{place}: the value is missing{f' ({naming.quoted(cell)})' if cell else ''}."

    owned = owners != ""
    gapped = {}
    if owned.all():
        gapped = values.convert(table, options)
    elif owned.any():
        gapped = {
            name: values.with_unowned_rows(column, table.cells[name], owned)
            for name, column in values.convert(table.only(owned), options).items()
        }
    columns, owners, changes = blanks.resolve(
        gapped, owners, table.client_column, options.missing, describe, str(path)
    )
    changes.declared = set(values.by_column(options.dtypes, table, "dtypes"))
    rows = rows_by_client(owners)
    if emptied := [label for label in labels if label not in rows]:
        source.warn(
            f"{path}: there are no rows for {name_clients(emptied)}. A client with no rows "
            "is left out."
        )
    return ClientData(columns, rows, changes=changes)
