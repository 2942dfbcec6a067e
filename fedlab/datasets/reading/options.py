"""What a user can say to settle how a file is read."""

import dataclasses
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

import numpy as np
from numpy.typing import DTypeLike

from fedlab.datasets import blanks, naming


class Keywords(TypedDict, total=False):
    """The options of `from_csv` and `from_folder`, for type checkers and editors."""

    columns: Sequence[str]
    names: Sequence[str]
    has_header: bool
    dtypes: Mapping[str, DTypeLike]
    missing: blanks.Missing
    na_values: Collection[str | float] | str | float
    separator: str
    decimal: Literal[".", ","] | Mapping[str, Literal[".", ","]]
    encoding: str
    skip_rows: Collection[int] | Mapping[str, Collection[int]]
    ragged: Literal["error", "drop", "pad"]
    totals: Literal["error", "drop", "keep"]


@dataclasses.dataclass
class Options:
    columns: Sequence[str] | None = None
    names: Sequence[str] | None = None
    has_header: bool | None = None
    dtypes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    missing: blanks.Missing = "error"
    na_values: Collection[str] = ()
    separator: str | None = None
    decimal: str | Mapping[str, str] | None = None
    encoding: str | None = None
    skip_rows: Collection[int] | Mapping[str, Collection[int]] = ()
    ragged: str = "error"
    totals: str = "error"

    @classmethod
    def of(cls, keywords: Keywords) -> "Options":
        known = list(Keywords.__annotations__)
        if unknown := [name for name in keywords if name not in known]:
            raise TypeError(
                f"There is no option {unknown[0]!r}. The options are {', '.join(known)}."
            )
        return cls(**cast(dict[str, Any], keywords))

    def __post_init__(self) -> None:
        for mark in _values(self.decimal):
            _check_choice("decimal", mark, (None, ".", ","))
        _check_choice("ragged", self.ragged, ("error", "drop", "pad"))
        _check_choice("totals", self.totals, ("error", "drop", "keep"))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"`separator` must be one character, such as ';', got {self.separator!r}."
            )
        blanks.check(self.missing)
        for rows in _values(self.skip_rows):
            if not isinstance(rows, Collection) or not all(
                isinstance(row, numbers.Integral) and int(row) > 0 for row in rows
            ):
                raise ValueError(
                    "`skip_rows` must be a list of rows, counted from 1, such as [1, 2]; got "
                    f"{rows!r}."
                )
        if not isinstance(self.dtypes, Mapping):
            raise TypeError(f"`dtypes` must be a dict such as {{'zip': str}}, got {self.dtypes!r}.")
        self.dtypes = {name: _dtype(name, given) for name, given in self.dtypes.items()}
        words: Any = self.na_values
        words = [words] if isinstance(words, numbers.Real) else naming.as_list(words)
        self.na_values = [str(word) for word in words]
        if not isinstance(self.has_header, bool | None):
            raise ValueError(f"`has_header` must be True or False, got {self.has_header!r}.")
        if self.names is not None:
            self.names = [str(name) for name in naming.as_list(self.names)]
        elif self.has_header is False:
            raise ValueError("With has_header=False, give every column a name in names=[...].")
        if self.columns is not None:
            self.columns = naming.as_list(self.columns)


def _values(option: Any) -> list[Any]:
    return list(option.values()) if isinstance(option, Mapping) else [option]


def _check_choice(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if value not in choices:
        allowed = " or ".join(repr(choice) for choice in choices if choice)
        raise ValueError(f"`{name}` must be {allowed}, got {value!r}.")


def _dtype(name: str, given: Any) -> np.dtype[Any]:
    try:
        dtype = np.dtype(getattr(given, "as_numpy_dtype", given))
    except TypeError:
        dtype = np.dtype("V")
    if dtype.kind not in "iufUO":
        raise ValueError(f"In `dtypes`, {name!r} must be str or a type of number, got {given!r}.")
    return np.dtype(object) if dtype.kind == "U" else dtype
