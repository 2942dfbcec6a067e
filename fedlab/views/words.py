"""Short, safe wording for what pictures mention: text of any origin, clients, times and calls."""

import collections
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

from fedlab.language.errors import count_of
from fedlab.language.programs.steps import Op
from fedlab.records.model import INTERRUPTED, OPS, Run

# XML forbids some of these, terminals obey others, and the rest reorder the text around them.
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
_HIDDEN = frozenset("\ufffe\uffff\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")

UNRECORDED = (
    "A trace of a worker, or of executors that you call directly, has operations but no values. "
    "See tree(), calls(), timeline() and events."
)


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out as Python does."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char in _HIDDEN or unicodedata.category(char) in _UNPRINTABLE else char
        for char in text
    )


def columns(text: str) -> int:
    """How wide `text` is, where an East Asian character counts twice."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def clip(text: str, width: int, tail: int = 0) -> str:
    """At most `width` columns of `text`. Its last `tail` characters follow the ellipsis."""
    text = printable(text)
    if columns(text) <= width:
        return text
    end = text[len(text) - min(tail, width // 3) :] if tail else ""
    start = text[:width]
    while start and columns(start + end) >= width:
        start = start[:-1]
    return f"{start}…{end}"


def label(client: Hashable, width: int = 18) -> str:
    # Labels often differ only at their end, as in `hospital_017`.
    return clip(str(client), width, tail=4) or "''"


def held(clients: Sequence[Hashable], positions: range, width: int = 28) -> str:
    """The clients at `positions`: `ann, bo`, or `0 … 249 (250)` where they are too many."""
    if not positions:
        return "no clients"

    def at(position: int, room: int) -> str:
        return label(clients[position] if position < len(clients) else position, room)

    if len(positions) <= 5:
        listed = ", ".join(at(position, width) for position in positions)
        if columns(listed) <= width:
            return listed
    room = max(6, (width - 8) // 2)
    return f"{at(positions[0], room)} … {at(positions[-1], room)} ({len(positions):,})"


def some(names: Iterable[str], most: int = 3) -> str:
    """The distinct names, cut short after `most`."""
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def tally(names: Iterable[str], most: int = 3) -> str:
    """The commonest names with their counts: `add ×900, scale ×2`."""
    counts = collections.Counter(names).most_common()
    return some((clip(name, 24) + times(count) for name, count in counts), most)


def times(count: int) -> str:
    return f" ×{count:,}" if count > 1 else ""


def operations(counts: collections.Counter[Op]) -> str:
    return ", ".join(f"{counts[op]:,} {op}" for op in OPS if counts[op]) or "no operations"


def number(value: float | complex, digits: int) -> str:
    return f"{value:.{digits}g}".replace("nan", "NaN").replace("inf", "Inf")


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.1f} s"
    milliseconds = max(seconds, 0.0) * 1000
    return f"{milliseconds:.0f} ms" if milliseconds >= 10 else f"{milliseconds:.1f} ms"


def gist(error: str, width: int) -> str:
    """As much of an error message as fits on one line."""
    lines = [" ".join(line.split()) for line in error[: width * 8].splitlines() if line.strip()]
    closed = [line if line[-1] in ".,:;!?" else f"{line} ·" for line in lines[:-1]]
    return clip(" ".join(closed + lines[-1:]), width)


def ending(error: str | None) -> str:
    """How something with this error ended, as a label: `failed` or `interrupted`."""
    return "interrupted" if error == INTERRUPTED else "failed"


def ended(error: str | None) -> str:
    """The same as a verb: `failed` or `was interrupted`."""
    return "was interrupted" if error == INTERRUPTED else "failed"


def call_error(run: Run) -> str | None:
    """Its error. An interrupt has no message, so it gets the line that was running."""
    if run.error == INTERRUPTED and run.source:
        return f"{INTERRUPTED} at {run.source.quote()}"
    return run.error


def call_name(run: Run) -> str:
    return f"{clip(run.name, 40)}, {run.round_text}"


def call_facts(run: Run, origin: bool = False) -> str:
    """The context, the clients, the attempts and the time of a call."""
    attempts = len(run.attempts)
    clients = count_of(len(run.clients), "client") if run.clients else "no clients"
    if run.dropped_out:
        clients = f"{len(run.clients):,} of {len(run.clients) + len(run.dropped_out):,} clients"
    if origin and run.clients_from:
        clients += f", counted from {clip(run.clients_from, 60)}"
    facts = [
        clip(run.context, 48),
        clients,
        count_of(attempts, "attempt") if attempts > 1 else "",
        duration(run.duration),
    ]
    return " · ".join(filter(None, facts))
