"""Client data from what is already in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fedlab.datasets import blanks, naming, partitions
from fedlab.datasets.client_data import ClientData
from fedlab.datasets.columns import Array, Columns, Rows, one_per_row, rows_by_client
from fedlab.language import source
from fedlab.language.errors import short_tracebacks


@short_tracebacks()
def from_dataframe(
    frame: pd.DataFrame, client_column: str, *, missing: blanks.Missing = "error"
) -> ClientData:
    """Makes a client for each value in one column of a pandas DataFrame.

    Args:
        frame: The rows of all clients. They are copied.
        client_column: The column, or index, that says which client a row belongs to.
        missing: What to do with missing values. `"error"` refuses them, `"drop"` leaves their
            rows out, `"median"` fills numbers from the client's own rows, and a number fills them
            with that number. A dict gives one of these for each column.

    Returns:
        The clients. An element is a dict of the other columns.

    Example:
        >>> import fedlab as fl, pandas as pd
        >>> frame = pd.DataFrame({"site": ["a", "a", "b"], "age": [61, None, 35]})
        >>> fl.datasets.from_dataframe(frame, "site", missing="median").sizes
        {'a': 2, 'b': 1}
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"`frame` must be a pandas DataFrame, got {type(frame).__name__}.")
    if client_column in frame.index.names and client_column not in frame.columns:
        frame = frame.reset_index(client_column)
    names = _distinct_names(frame)
    client = naming.find_column(str(client_column), names, "client_column")
    blanks.check(missing)
    if isinstance(missing, Mapping):
        missing = {naming.find_column(str(n), names, "missing"): c for n, c in missing.items()}
    series = {name: frame.iloc[:, at] for at, name in enumerate(names)}
    owners = _labels(series.pop(client), len(frame))
    _check_not_empty(len(frame) if series else 0)

    def describe(at: int, name: str) -> str:
        if name == client:
            return f"The row at position {at} has no client in column {name!r}."
        return f"The row with index {frame.index[at]} has no value in column {name!r}."

    gapped = {name: _with_blanks(name, values) for name, values in series.items()}
    columns, owners, changes = blanks.resolve(
        gapped, owners, client, missing, describe, "DataFrame"
    )
    return ClientData(columns, _rows_of_named_clients(owners), changes=changes)


def _with_blanks(name: str, series: "pd.Series[Any]") -> blanks.Column:
    blank = series.isna().to_numpy()
    known = _column(name, series[~blank]) if not blank.all() else np.zeros(0)
    values = np.full(
        (len(blank), *known.shape[1:]), "" if known.dtype == object else 0, known.dtype
    )
    values[~blank] = known
    return blanks.Column(values, blank)


def _rows_of_named_clients(owners: Array) -> Rows:
    rows = rows_by_client(owners)
    if pairs := naming.look_alikes(rows):
        source.warn(f"{naming.describe_look_alikes(pairs)} If they are one, spell them the same.")
    return rows


@short_tracebacks()
def from_arrays(
    arrays: Mapping[str, ArrayLike] | pd.DataFrame,
    *,
    client_ids: ArrayLike | None = None,
    num_clients: int | None = None,
    partition: partitions.Partition | None = None,
    label: str | None = None,
    seed: int = 0,
) -> ClientData:
    """Makes clients from arrays that have one entry for each row.

    Pass either `client_ids` or `num_clients`.

    Args:
        arrays: The columns by name, such as `{"x": images, "y": labels}`. They are copied, and
            keep their dtypes and any NaN.
        client_ids: The client of each row.
        num_clients: How many clients to divide the rows among.
        partition: How to divide them: `iid()` (the default), `dirichlet(alpha)` or `shards(n)`.
        label: The column of labels, for `partition` and `batches`. The default is `y`.
        seed: The same seed gives the same partition.

    Returns:
        The clients. An element is a dict with the keys of `arrays`.

    Example:
        >>> import fedlab as fl
        >>> arrays = {"x": [0.5, 1.5, 2.5, 3.5], "y": [0, 1, 0, 1]}
        >>> fl.datasets.from_arrays(arrays, client_ids=["ann", "bo", "bo", "bo"]).sizes
        {'ann': 1, 'bo': 3}
        >>> fl.datasets.from_arrays(arrays, num_clients=2).sizes
        {'client_0': 2, 'client_1': 2}
    """
    columns = _columns(arrays)
    size = len(next(iter(columns.values())))
    if label is not None:
        label = naming.find_column(label, list(columns), "label")
    if client_ids is not None and num_clients is None and partition is None:
        owners = _labels(client_ids, size)
        if (unowned := np.flatnonzero(owners == "")).size:
            raise ValueError(
                f"The row at position {unowned[0]} has no client. Name one, or remove the row."
            )
        rows = _rows_of_named_clients(owners)
    elif client_ids is None and num_clients is not None:
        partition = partition or partitions.iid()
        by = np.zeros(size) if partition is partitions.at_random else _classes(columns, label)
        rows = rows_by_client(partitions.owners_of(by, num_clients, partition, seed))
    else:
        raise TypeError(
            "Pass either client_ids=[...], with the client of each row, or `num_clients` "
            "(and, if you like, `partition`) to divide the rows among clients."
        )
    return ClientData(columns, rows, label)


def _distinct_names(arrays: Any) -> list[str]:
    names = pd.Index([str(name) for name in arrays])
    if names.has_duplicates:
        raise ValueError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return list(names)


def _columns(arrays: Any) -> Columns:
    if not isinstance(arrays, Mapping | pd.DataFrame):
        raise TypeError(
            "`arrays` must be a dict such as {'x': x, 'y': y}, or a DataFrame; got "
            f"{type(arrays).__name__}."
        )
    named = zip(_distinct_names(arrays), arrays.items(), strict=True)
    columns = {name: _column(name, values) for name, (_, values) in named}
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {len(values):,}" for name, values in columns.items())
        raise ValueError(f"All arrays must have the same number of rows, but {found}.")
    _check_not_empty(max(lengths, default=0))
    return columns


def _check_not_empty(size: int) -> None:
    if not size:
        raise ValueError(
            "There is no data. The table needs at least one row, and a column besides the client's."
        )


def _column(name: str, given: Any) -> Array:
    if np.ma.is_masked(given):
        raise ValueError(
            f"The column {name!r} has masked values. Fill them first, as in array.filled(0)."
        )
    try:
        values = np.array(given)
        if values.dtype.kind in "OUST":
            # NumPy would turn the numbers in a list with any text into text.
            values = np.array(given, object)
            if all(isinstance(item, str | bytes) for item in values.flat) and values.ndim:
                return values
            values = np.array(values.tolist())
    except ValueError:
        raise ValueError(
            f"The rows of column {name!r} differ in shape. Pad them to the same shape."
        ) from None
    if not values.ndim:
        raise TypeError(f"The column {name!r} must be an array with an entry for each row.")
    if values.dtype.kind not in "biufc":
        kinds = sorted({type(item).__name__ for item in np.array(given, object).flat})
        found = values.dtype if values.dtype.kind in "mM" else " and ".join(kinds)
        raise TypeError(
            f"The column {name!r} holds {found}. A column must be all numbers (of up to 64 "
            "bits) or all text. Convert it, for example with astype(str), or leave it out."
        )
    return values


def _labels(client_ids: Any, size: int) -> Array:
    """Each row's client as text, or `""` if it has none."""
    given = np.array(client_ids, object)
    if given.shape != (size,):
        raise ValueError(
            f"`client_ids` must have one id for each of the {size:,} rows, got the shape "
            f"{given.shape}."
        )
    codes, distinct = pd.factorize(given)
    labels = [text if text.strip() else "" for text in map(naming.as_text, distinct)]
    if (index := pd.Index([label for label in labels if label])).has_duplicates:
        raise ValueError(
            f"Two different values both give the label {index[index.duplicated()][0]!r} "
            "when they are written as text. If they are one client, convert the ids with "
            "astype(str)."
        )
    return np.array([*labels, ""], object)[codes]  # pandas gives a missing value the code -1.


def _classes(columns: Columns, label: str | None) -> Array:
    name = naming.find_label(label, list(columns))
    values = one_per_row(columns[name])
    if values.ndim > 1:
        raise ValueError(
            f"A partition needs one label for each row, but {name!r} has an array in each "
            "row. If it is one-hot, add a column with its argmax, and pass that column's "
            "name as `label`."
        )
    return values
