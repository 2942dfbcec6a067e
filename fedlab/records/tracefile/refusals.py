"""Why a file is not opened as a trace."""

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence

from fedlab.records import footprint
from fedlab.records.model import Run

JSON_GROWTH = 8  # Python's objects take about this many times the bytes of their JSON.
# What zipfile and json raise on nonsense, beside our own checks.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, ArithmeticError),
)

_CLIENT_BYTES = 200  # What a question about a call takes for each client.
_FOREIGN: dict[bytes | tuple[bytes, ...], str] = {
    b"\x80": "a Python pickle, which fedlab never opens",
    b"<": "an HTML report or another page, which opens in a browser",
    (b"{", b"["): "JSON, such as a Chrome trace, which opens in Perfetto",
    b"\x1f\x8b": "a gzip archive, which has to be unpacked first",
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the file",
}


class TraceFileError(ValueError):
    """A file cannot be read as a trace. The message says why."""


def check_start(head: bytes, name: str) -> None:
    if not head:
        raise TraceFileError(f"{name} is empty. It may not have been copied in full.")
    if not b"PK".startswith(head[:2]):
        start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        what = next(
            (f": it is {is_}" for mark, is_ in _FOREIGN.items() if start.startswith(mark)), ""
        )
        raise TraceFileError(
            f"{name} is not a .fedtrace file{what}. Make one with trace.save('run.fedtrace')."
        )


def truncated(name: str) -> TraceFileError:
    return TraceFileError(
        f"{name} is truncated or damaged: it starts as a zip archive, but does not end as one. "
        "Copy or save it again."
    )


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Whatever goes wrong in the block is damage to that file."""
    try:
        yield
    except TraceFileError:
        raise
    except DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        cause = ascii(cause[:300] or "a part of it ends too soon")[1:-1].replace("\\'", "'")
        raise TraceFileError(f"{name} is damaged ({cause}). Copy or save it again.") from None


def parsed_size(text: bytes) -> int:
    """JSON of nothing but brackets grows far more than ours does."""
    return len(text) + 72 * (text.count(b"{") + text.count(b"[")) + 40 * text.count(b",")


def size_in_use(runs: Sequence[Run]) -> int:
    """A few bytes can claim millions of clients, which cost nothing until a question is asked."""
    most = [len(run.clients) for run in runs]
    for run in runs:
        most += [record.positions.stop for record in run.executors.values()]
        most += [event.positions.stop for event in run.events]
    held = sum(footprint.of_summaries(run) + 8 * len(run.clients) for run in runs)
    return held + _CLIENT_BYTES * max(most, default=0)


def check_size(needed: int, max_bytes: float, name: str) -> None:
    if needed > max_bytes:
        raise TraceFileError(
            f"{name} is too large: it would take about {needed:,} bytes of memory, and the limit "
            f"is {max_bytes:,.0f}. If you trust it, raise max_bytes (--max-bytes for fedlab view)."
        )
