"""Finds a file's separator and header, below any title rows."""

import collections
import csv
import re
from collections.abc import Sequence
from pathlib import Path

from fedlab.datasets import naming

_SEPARATORS = ("\t", ";", "|", ",")  # The comma is last, as it also occurs in numbers and prose.
_MOST_TITLE_ROWS = 1000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")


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
    reader = csv.reader(lines[at : at + 20], delimiter=separator, skipinitialspace=True)
    try:
        return [cell.strip() for cell in trimmed(next(reader))]
    except csv.Error:
        return []


def by_client_column(
    lines: Sequence[str], client_column: str, separator: str | None, path: Path
) -> tuple[int, str]:
    """The position of the first line that has this column and another, and its separator."""
    wanted = naming.key(client_column)
    widest: list[str] = []
    for at in range(min(len(lines), _MOST_TITLE_ROWS)):
        rows = {mark: _row_at(lines, at, mark) for mark in separator or _SEPARATORS}
        for mark, row in sorted(rows.items(), key=lambda pair: -len(pair[1])):
            if len(row) > 1 and any(naming.key(cell.lstrip("#")) == wanted for cell in row):
                return at, mark
            widest = row if len(row) > len(widest) else widest
    raise ValueError(
        f"{path} has no header with the column {client_column!r} and another. Its widest row has "
        f"{naming.listed(widest)}. Name a column in client_column=, or add a header, or if the "
        "row is split wrongly, pass separator=."
    )


def by_shape(
    lines: Sequence[str], separator: str | None, renamed: bool, path: Path
) -> tuple[int, str]:
    """The position of the first line that is as wide as most rows, and its separator.

    A line with a number in it is more likely data, unless the user has `renamed` its columns.
    """
    filled = [at for at, line in enumerate(lines[:100]) if line.strip()] or [0]
    found = filled[0], separator or "\t"  # A single column, unless a separator does better.
    for mark in separator or _SEPARATORS:
        if not any(mark in lines[at] for at in filled):
            continue
        rows = {at: row for at in filled if (row := _row_at(lines, at, mark))}
        widths = collections.Counter(map(len, rows.values()))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        first = next((at for at, row in rows.items() if len(row) >= max(usual, 2)), None)
        if first is None or (usual < 2 and first != filled[0]):
            continue
        if not any(map(_NUMBER.fullmatch, rows[first])):
            return first, mark
        if first == filled[0] or not _NUMBER.fullmatch(lines[first].strip()):
            found = first, mark
    cells = _row_at(lines, *found)
    if not cells or (not renamed and any(map(_NUMBER.fullmatch, cells))):
        raise ValueError(
            f"{path}, row {found[0] + 1}: expected a header, but found {naming.listed(cells)}. "
            "Add a row with the names of the columns, or if this is it, pass names=[...]."
        )
    return found
