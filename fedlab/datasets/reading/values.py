"""Decides what each column of a table holds, and converts it without loss."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fedlab.datasets import naming
from fedlab.datasets.columns import Array, Columns, cast
from fedlab.datasets.reading import decimals, spelling
from fedlab.datasets.reading.options import Missing, Options
from fedlab.datasets.reading.table import Table
from fedlab.language import source


def convert(table: Table, options: Options) -> tuple[Columns, Array]:
    """The columns but for the client's, and which rows to keep."""
    names = [name for name in table.cells if name != table.client_column]
    if not names:
        raise ValueError(f"{table.paths[0]} needs a column besides {table.client_column!r}.")
    dtypes = by_column(options.dtypes, table, "dtypes=")
    missing: Mapping[str, Any] = dict.fromkeys(names, options.missing)
    if isinstance(options.missing, Mapping):
        missing = by_column(options.missing, table, "missing=")
    columns = [_Column(table, name, dtypes.get(name), options) for name in names]
    evident = decimals.signs(
        part for column in columns if column.is_numeric for part in column.parts
    )
    kept = np.ones(len(table.rows), bool)
    converted = {}
    for column in columns:
        converted[column.name], dropped = column.read(evident, missing.get(column.name, "error"))
        kept &= ~dropped
    return converted, kept


def by_column(option: Mapping[str, Any], table: Table, asker: str) -> dict[str, Any]:
    names = list(table.cells)
    return {naming.find_column(name, names, asker): value for name, value in option.items()}


class _Column:
    """Works on the distinct cells. `parts` has each file's, up to the first that is no numbers."""

    def __init__(
        self, table: Table, name: str, dtype: np.dtype[Any] | None, options: Options
    ) -> None:
        self.table, self.name, self.dtype, self.options = table, name, dtype, options
        blanks = spelling.BLANKS | set(options.na_values)
        self.codes, distinct = pd.factorize(table.cells[name])
        self.is_blank = np.fromiter(map(blanks.__contains__, distinct), bool, len(distinct))
        self.filled = distinct[~self.is_blank]
        self.joined = spelling.join(self.filled)
        self.is_truth = dtype is None and self._holds_truth()
        self.parts = self._parts() if dtype is None or dtype.kind != "O" else []
        self.is_numeric = bool(self.parts and self.parts[-1].marks)

    def _parts(self) -> list[decimals.Part]:
        table, parts = self.table, []
        if len(table.paths) == 1:
            tried = decimals.declared(table, self.options, 0) or decimals.MARKS
            return [decimals.Part(0, self.joined, decimals.fitting(self.joined, tried))]
        fit_all = decimals.fitting(self.joined)  # Of the distinct cells, which are far fewer.
        is_filled = ~self.is_blank[self.codes]
        cells = table.cells[self.name][is_filled]
        ends = np.searchsorted(table.files[is_filled], range(len(table.paths) + 1)).tolist()
        for file, (start, end) in enumerate(itertools.pairwise(ends)):
            joined = spelling.join(cells[start:end].tolist())
            tried = decimals.declared(table, self.options, file) or decimals.MARKS
            marks = [m for m in tried if m in fit_all or decimals.fitting(joined, m)]
            parts.append(decimals.Part(file, joined, marks))
            if not marks:
                break
        return parts

    def _holds_truth(self) -> bool:
        return len(self.filled) > 0 and all(spelling.truth(c) is not None for c in self.filled)

    def _say(self, cell: str, problem: str, file: int | None = None) -> str:
        found = self.table.cells[self.name] == cell
        at = int(np.argmax(found if file is None else found & (self.table.files == file)))
        return f"{self.table.place(at, self.name)}: {naming.quoted(cell)} {problem}"

    def _as(self, kind: str) -> str:
        return f"dtypes={{{self.name!r}: {kind}}}"

    def read(self, evident: dict[int, set[str]], missing: Missing) -> tuple[Array, Array]:
        """Its values, and the rows to drop."""
        # A choice for all columns is about numbers: a blank remark is no reason to drop a row.
        own = missing if isinstance(self.options.missing, Mapping) else "error"
        if self.is_truth:
            values = np.array([spelling.truth(cell) for cell in self.filled])
        elif self._is_text(is_filled=not isinstance(own, str)):
            return self._text(own)
        else:
            marks = self._marks(evident)
            if len(set(marks.values())) > 1:
                return self._with_points(marks).read({}, missing)
            mark = next(iter(marks.values()), self.parts[0].marks[0])
            values = self._without_stand_ins(self._numbers(mark), mark)
        return self._spread(values, missing)

    def _text(self, missing: Missing) -> tuple[Array, Array]:
        cells = self.table.cells[self.name].copy()
        if not isinstance(missing, str):
            raise ValueError(f"missing= fills in numbers, but column {self.name!r} is text.")
        blanks = ["", *self.options.na_values] if missing == "drop" else []
        return cells, pd.Index(cells).isin(blanks) if blanks else np.zeros(len(cells), bool)

    def _without_stand_ins(self, values: Array, mark: str) -> Array:
        """A number in `na_values` is blank however it is spelled, as -999 is in `-999.0`."""
        found = np.zeros(len(values), bool)
        for word in self.options.na_values:
            if re.fullmatch(rf"-?\d+(?:[.{mark}]\d+)?", word):
                found |= values == float(word.replace(",", "."))
        self.is_blank[np.flatnonzero(~self.is_blank)[found]] = True
        return values[~found]

    def _is_text(self, is_filled: bool) -> bool:
        if self.dtype is not None and self.dtype.kind == "O":
            return True
        if not self.is_numeric:
            self._check_is_text()
            return True
        if self.dtype is None and (padded := spelling.first(spelling.PADDED, self.joined)):
            problem = "has a leading zero, so the column is read as text."
            source.warn(self._say(padded, f"{problem} Say {self._as('str')}, or int for numbers."))
            return True
        if self.dtype is not None or len(self.filled) or is_filled:
            return False
        source.warn(
            f"{self.table.place(0, self.name)}: the whole column is blank, so it is read as text. "
            f"Pick the others with columns=[...], or say {self._as('str')}."
        )
        return True

    def _check_is_text(self) -> None:
        """Refuses what looks like a column of numbers with a flaw."""
        numbers = set(spelling.NUMBER.findall(self.joined))
        others = [cell for cell in self.filled if cell not in numbers]
        if not others:
            raise ValueError(self._wrong_mark())
        counts = np.bincount(self.codes)[~self.is_blank]
        in_numbers = counts[[cell in numbers for cell in self.filled]].sum()
        mostly = len(numbers) >= len(others) or 2 * in_numbers >= counts.sum()
        failed = numbers and all(map(spelling.FAILED.fullmatch, others))
        if self.dtype is not None or mostly or failed:
            at = int(np.argmax(self.table.cells[self.name] == others[0]))
            problem = (
                f"is not a number, in a column of numbers. If it stands for a blank, pass "
                f"na_values=[{naming.quoted(others[0])}] and missing='drop'; if the column is "
                f"text, {self._as('str')}; to leave the row out, {self.table.skipping(at)}."
            )
            is_first = at == 0 or self.table.files[at] != self.table.files[at - 1]
            if is_first and self.table.client_column is None:
                problem += f" If this row is the header, pass {self.table.skipping_above(at)}."
            raise ValueError(self._say(others[0], problem))
        if all(map(spelling.WITH_UNIT.fullmatch, others)):
            problem = "is not a plain number, so the column is read as text. Remove the symbols,"
            source.warn(self._say(others[0], f"{problem} or say {self._as('str')}."))

    def _wrong_mark(self) -> str:
        part = self.parts[-1]
        declared = decimals.declared(self.table, self.options, part.file)
        cell = spelling.first_misfit(part.joined, declared or ".") or ""
        rival = f"decimal={declared!r}"
        if not declared:
            rival = naming.quoted(spelling.first_misfit(part.joined, ",") or "")
        problem = f"has its point or comma otherwise than {rival}. Spell the column's numbers alike"
        return self._say(cell, f"{problem}, or read it as text with {self._as('str')}.", part.file)

    def _marks(self, evident: dict[int, set[str]]) -> dict[int, str]:
        """The decimal mark of each file in which a cell has a point or a comma."""
        separators = self.table.separators
        found = (
            decimals.read(p, evident.get(p.file, set()), separators[p.file]) for p in self.parts
        )
        readings = list(filter(None, found))
        if worst := decimals.worst(readings):
            message = self._say(worst.cell, str(worst.doubt), worst.file)
            if len(self.parts) > 1:
                message += (
                    f" For one file, as in decimal={{{self.table.paths[worst.file].name!r}: '.'}}."
                )
            if worst.mark is None:
                raise ValueError(message)
            source.warn(message)
        return {reading.file: reading.mark for reading in readings if reading.mark}

    def _with_points(self, marks: dict[int, str]) -> "_Column":
        """The column as it would be if the files with a decimal comma had a point, too."""
        with_comma = [file for file, mark in marks.items() if mark == ","]
        rows = np.isin(self.table.files, with_comma) & ~self.is_blank[self.codes]
        cells = self.table.cells[self.name].copy()
        cells[rows] = [cell.translate(decimals.SWAP) for cell in cells[rows]]
        table = dataclasses.replace(self.table, cells={self.name: cells})
        return _Column(table, self.name, self.dtype, dataclasses.replace(self.options, decimal="."))

    def _numbers(self, mark: str) -> Array:
        standard = spelling.standard(self.joined, mark)
        cells = np.array(spelling.split(standard), object)
        if self.dtype is None and (owed := spelling.first(spelling.IN_ACCOUNTS, self.joined)):
            choices = f"If it is text, say {self._as('str')}, and if not, float."
            source.warn(self._say(owed, f"is read as a negative number. {choices}"))
        wants_floats = self.dtype is not None and self.dtype.kind == "f"
        if wants_floats or re.search("[.eEiI]", standard):
            values = cells.astype(np.float64)
            self._check_floats(values, cells, standard, wants_floats)
        else:
            values = self._integers(cells)
        if self.dtype is None:
            return values
        narrow, lost = cast(values, self.dtype)
        if lost.any():
            problem = f"does not fit in {self.dtype}, which dtypes= asks for."
            raise ValueError(self._say(self.filled[lost][0], problem))
        return narrow

    def _integers(self, cells: Array) -> Array:
        dtype = np.dtype(np.uint64 if self.dtype == np.uint64 else np.int64)
        try:
            return cells.astype(dtype)
        except (OverflowError, ValueError):  # Python refuses to read thousands of digits.
            limits = np.iinfo(dtype)
            fits = [len(cell) < 99 and limits.min <= int(cell) <= limits.max for cell in cells]
            raise ValueError(self._inexact(self.filled[fits.index(False)], dtype.name)) from None

    def _inexact(self, cell: str, dtype: str) -> str:
        choices = f"Keep it as text with {self._as('str')}, or round it with {self._as('float')}."
        return self._say(cell, f"does not fit in {dtype}. {choices}")

    def _check_floats(self, values: Array, cells: Array, standard: str, asked: bool) -> None:
        for at in np.flatnonzero(np.isinf(values) | (values == 0)):
            cell = self.filled[at]
            if spelling.INFINITE.match(spelling.join([cell])):
                if not asked:
                    choices = f"To keep it, pass {self._as('float')}; to read it as a blank"
                    raise ValueError(
                        self._say(cell, f"is infinite. {choices}, na_values=[{cell!r}].")
                    )
            elif re.match("[^eE]*[1-9]", cell):
                problem = (
                    f"is beyond the range of a float. If it is a name, pass {self._as('str')}."
                )
                raise ValueError(self._say(cell, problem))
        if asked:
            return
        for at in np.flatnonzero(np.abs(values) >= 2**53):
            whole = re.fullmatch(r"([-+]?\d+)(?:\.0*)?", cells[at])
            if whole and int(whole[1]) != int(values[at]):
                raise ValueError(self._inexact(self.filled[at], "float64"))
        code = "." not in standard and spelling.first(spelling.BARE_EXPONENT, self.joined)
        if code and self.dtype is None:
            problem = (
                f"is read as the number {float(code):g}. If it is a name, say {self._as('str')}"
            )
            source.warn(self._say(code, f"{problem}, and if not, float."))

    def _spread(self, values: Array, missing: Missing) -> tuple[Array, Array]:
        """From a value for each distinct cell to one for each row."""
        blank_rows = self.is_blank[self.codes]
        fill = np.zeros(1, values.dtype)
        if blank_rows.any() and missing == "error":
            at, count = int(np.argmax(blank_rows)), blank_rows.sum()
            cell = self.table.cells[self.name][at]
            raise ValueError(
                f"{self.table.place(at, self.name)}: the value is missing"
                + (f" ({naming.quoted(cell)})" if cell else "")
                + (f", as in {count - 1:,} more of its rows" if count > 1 else "")
                + ". Pass missing='drop' to leave such rows out, or a number to fill them, as in "
                f"missing={{{self.name!r}: 0}}."
            )
        if blank_rows.any() and missing != "drop":
            values, fill = self._with_fill(values, np.array([missing]))
        distinct = np.repeat(fill, len(self.is_blank))
        distinct[~self.is_blank] = values
        return distinct[self.codes], blank_rows & (missing == "drop")

    def _with_fill(self, values: Array, fill: Array) -> tuple[Array, Array]:
        narrow, lost = cast(fill, values.dtype)
        if not lost.any():
            return values, narrow
        if self.dtype is None and np.abs(values.astype(float)).max(initial=0) < 2**53:
            return values.astype(float), fill.astype(float)
        raise ValueError(
            f"missing={fill[0]} does not fit in column {self.name!r}, which is {values.dtype}. "
            f"Fill with a whole number, or pass {self._as('float')}."
        )
