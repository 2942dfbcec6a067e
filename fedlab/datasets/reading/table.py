"""A file's cells as text, in named columns, with the place of each row for messages."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fedlab.datasets import naming
from fedlab.datasets.columns import Array, Columns
from fedlab.datasets.reading import header, text
from fedlab.datasets.reading.notices import Notices
from fedlab.datasets.reading.options import Options
from fedlab.language.errors import count_of
from fedlab.views import words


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
    separators: list[str]
    client_column: str | None

    def place(self, at: int, column: str) -> str:
        return f"{self.paths[self.files[at]]}, row {self.rows[at]}, column {column!r}"

    def skipping(self, at: int) -> str:
        return _skipping(self.paths[self.files[at]], [self.rows[at]], self.client_column)

    def skipping_above(self, at: int) -> str:
        return _skipping(self.paths[self.files[at]], range(1, self.rows[at]), self.client_column)

    def only(self, kept: Array) -> "Table":
        cells = {name: values[kept] for name, values in self.cells.items()}
        leading = self.leading[0], self.leading[1][kept]
        return dataclasses.replace(
            self, cells=cells, leading=leading, rows=self.rows[kept], files=self.files[kept]
        )


def _skipping(path: Path, rows: Sequence[int], client_column: str | None) -> str:
    """The option that leaves rows out. A folder's files have no client column."""
    listed = str([int(row) for row in rows]) if len(rows) < 6 else str(rows)
    return f"skip_rows={listed}" if client_column else f"skip_rows={{{path.name!r}: {listed}}}"


def read(path: Path, client_column: str | None, options: Options, notices: Notices) -> Table:
    lines, declared = _lines(path, options, notices)
    options = dataclasses.replace(options, separator=options.separator or declared)
    start, separator = header.find(lines, client_column, options, path)
    records = _records(lines, start, separator, path, client_column)
    place = f"{path}, row {start + 1}"
    if options.has_header is False:
        names = list(options.names or ())
    else:
        titles = header.trimmed(next(records)[1])
        if header.omits_row_numbers(lines, start, separator):
            titles.insert(0, "")
        names = _names(titles, client_column, options, place)
        records = _without_headers(records, titles, options, path, client_column)
    grid, rows = _grid(records, names, options, path, client_column, notices)
    _notice_swallowed_rows(lines, rows, len(names), separator, path, notices)
    cells = _named(grid, names, client_column, options, place, notices)
    files = np.zeros(len(rows), int)
    return Table(cells, (names[0], grid[:, 0]), rows, files, [path], [separator], client_column)


def _lines(path: Path, options: Options, notices: Notices) -> tuple[list[str], str | None]:
    """The lines, with those that are left out made blank, and the separator that they declare."""
    whole = text.read(path, options.encoding, notices).rstrip("\n")
    lines = io.StringIO(whole, newline="\n").readlines() or ["\n"]
    declared = header.declared_separator(lines[0])
    skipped = options.skip_rows
    for row in skipped.get(path.name, ()) if isinstance(skipped, Mapping) else skipped:
        if row <= len(lines):
            lines[row - 1] = "\n"
    for at in (0, -1):
        if re.fullmatch(r"```\w*\s*", lines[at]):  # Text pasted from Markdown.
            lines[at] = "\n"
    if declared:
        lines[0] = "\n"
    return lines, declared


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
            f"{_skipping(path, [row], client_column)}."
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
                f"{place} has {count_of(len(titles), 'column')}, but `names` has "
                f"{len(options.names)}."
            )
        return list(options.names)
    names = [" ".join(title.split()) for title in titles]
    names[0] = names[0].removeprefix("# ")  # NumPy writes its header as a comment.
    if client_column is None:
        return names
    if naming.key(client_column) not in map(naming.key, names):
        names[0] = names[0].lstrip("# ")
    if client_column in names or not client_column.islower():
        return names
    # The user spells this name in lower case, so the others are changed too.
    return [name.lower().replace(" ", "_" if "_" in client_column else " ") for name in names]


def _without_headers(
    records: Iterator[tuple[int, list[str]]],
    titles: list[str],
    options: Options,
    path: Path,
    client_column: str | None,
) -> Iterator[tuple[int, list[str]]]:
    """Joining files repeats the header. Another header may be the real one, below a title."""
    keys = [naming.key(title) for title in titles]
    wanted = naming.key(client_column or "")
    at = keys.index(wanted) if wanted and wanted in keys else keys.index(max(keys, key=bool))
    name = titles[at].strip()
    spellings = {titles[at], name, name.lower(), name.upper(), name.title(), client_column}
    for row, cells in records:
        if not spellings.isdisjoint(cells):
            own = [naming.key(cell) for cell in header.trimmed(cells)]
            if own == keys:
                continue
            in_place = client_column and (len(own) > len(keys) or own[at : at + 1] == [wanted])
            rival = sorted(own) == sorted(keys) or (in_place and not header.has_number(cells))
            if rival and len(own) > 1 and not options.has_header:
                raise ValueError(
                    f"{path}, row {row} looks like a second header: {naming.listed(cells)}. If the "
                    "rows above it are titles, pass "
                    f"{_skipping(path, range(1, row), client_column)}. If it is data, pass "
                    "has_header=True. If the file has two tables, save each in its own file."
                )
        yield row, cells


def _grid(
    records: Iterator[tuple[int, list[str]]],
    names: list[str],
    options: Options,
    path: Path,
    client_column: str | None,
    notices: Notices,
) -> tuple[Array, Array]:
    width = len(names)
    flat: list[str] = []  # A million small lists would keep the garbage collector busy.
    rows, dropped = [], []
    for row, cells in records:
        if len(cells) > width:
            cells = cells[:width] + header.trimmed(cells[width:])
        if len(cells) < width and options.ragged == "pad":
            cells += [""] * (width - len(cells))
        if len(cells) != width and options.ragged != "drop":
            raise ValueError(
                f"{path}, row {row} has {count_of(len(cells), 'cell')}, and the header has "
                f"{width}: {_misfit(cells, names)} To leave it out, pass "
                f"{_skipping(path, [row], client_column)}, or ragged='drop' for all such rows."
            )
        if len(cells) == width:
            flat += cells
            rows.append(row)
        else:
            dropped.append(str(row))
    if dropped:
        notices.add(
            "ragged",
            f"{path}: left out {len(dropped):,} of {len(dropped) + len(rows):,} rows, which have "
            f"too few or too many cells: row {words.some(dropped, 12)}.",
        )
    grid = np.fromiter(map(str.strip, flat), object, len(flat))
    return grid.reshape(len(rows), width), np.array(rows, int)


def _notice_swallowed_rows(
    lines: list[str], rows: Array, width: int, separator: str, path: Path, notices: Notices
) -> None:
    """Two stray quotes, such as ditto marks, make one valid cell of all that is between them."""
    ends = np.append(rows[1:], len(lines) + 1)
    for row in rows[ends - rows > 1].tolist():
        pair = lines[row - 1 : row + 1]
        are_whole = width > 1 and all(line.count(separator) == width - 1 for line in pair)
        if are_whole and pair[0].count('"') == 1 and f'{separator}"' in separator + pair[0]:
            notices.add(
                "quote",
                f"{path}, row {row}: a quote opens a cell that includes row {row + 1}, which looks "
                "like a row of its own. If it is one, remove the quotes.",
            )
            return


def _misfit(cells: list[str], names: list[str]) -> str:
    if len(cells) < len(names):
        return (
            f"it ends before column {names[len(cells)]!r}. To read the rest as blank, pass "
            "ragged='pad'."
        )
    return (
        f"{naming.listed(cells[len(names) :], 3)} comes after column {names[-1]!r}. A cell with "
        "the separator in it, such as a decimal comma, needs quotes."
    )


def _named(
    grid: Array,
    names: list[str],
    client_column: str | None,
    options: Options,
    place: str,
    notices: Notices,
) -> Columns:
    """The columns that are asked for, under the user's spelling where there is one."""
    asked = [*([client_column] if client_column else []), *(options.columns or ())]
    spelling = {naming.key(name): name for name in asked}
    positions: dict[str, int] = {}
    for at, name in enumerate(names):
        key = naming.key(name)
        if options.columns is not None and key not in spelling:
            continue
        # pandas writes "Unnamed: 0" when it saves a file that it has read with its index.
        if key in ("", "unnamed: 0") and key not in spelling and _numbers_rows(grid[:, at], at):
            problem = "has no name and only numbers the rows, so it is left out."
            notices.add(f"column {at}", f"{place}: column {at + 1} {problem}")
        elif not name:
            if any(grid[:, at]):
                raise ValueError(
                    f"{place}: column {at + 1} has values but no name. Give every column a name "
                    "in names=[...], or pick the others with columns=[...]."
                )
        elif positions.setdefault(key, at) != at:
            raise ValueError(
                f"{place}: columns {positions[key] + 1} and {at + 1} are both named {name!r}. Give "
                "every column a name in names=[...], or pick others with columns=[...]."
            )
    if absent := [name for key, name in spelling.items() if key not in positions]:
        raise ValueError(f"{place} has no column {absent[0]!r}, only {naming.listed(names)}.")
    order = positions if options.columns is None else spelling
    return {spelling.get(key, names[positions[key]]): grid[:, positions[key]] for key in order}


def _numbers_rows(cells: Array, position: int) -> bool:
    """An index comes first, and has gaps if the rows were filtered or shuffled before saving."""
    if not len(cells) or not all(map(str.isdecimal, cells)):
        return False
    if position == 0:
        return len(set(cells)) == len(cells)
    return cells.tolist() in (list(map(str, range(n, n + len(cells)))) for n in (0, 1))


def joined(tables: list[Table]) -> Table:
    """The files of a folder as one, so that a column has the same type at every client."""
    first = tables[0]
    keyed = [{naming.key(name): cells for name, cells in table.cells.items()} for table in tables]
    for table, own in zip(tables, keyed, strict=True):
        if own.keys() != keyed[0].keys():
            raise ValueError(
                f"{table.paths[0]} has the columns {naming.listed(table.cells)}, but "
                f"{first.paths[0].name} has {naming.listed(first.cells)}. To read only the "
                "columns that all files have, pass columns=[...]. To read fewer files, pass "
                "`pattern`. If one of these rows is a title, leave it out with `skip_rows`."
            )
    return Table(
        {name: np.concatenate([own[naming.key(name)] for own in keyed]) for name in first.cells},
        (first.leading[0], np.concatenate([table.leading[1] for table in tables])),
        np.concatenate([table.rows for table in tables]),
        np.repeat(np.arange(len(tables)), [len(table.rows) for table in tables]),
        [table.paths[0] for table in tables],
        [table.separators[0] for table in tables],
        None,
    )
