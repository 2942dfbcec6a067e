"""Tells the user what a log drops, the first time that it drops such a thing."""

from collections.abc import Hashable

from fedlab.language import source
from fedlab.records import rounds
from fedlab.records.model import Run

MEMORY = (
    "to stay within max_bytes",
    "To keep more, use fl.trace(max_bytes=2**30), or in a notebook fl.history().max_bytes = 2**30.",
)
NO_DISK = (
    "to stay within max_bytes",
    "To keep them on disk, use fl.trace(max_disk_bytes=2**34), or in a notebook "
    "fl.history().max_disk_bytes = 2**34.",
)
DISK = (
    "to stay within max_disk_bytes",
    "To keep more, use fl.trace(max_disk_bytes=2**36), or in a notebook "
    "fl.history().max_disk_bytes = 2**36.",
)
FULL = (
    "because the disk has no room",
    "Free some space, or name a larger disk in `path` or the environment variable TMPDIR.",
)

Cause = tuple[str, str]
"""Why, and what to do."""

_WHAT_STAYS = "Norms, minima, maxima and counts of NaN stay."
_TEXTS = {
    "values": "The trace dropped the values of {call} {why}, and will drop more. " + _WHAT_STAYS,
    "events": "The trace dropped the events of {call} {why}, and will drop more. Counts stay.",
    "call": "The trace dropped {call} altogether {why}, and will drop more of its oldest calls.",
    "too large": "The trace left out some values of {call} {why}. " + _WHAT_STAYS,
    "too many": "The trace left out the later events of {call} {why}. Counts stay.",
    "datasets": "The trace let go of datasets of {call} {why}, and could not copy them to disk. "
    "It can replay such a call only while your program still has them.",
    "functions": "The trace dropped the functions and datasets of {call} {why}, and will drop "
    "more. Such a call keeps its tensors, but cannot be replayed.",
    "file": "The trace's file lacks the values of {call} {why}, and will lack more. " + _WHAT_STAYS,
    "end": "The recording ends before {call} {why}. Its file has all earlier calls, and the run "
    "goes on.",
}
_OF_EACH_COMPUTATION = ("too large", "too many")


class Losses:
    """They are noted while the log is locked, and announced afterwards."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._pending: list[str] = []

    def note(self, kind: str, run: Run, cause: Cause) -> None:
        key = kind, cause, run.name if kind in _OF_EACH_COMPUTATION else None
        if key not in self._seen:
            self._seen.add(key)
            text = _TEXTS[kind].format(call=rounds.which_call(run), why=cause[0])
            self.say(f"{text} {cause[1]}".strip())

    def say(self, message: str) -> None:
        self._pending.append(message)

    def forget(self) -> None:
        """After a limit has changed, reaching it is news again."""
        self._seen.clear()

    def announce(self) -> None:
        pending, self._pending = self._pending, []
        for message in pending:
            source.warn(message)
