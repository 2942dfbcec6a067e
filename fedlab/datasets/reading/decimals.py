"""Which of the point and the comma is decimal. Each file has its own, whatever its neighbours'."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from fedlab.datasets.reading import spelling
from fedlab.datasets.reading.options import Options
from fedlab.datasets.reading.table import Table

MARKS = (".", ",")
SWAP = str.maketrans(".,", ",.")


@dataclasses.dataclass
class Part:
    """A column's filled cells in one file, and the marks with which all of them are numbers."""

    file: int
    joined: str
    marks: list[str]


@dataclasses.dataclass
class Reading:
    """With no `mark`, the `doubt` about `cell` is an error, and with one it is a warning."""

    file: int
    mark: str | None
    cell: str
    doubt: str | None = None


def declared(table: Table, options: Options, file: int) -> str | None:
    given = options.decimal
    return given.get(table.paths[file].name) if isinstance(given, Mapping) else given


def fitting(joined: str, tried: Iterable[str] = MARKS) -> list[str]:
    return [mark for mark in tried if spelling.first_misfit(joined, mark) is None]


def signs(parts: Iterable[Part]) -> dict[int, set[str]]:
    """By file, the marks of those columns that can be read in only one way."""
    found: dict[int, set[str]] = {}
    for part in parts:
        if len(part.marks) == 1:
            found.setdefault(part.file, set()).update(part.marks)
    return found


def read(part: Part, evident: set[str], separator: str) -> Reading | None:
    """None if no cell has a mark. Where both marks fit, any cell that has one is like 1,234."""
    if "." not in part.joined and "," not in part.joined:
        return None
    cell = spelling.first(spelling.MARKED, part.joined) or ""
    if len(part.marks) == 1:
        return Reading(part.file, part.marks[0], cell)
    # Between commas, a quoted "1,5" may be a list, and is too weak a sign to make 1.234 large.
    weak = evident == {","} and separator == "," and "." in part.joined
    if len(evident) == 1 and not weak:
        return Reading(part.file, next(iter(evident)), cell)
    # Semicolons are what spreadsheets save where a point groups thousands.
    as_point, as_comma = (spelling.standard(cell, mark) for mark in MARKS)
    if not evident and "," not in part.joined and separator != ";":
        padded = spelling.first(spelling.ENDS_IN_ZERO, part.joined)
        # A program that writes 12.500 for twelve and a half would write 980 as 980.000.
        if not (padded and spelling.first(spelling.WHOLE, part.joined)):
            doubt = (
                "is read with a decimal point. If that is right, pass decimal='.'. Pass "
                f"decimal=',' for {as_comma}."
            )
            return Reading(part.file, ".", cell, doubt if padded or separator != "," else None)
    doubt = f"is {as_point} with decimal='.', and {as_comma} with decimal=','. Pass one of them."
    return Reading(part.file, None, cell, doubt)


def worst(readings: Sequence[Reading]) -> Reading | None:
    """The one to tell of, so that a folder gives one message for a column."""
    doubtful = (reading for reading in readings if reading.doubt)
    return min(doubtful, key=lambda reading: reading.mark is not None, default=None)
