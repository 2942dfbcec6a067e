"""Finding, ordering and quoting the names of columns and clients."""

import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from fedlab.views import words

NO_VALUE = frozenset({"NA", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
"""What programs write for a blank, but what could also be a client's or a class's name."""

_INVISIBLE_OR_ACCENT = re.compile(r"[\u00ad\u200b-\u200f\u2060\u0300-\u036f]")
_MARKS = r"[\s_.,;:!?*'\"`´‘’“”()\[\]/\\–—。、-]"
# A sign, a decimal point, or a mark between digits changes a number: -1, .5, 1.5 and 1-5.
_PUNCTUATION = re.compile(rf"(^-?\.?(?=\d)|(?<=\d){_MARKS}+(?=\d))|{_MARKS}")


def key(name: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def look_alikes(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Each label that differs from an earlier one only in case, spaces, punctuation or accents."""
    seen: dict[str, str] = {}
    pairs = ((label, seen.setdefault(_look(label), label)) for label in labels)
    return [(label, earlier) for label, earlier in pairs if label != earlier]


def _look(label: str) -> str:
    plain = _INVISIBLE_OR_ACCENT.sub("", unicodedata.normalize("NFKD", label.casefold())).strip()
    if re.fullmatch(r"[a-z]{1,3}[-*]|\W*", plain):  # The marks count in the grade A-, and in +/-.
        return plain
    plain = re.sub(r"(?<=\d)\.0$", "", re.sub(r"(?<=\d)[\s_-]+", " ", plain))
    return _PUNCTUATION.sub(r"\1", plain) or label


def describe_look_alikes(pairs: list[tuple[str, str]], kind: str = "clients") -> str:
    first, *others = (f"{quoted(label)} and {quoted(earlier)}" for label, earlier in pairs)
    more = f" So do {words.some(others, 10)}." if others else ""
    return f"{first} look alike, but are read as two {kind}.{more}"


def as_text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def find_column(name: str, among: Sequence[str], option: str) -> str:
    """The column that `name` means, as the user gave it in `option`."""
    if name in among:
        return name
    alike = [column for column in among if key(column) == key(str(name))]
    if len(alike) != 1:
        raise ValueError(f"`{option}` names {name!r}, but the columns are {listed(among)}.")
    return alike[0]


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """Sorted, with `site2` before `site10`."""

    def order(label: str) -> tuple[str, str]:
        return re.sub("[0-9]+", lambda digits: digits[0].rjust(24, "0"), label), label

    return sorted(labels, key=order)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def listed(names: Iterable[str], most: int = 12) -> str:
    return words.some(map(quoted, names), most)


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def find_label(name: str | None, among: Sequence[str]) -> str:
    """The column of labels, which is `y` unless one is named."""
    if name is None and "y" not in map(key, among):
        raise ValueError(
            f"Say which column is the label, as in label={among[-1]!r}. The columns are "
            f"{listed(among)}."
        )
    return find_column("y" if name is None else name, among, "label")


def check_seed(seed: Any) -> None:
    parts = seed if isinstance(seed, Iterable) else [seed]
    if not all(isinstance(part, numbers.Integral) and int(part) >= 0 for part in parts):
        raise ValueError(
            f"`seed` must be a whole number of at least 0, or a tuple of them, got {seed!r}."
        )
