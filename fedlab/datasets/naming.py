"""Finding, ordering and quoting the names of columns and clients."""

import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from fedlab.views import words


def key(name: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def find_column(name: str, among: Sequence[str], asker: str) -> str:
    """The column that `name` means. `asker` is the option that named it."""
    if name in among:
        return name
    alike = [column for column in among if key(column) == key(str(name))]
    if len(alike) != 1:
        raise ValueError(f"{asker} names {name!r}, but the columns are {listed(among)}.")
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


def check_count(value: Any, name: str) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")


def find_label(name: str | None, among: Sequence[str]) -> str:
    """The column of labels, which is `y` unless one is named."""
    if name is None and "y" not in map(key, among):
        raise ValueError(f"Say which column is the label, with label=. There are {listed(among)}.")
    return find_column("y" if name is None else name, among, "label=")


def check_seed(seed: Any) -> None:
    parts = seed if isinstance(seed, Iterable) else [seed]
    if not all(isinstance(part, numbers.Integral) and int(part) >= 0 for part in parts):
        raise ValueError(f"A seed is a whole number from 0 up, or a tuple of them, not {seed!r}.")
