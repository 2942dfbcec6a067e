"""Finds a file's separator and header, below any title rows."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedlab.datasets import naming
from fedlab.datasets.reading.options import Options

_SEPARATORS = ("\t", ";", "|", ",")  # The comma is last, as it also occurs in numbers and prose.
_MOST_TITLE_ROWS = 1000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?")


def declared_separator(line: str) -> str | None:
    """What Excel's `sep=;` line says."""
    found = re.fullmatch(r'"?sep=([^"])"?[,;\t ]*', line.rstrip("\n"), re.IGNORECASE)
    return found[1] if found else None


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing separators leave."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _row_at(lines: Sequence[str], at: int, separator: str) -> list[str]:
    line = lines[at]
    is_plain = '"' not in line and separator != " "  # A folder has 100 such lines for each file.
    cells = line.split(separator) if is_plain else _cells_at(lines, at, separator)
    return trimmed(list(map(str.strip, cells)))


def _cells_at(lines: Sequence[str], at: int, separator: str) -> list[str]:
    reader = csv.reader(lines[at : at + 20], delimiter=separator, skipinitialspace=True)
    try:
        return next(reader)
    except csv.Error:
        return []


def has_number(cells: Iterable[str]) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in cells)


def find(
    lines: Sequence[str], client_column: str | None, options: Options, path: Path
) -> tuple[int, str]:
    """The position of the header, or of the first row if there is none, and the separator."""
    marks = options.separator or _SEPARATORS
    filled = list(itertools.islice((at for at, line in enumerate(lines) if line.strip()), 100))
    if not filled:
        raise ValueError(f"{path} is empty.")
    if options.has_header is False:
        start, width = filled[0], len(options.names or ())
        return start, min(marks, key=lambda mark: abs(len(_cells_at(lines, start, mark)) - width))
    if client_column is None or (options.has_header and options.names):
        return _by_shape(lines, filled, options, path)
    return _by_client_column(lines, client_column, marks, path)


def _by_client_column(
    lines: Sequence[str], client_column: str, marks: Sequence[str], path: Path
) -> tuple[int, str]:
    """The first line that has this column and another."""
    wanted = naming.key(client_column)
    widest: list[str] = []
    for at in range(min(len(lines), _MOST_TITLE_ROWS)):
        rows = {mark: _row_at(lines, at, mark) for mark in marks}
        for mark, row in sorted(rows.items(), key=lambda pair: -len(pair[1])):
            if len(row) > 1 and any(naming.key(cell.lstrip("#")) == wanted for cell in row):
                return at, mark
            widest = row if len(row) > len(widest) else widest
    raise ValueError(
        f"{path} has no header with the column {client_column!r} and at least one more "
        f"column. Its widest row has {naming.listed(widest)}. Pass one of these as "
        "`client_column`. If that row is split wrongly, pass `separator`. To name the "
        "columns yourself, pass names=[...] and has_header=False, or True if the names "
        "replace a header."
    )


def _by_shape(
    lines: Sequence[str], filled: list[int], options: Options, path: Path
) -> tuple[int, str]:
    """The first line that is as wide as most rows. One with a number is more likely data."""
    found = filled[0], options.separator or "\t"  # A single column, unless a separator does better.
    fits = {}
    for mark in options.separator or _SEPARATORS:
        if not any(mark in lines[at] for at in filled):
            continue
        rows = {at: row for at in filled if (row := _row_at(lines, at, mark))}
        widths = collections.Counter(map(len, rows.values()))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        first = next((at for at, row in rows.items() if len(row) >= max(usual, 2)), None)
        if first is None or (usual < 2 and first != filled[0]):
            continue
        if len(rows.get(first - 1, ())) > 1 and omits_row_numbers(lines, first - 1, mark):
            first -= 1
        if options.has_header or not has_number(rows[first]):
            fits[first, mark] = _fit(list(rows.values()))
        elif first == filled[0] or not _NUMBER.fullmatch(lines[first].strip()):
            found = first, mark
    if fits:
        return max(fits, key=fits.__getitem__)
    cells, place = _row_at(lines, *found), f"{path}, row {found[0] + 1}"
    if not cells or (has_number(cells) and not options.has_header):
        raise ValueError(
            f"{place}: expected a header, but found {naming.listed(cells)}. If this row is "
            "data, pass has_header=False and names=[...]. If it is the header, pass "
            "has_header=True."
        )
    words = [lines[at].split() for at in filled]
    alike = len(set(map(len, words))) == 1 and len(words[0]) > 1 and has_number(words[-1])
    if alike and len(cells) == 1 and not options.separator:
        raise ValueError(
            f"{place}: {naming.quoted(cells[0])} may be the names of several columns. If it "
            "is, pass separator=' '. If it is one name, pass separator=';'."
        )
    return found


def _fit(rows: list[list[str]]) -> tuple[float, int]:
    """How well a separator does, where another may be inside cells, as in `Up,Comedy|Drama`.

    That is the share of numbers in the last row, and then the most rows on end of one width.
    """
    numbers = sum(has_number([cell]) for cell in rows[-1])
    runs = itertools.groupby(map(len, rows))
    return numbers / len(rows[-1]), max(len(list(run)) for width, run in runs if width > 1)


def omits_row_numbers(lines: Sequence[str], start: int, separator: str) -> bool:
    """Whether the rows are numbered in a column that the header lacks, as by R's `write.table`."""
    width = len(_row_at(lines, start, separator))
    below = range(start + 1, min(start + 4, len(lines)))
    if not below or lines[start].rstrip("\n").endswith(separator):  # Then it is the last it lacks.
        return False
    if separator == "," and not lines[start + 1].startswith('"'):  # It may be a decimal comma.
        return False
    rows = (_row_at(lines, at, separator) for at in below)
    return all(len(row) == width + 1 and row[0] == str(n) for n, row in enumerate(rows, 1))
