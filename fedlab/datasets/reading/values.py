"""Decides what each column of a table holds, and converts it without loss."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, naming
from fedlab.datasets.columns import Array, cast
from fedlab.datasets.reading import decimals, spelling
from fedlab.datasets.reading.options import Options
from fedlab.datasets.reading.table import Table
from fedlab.language import source

_MOST_PROBLEMS = 5


def convert(table: Table, options: Options) -> dict[str, blanks.Column]:
    """The columns but for the client's. The keys of `options.missing` are exact names."""
    names = [name for name in table.cells if name != table.client_column]
    if not names:
        raise ValueError(f"{table.paths[0]} needs a column besides {table.client_column!r}.")
    dtypes = by_column(options.dtypes, table, "dtypes")
    columns = [_Column(table, name, dtypes.get(name), options) for name in names]
    evident = decimals.signs(
        part for column in columns if column.is_numeric for part in column.parts
    )
    converted, problems = {}, []
    for column in columns:
        try:
            converted[column.name] = column.read(evident)
        except ValueError as error:  # One message for all columns saves a run for each.
            problems.append(str(error))
    if problems:
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = [f"And so on, in {len(problems):,} columns."]
        raise ValueError("\n".join(problems))
    return converted


def by_column(given: Mapping[str, Any], table: Table, option: str) -> dict[str, Any]:
    names = list(table.cells)
    return {naming.find_column(name, names, option): value for name, value in given.items()}


def with_unowned_rows(column: blanks.Column, cells: Array, owned: Array) -> blanks.Column:
    """Adds the rows with no client. They may be notes, so they have no say in the column's type."""
    values, blank = np.zeros(len(cells), column.values.dtype), np.zeros(len(cells), bool)
    values[owned], blank[owned] = column.values, column.blank
    others = cells[~owned]
    if values.dtype == object:
        values[~owned], blank[~owned] = others, others == ""
    else:
        spelled = list(map(spelling.truth, others)) if values.dtype == bool else others
        numbers = np.asarray(pd.to_numeric(spelled, errors="coerce"), float)
        values[~owned], lost = cast(np.nan_to_num(numbers), values.dtype)
        blank[~owned] = lost | ~np.isfinite(numbers)
    return dataclasses.replace(column, values=values, blank=blank)


class _Column:
    """Works on the distinct cells. `parts` has each file's, up to the first with text."""

    def __init__(
        self, table: Table, name: str, dtype: np.dtype[Any] | None, options: Options
    ) -> None:
        self.table, self.name, self.dtype, self.options = table, name, dtype, options
        words = spelling.BLANKS | set(options.na_values)
        self.codes, self.distinct = pd.factorize(table.cells[name])
        self.is_blank = np.fromiter(map(words.__contains__, self.distinct), bool)
        self.filled = self.distinct[~self.is_blank]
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

    def _guess(self, cell: str, guess: str, kind: str, other: str) -> None:
        choices = f"If that is right, pass {self._as(kind)}. If not, pass {self._as(other)}."
        source.warn(self._say(cell, f"{guess}. {choices}"))

    def _as_blanks(self, cells: list[str]) -> str:
        choice = " and missing='drop'" if self.options.missing == "error" else ""
        return f"na_values={[*self.options.na_values, *cells]}{choice}"

    def read(self, evident: dict[int, set[str]]) -> blanks.Column:
        missing = self.options.missing
        own = missing.get(self.name, "error") if isinstance(missing, Mapping) else "error"
        if self.is_truth:
            values = np.array([spelling.truth(cell) for cell in self.filled])
        elif self._is_text(is_filled=own not in ("error", "drop")):
            cells = self.table.cells[self.name].copy()
            is_blank = pd.Index(self.distinct).isin(["", *self.options.na_values])
            return blanks.Column(cells, is_blank[self.codes], is_optional=True)
        else:
            marks = self._marks(evident)
            if len(set(marks.values())) > 1:
                return self._with_points(marks).read({})
            mark = next(iter(marks.values()), self.parts[0].marks[0])
            values = self._without_stand_ins(self._numbers(mark), mark)
        distinct = np.zeros(len(self.is_blank), values.dtype)
        distinct[~self.is_blank] = values
        return blanks.Column(
            distinct[self.codes], self.is_blank[self.codes], keeps_dtype=self.dtype is not None
        )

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
            self._guess(padded, "has a leading zero, so the column is read as text", "str", "int")
            return True
        if self.dtype is not None or len(self.filled) or is_filled:
            return False
        source.warn(
            f"{self.table.place(0, self.name)}: the whole column is blank, so it is read as text. "
            f"To leave it out, name the others in columns=[...]. To keep it, pass "
            f"{self._as('str')}."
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
                "is not a number, but the column has numbers. If it means a blank, pass "
                f"{self._as_blanks(others[:10])}. If the column is text or categories, pass "
                f"{self._as('str')}. To leave the row out, pass {self.table.skipping(at)}."
            )
            is_first = at == 0 or self.table.files[at] != self.table.files[at - 1]
            if is_first and self.table.client_column is None:
                problem += f" If this row is the header, pass {self.table.skipping_above(at)}."
            raise ValueError(self._say(others[0], problem))
        if all(map(spelling.WITH_UNIT.fullmatch, others)):
            problem = (
                "is not a plain number, so the column is read as text. Remove the symbols from the "
                f"file, or if it is text, pass {self._as('str')}."
            )
            source.warn(self._say(others[0], problem))

    def _wrong_mark(self) -> str:
        part = self.parts[-1]
        declared = decimals.declared(self.table, self.options, part.file)
        cell = spelling.first_misfit(part.joined, declared or ".") or ""
        rival = f"decimal={declared!r}"
        if not declared:
            rival = naming.quoted(spelling.first_misfit(part.joined, ",") or "")
        problem = (
            f"uses the point or the comma differently from {rival}. Write all of the column's "
            f"numbers in the same way, or read it as text with {self._as('str')}."
        )
        return self._say(cell, problem, part.file)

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
                name = self.table.paths[worst.file].name
                message += (
                    f" To set it for this file only, pass a dict such as decimal={{{name!r}: '.'}}."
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
            self._guess(owed, "is read as a negative number", "float", "str")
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
            problem = f"does not fit in {self.dtype}, which `dtypes` asks for."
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
                    problem = (
                        f"is infinite. To keep it, pass {self._as('float')}. To read it as a "
                        f"blank, pass {self._as_blanks([cell])}."
                    )
                    raise ValueError(self._say(cell, problem))
            elif re.match("[^eE]*[1-9]", cell):
                problem = (
                    f"is too large or too small for a float. If it is text, pass {self._as('str')}."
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
            self._guess(code, f"is read as the number {float(code):g}", "float", "str")
