"""A file's cells as text, in named columns, with the place of each row for messages."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fedlab.datasets import naming
from fedlab.datasets.columns import Array, Columns
from fedlab.datasets.reading import header, text
from fedlab.datasets.reading.options import Options
from fedlab.language import source
from fedlab.language.errors import count_of


@dataclasses.dataclass
class Table:
    """`rows` has each row's line, counted from 1, and `files` its position in `paths`.

    `leading` is the name and cells of the first column, which marks totals even if it is not read.
    """

    cells: Columns
    leading: tuple[str, Array]
    rows: Array
    files: Array
    paths: list[Path]
    separators: set[str]
    client_column: str | None

    def place(self, at: int, column: str) -> str:
        return f"{self.paths[self.files[at]]}, row {self.rows[at]}, column {column!r}"

    def skipping(self, at: int) -> str:
        return _skipping(self.paths[self.files[at]], self.rows[at], self.client_column)

    def only(self, kept: Array) -> "Table":
        cells = {name: values[kept] for name, values in self.cells.items()}
        leading = self.leading[0], self.leading[1][kept]
        return dataclasses.replace(
            self, cells=cells, leading=leading, rows=self.rows[kept], files=self.files[kept]
        )


def _skipping(path: Path, row: int, client_column: str | None) -> str:
    """The option that leaves a row out. A folder's files have no client column."""
    return f"skip_rows=[{row}]" if client_column else f"skip_rows={{{path.name!r}: [{row}]}}"


def read(path: Path, client_column: str | None, options: Options) -> Table:
    lines = io.StringIO(text.read(path, options.encoding).rstrip("\n"), newline="\n").readlines()
    if not any(map(str.strip, lines)):
        raise ValueError(f"{path} is empty.")
    declared = header.declared_separator(lines[0])
    skipped = options.skip_rows
    for row in [*(skipped.get(path.name, ()) if isinstance(skipped, Mapping) else skipped)]:
        if row <= len(lines):
            lines[row - 1] = "\n"
    for at in (0, -1):
        if re.fullmatch(r"```\w*\s*", lines[at]):  # Text pasted from Markdown.
            lines[at] = "\n"
    if declared:
        lines[0] = "\n"
    separator = options.separator or declared
    if client_column is None:
        start, separator = header.by_shape(lines, separator, options.names is not None, path)
    else:
        start, separator = header.by_client_column(lines, client_column, separator, path)
    records = _records(lines, start, separator, path, client_column)
    titles = header.trimmed(next(records)[1])
    names = _names(titles, client_column, options, f"{path}, row {start + 1}")
    grid, rows = _grid(records, titles, names, options, path, client_column)
    cells = _named(grid, names, client_column, options, f"{path}, row {start + 1}")
    files = np.zeros(len(rows), int)
    return Table(cells, (names[0], grid[:, 0]), rows, files, [path], {separator}, client_column)


def _records(
    lines: list[str], start: int, separator: str, path: Path, client_column: str | None
) -> Iterator[tuple[int, list[str]]]:
    """Each row that has anything in it, with the line on which it begins."""
    body = _without_space_after_quotes(lines[start:], separator)
    # Only a strict reader notices a quote that swallows the rows below it.
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    row = start + 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield row, cells
            row = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {row}: a quote is not closed where its cell ends, or a cell is too long "
            f'({error}). Write a quote inside a quoted cell as "", or pass '
            f"{_skipping(path, row, client_column)}."
        ) from None


def _without_space_after_quotes(lines: list[str], separator: str) -> list[str]:
    whole, mark = "".join(lines), re.escape(separator)
    if separator == " " or not re.search(rf'" +(?:{mark}|$)', whole, re.MULTILINE):
        return lines
    quoted_cell = rf'(?<![^{mark}\n]) *+("(?:[^"]++|"")*+") *'
    return io.StringIO(re.sub(quoted_cell, r"\1", whole), newline="\n").readlines()


def _names(titles: list[str], client_column: str | None, options: Options, place: str) -> list[str]:
    if options.names is not None:
        if len(options.names) != len(titles):
            raise ValueError(
                f"{place} has {count_of(len(titles), 'column')}, but names= has "
                f"{len(options.names)}."
            )
        return list(options.names)
    names = [" ".join(title.split()) for title in titles]
    if client_column is None:
        return names
    wanted = naming.key(client_column)
    if wanted not in map(naming.key, names) or names[0].startswith("# "):
        names[0] = names[0].lstrip("# ")  # NumPy writes its header as a comment.
    if client_column in names or not client_column.islower():
        return names
    # The file does not spell the one name that we know as the user does, so nor the others.
    return [name.lower().replace(" ", "_" if "_" in client_column else " ") for name in names]


def _grid(
    records: Iterator[tuple[int, list[str]]],
    titles: list[str],
    names: list[str],
    options: Options,
    path: Path,
    client_column: str | None,
) -> tuple[Array, Array]:
    width = len(names)
    flat: list[str] = []  # A million small lists would keep the garbage collector busy.
    rows = []
    for row, cells in records:
        if len(cells) > width:
            cells = cells[:width] + header.trimmed(cells[width:])
        if len(cells) < width and options.ragged == "pad":
            cells += [""] * (width - len(cells))
        if len(cells) != width and options.ragged != "drop":
            raise ValueError(
                f"{path}, row {row} has {count_of(len(cells), 'cell')}, and the header has "
                f"{width}: {_misfit(cells, names)} To leave it out, pass "
                f"{_skipping(path, row, client_column)}, or ragged='drop' for all such rows."
            )
        if len(cells) == width and cells != titles:  # Joining files repeats the header.
            flat += cells
            rows.append(row)
    grid = np.fromiter(map(str.strip, flat), object, len(flat))
    return grid.reshape(len(rows), width), np.array(rows, int)


def _misfit(cells: list[str], names: list[str]) -> str:
    if len(cells) < len(names):
        return f"it ends before column {names[len(cells)]!r}. ragged='pad' reads the rest as blank."
    return (
        f"{naming.listed(cells[len(names) :], 3)} comes after column {names[-1]!r}. A cell with "
        "the separator in it, such as a decimal comma, needs quotes."
    )


def _named(
    grid: Array, names: list[str], client_column: str | None, options: Options, place: str
) -> Columns:
    """The columns that are asked for, under the user's spelling where there is one."""
    asked = [*([client_column] if client_column else []), *(options.columns or ())]
    spelling = {naming.key(name): name for name in asked}
    positions: dict[str, int] = {}
    for at, name in enumerate(names):
        key = naming.key(name)
        if options.columns is not None and key not in spelling:
            continue
        if not name:
            _check_unnamed(grid[:, at], f"{place}: column {at + 1}")
        elif positions.setdefault(key, at) != at:
            raise ValueError(
                f"{place}: columns {positions[key] + 1} and {at + 1} are both named {name!r}. Give "
                "every column a name in names=[...], or pick others with columns=[...]."
            )
    if absent := [name for key, name in spelling.items() if key not in positions]:
        raise ValueError(f"{place} has no column {absent[0]!r}, only {naming.listed(names)}.")
    order = positions if options.columns is None else spelling
    return {spelling.get(key, names[positions[key]]): grid[:, positions[key]] for key in order}


def _check_unnamed(cells: Array, place: str) -> None:
    if not any(cells):
        return
    counting = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    if cells.tolist() not in counting:
        raise ValueError(
            f"{place} has values but no name. Give every column a name in names=[...], or pick "
            "the others with columns=[...]."
        )
    source.warn(f"{place} has no name and only numbers the rows, so it is left out.")


def joined(tables: list[Table]) -> Table:
    """The files of a folder as one, so that a column has the same type at every client."""
    first = tables[0]
    keyed = [{naming.key(name): cells for name, cells in table.cells.items()} for table in tables]
    for table, own in zip(tables, keyed, strict=True):
        if own.keys() != keyed[0].keys():
            raise ValueError(
                f"{table.paths[0]} has the columns {naming.listed(table.cells)}, but "
                f"{first.paths[0].name} has {naming.listed(first.cells)}. Pick those that all "
                "files have with columns=[...], or other files with pattern=."
            )
    return Table(
        {name: np.concatenate([own[naming.key(name)] for own in keyed]) for name in first.cells},
        (first.leading[0], np.concatenate([table.leading[1] for table in tables])),
        np.concatenate([table.rows for table in tables]),
        np.repeat(np.arange(len(tables)), [len(table.rows) for table in tables]),
        [table.paths[0] for table in tables],
        set().union(*(table.separators for table in tables)),
        None,
    )
