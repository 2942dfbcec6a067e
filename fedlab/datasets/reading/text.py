"""A file's bytes as lines of text."""

import json
import re
from pathlib import Path

from fedlab.datasets.reading.notices import Notices

MAX_BYTES = 500_000_000

_WESTERN = "windows-1252"  # What Excel saves in western Europe and the Americas.
_UNICODE = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_EMPTY = (b"", *("\ufeff".encode(name) for name in _UNICODE))
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF document",
}


def check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{path} is larger than the limit of {MAX_BYTES / 1e6:,.0f} MB. Read a part of it with "
            "pandas, and use from_dataframe."
        )


def read(path: Path, encoding: str | None, notices: Notices) -> str:
    """The text, with every line ended by a line feed."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. For a file per client, use from_folder.")
    size = path.stat().st_size
    check_size(size, path)
    with path.open("rb") as stream:
        content = stream.read(size or MAX_BYTES + 1)  # A pipe has no size beforehand.
    check_size(len(content), path)
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise ValueError(f"{path} is {kind}, not CSV text. Save or unpack it as CSV.")
    if content in _EMPTY:  # The library would log that it cannot decode these.
        return ""
    used = encoding or _encoding_of(content)
    try:
        text = content.decode(used)
    except UnicodeDecodeError as error:
        row = _row_after(error.object[: error.start].decode(used, "replace"))
        raise ValueError(
            f"{path}, row {row}: this is not {used} text. Pass the file's `encoding`, or save the "
            "file as UTF-8."
        ) from None
    if "\0" in text:
        raise ValueError(
            f"{path} is not CSV text: row {_row_after(text[: text.index(chr(0))])} has a zero "
            "byte. If it is text, name its encoding, as in encoding='utf-16-le'."
        )
    if used == _WESTERN and not encoding:
        # That handler turns each byte that is not UTF-8 into a surrogate.
        valid = re.split("[\udc80-\udcff]", content.decode(errors="surrogateescape"), maxsplit=1)[0]
        notices.add(
            "encoding",
            f"{path} is not UTF-8 (see row {_row_after(valid)}), so it is read as Windows-1252. If "
            "letters look wrong, pass its `encoding`. If they are right, pass "
            "encoding='windows-1252'.",
        )
    # Joining files leaves marks in the middle, and DOS ends a file with Ctrl-Z.
    return _with_line_feeds(text.replace("\ufeff", "").removesuffix("\x1a"))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _row_after(start: str) -> int:
    return _with_line_feeds(start).count("\n") + 1


def _encoding_of(content: bytes) -> str:
    """That of the byte order mark, or else the first that fits: UTF-8, -16 or -32, then Western."""
    from bs4 import UnicodeDammit  # Slow to import, and only a file needs it.

    # Any bytes fit Latin-1. It keeps the library from guessing, which misreads short files.
    candidates = [json.detect_encoding(content), _WESTERN, "latin-1"]
    found = UnicodeDammit(content, user_encodings=candidates)
    used = found.detector.sniffed_encoding or found.original_encoding
    return _WESTERN if used in (None, "latin-1") else used
