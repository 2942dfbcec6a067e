"""Finds text that makes misleading one-hot columns: numbers with a unit, blanks, and typos."""

import pandas as pd

from fedlab.datasets import blanks, naming
from fedlab.datasets.reading import spelling

_FEWEST_AMOUNTS = 3
_NUMBER = r"[-+−]?[.,]?\d[\d.,]*"
_NO_UNIT = r"(?:st|nd|rd|th)\b|(?<=\d)[A-Z]$"  # 4th and 4B are categories.
_UNIT = r"(?:[^\W\d]|[%‰°$€£¥/])(?:\D*|\S*)"
_AMOUNT = rf"^(?:([$€£¥])\s*{_NUMBER}|{_NUMBER}\s*(?!{_NO_UNIT})({_UNIT}))$"
_BLANKS = spelling.BLANKS - {"", "None", "-", "–", "—"}  # These are often real categories.


def have_a_unit(values: list[str]) -> bool:
    """Whether most are numbers with a unit. The words of `1 low` and `2 high` are not shared."""
    units = pd.Series(values, dtype=object).str.strip().str.extract(_AMOUNT).stack().dropna()
    return 2 * len(units) > len(values) and bool(units.value_counts().max() >= _FEWEST_AMOUNTS)


def doubts(texts: dict[str, list[str]], changes: blanks.Changes) -> list[str]:
    """A line for each fault. `texts` has the distinct values of each column."""
    lines, blank = [], {}
    for name, values in texts.items():
        is_declared = name in changes.declared
        if not is_declared and have_a_unit(values):
            lines.append(
                f"Column {name!r} has numbers with a unit ({naming.listed(values, 3)}), so it "
                f"becomes {len(values)} one-hot columns. To use it as one number, remove the unit."
            )
        if pairs := naming.look_alikes(values):
            alike = naming.describe_look_alikes(pairs, "categories")
            lines.append(f"In column {name!r}, {alike} If they are one, spell them the same.")
        words = changes.not_dropped.get(name, set()) | (set() if is_declared else _BLANKS)
        if found := [value for value in values if value in words]:
            blank[name] = found
    if blank:
        named = "; ".join(f"{naming.listed(found)} in {name!r}" for name, found in blank.items())
        line = (
            f"Some text looks blank, but gets a one-hot column: {named}. To leave those rows out, "
            f"{changes.dropping(*blank)}."
        )
        if spelled := sorted({word for found in blank.values() for word in found if word}):
            line += f" For a file, also add na_values={spelled}. In a DataFrame, make them None."
        lines.append(line)
    if lines:
        lines.append("If these columns are right, pass the result's `feature_names` as `features`.")
    return lines
