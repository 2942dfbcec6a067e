"""How numbers are spelled. A column's cells are matched as one text, which is much faster."""

import re
from collections.abc import Iterable

END = "\0"  # It follows each cell. No file that is read has one.
BLANKS = frozenset(
    {"", "NA", "N/A", "n/a", "na", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "-", "–", "—", "?"}
    | {"NULL", "null", "None", "\\N", "."}
    | {"#NV", "#N/D", "#N/B", "#Н/Д"}  # Excel's #N/A in other languages.
)
_TRUE = ("WAHR", "VRAI", "VERDADERO", "VERDADEIRO", "VERO", "WAAR", "PRAWDA", "ИСТИНА")
_FALSE = ("FALSCH", "FAUX", "FALSO", "ONWAAR", "FAŁSZ", "ЛОЖЬ")
_TRUTHS = {"true": True, "false": False} | dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)

_SPACES = " '’\u00a0\u202f\u2009"
_INFINITY = "(?i:inf(?:inity)?)"


def _number(decimal: str, thousands: str) -> str:
    mark, group = re.escape(decimal), re.escape(thousands)
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:[{_SPACES}]\d{{3}})+)"
    in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    plain = rf"(?:\d++(?:{mark}\d*+)?|{mark}\d++)(?:[eE][-+−]?\d++)?"
    size = rf"(?:{plain}|(?:{grouped}{in_lakhs})(?:{mark}\d*+)?|{_INFINITY})"
    return rf"(?:[-+−]?{size}|\({size}\)|{size}-)"


def _cell(pattern: str) -> re.Pattern[str]:
    """Finds a whole cell of this form."""
    return re.compile(rf"\x00({pattern})(?=\x00)", re.ASCII)


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}
_ALL = {mark: re.compile(rf"\x00(?:{one}\x00)*+", re.ASCII) for mark, one in _NUMBERS.items()}

NUMBER = _cell("|".join(_NUMBERS.values()))
PADDED = _cell(r"0\d++")
INFINITE = _cell(rf"[-+−]?{_INFINITY}")
BARE_EXPONENT = _cell(r"\d++[eE]\d++")
IN_ACCOUNTS = _cell(r"\([^\x00]++|[^\x00]++(?<=-)")  # How accountants write a negative number.
MARKED = _cell(r"[^\x00.,]*+[.,][^\x00]*+")
WITH_UNIT = re.compile(r"[-+(]?(?:[$€£¥][-\d., ]++|[\d., \u00a0]++[%$€£¥)])\)?")
# What stands where a number should: a spreadsheet's #DIV/0! or ####, or a bound such as <0.5.
FAILED = re.compile(r"#[^a-z\s]*[!?]|##+|Err:\d+|[<>≤≥]=? ?-?[\d.,]+")
WHOLE = _cell(r"[-+−]?\d++")
ENDS_IN_ZERO = _cell(r"[^\x00.]*+\.\d\d0")


def truth(cell: str) -> bool | None:
    """`true` in any case, or Excel's word for it in another language."""
    return _TRUTHS.get(cell, _TRUTHS.get(cell.lower()))


def join(cells: Iterable[str]) -> str:
    return END.join(["", *cells, ""])


def first(pattern: re.Pattern[str], joined: str) -> str | None:
    found = pattern.search(joined)
    return found[1] if found else None


def first_misfit(joined: str, decimal: str) -> str | None:
    """The first cell that is not a number with this decimal mark."""
    fitting = _ALL[decimal].match(joined)
    assert fitting is not None
    start = fitting.end()
    return None if start == len(joined) else joined[start : joined.index(END, start)]


def standard(joined: str, decimal: str) -> str:
    """The numbers as Python spells them."""
    for grouping in _SPACES + ("," if decimal == "." else "."):
        joined = joined.replace(grouping, "")
    if "(" in joined or f"-{END}" in joined:
        joined = IN_ACCOUNTS.sub(lambda found: f"{END}-{found[1].strip('()-')}", joined)
    return joined.replace(decimal, ".").replace("−", "-")


def split(joined: str) -> list[str]:
    return joined.split(END)[1:-1]
