"""A file's bytes as lines of text."""

import json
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
    try:
        text = content.decode(encoding) if encoding else _decoded(content, path, notices)
    except UnicodeDecodeError:
        raise _refusal(content, str(encoding), path) from None
    if "\0" in text:
        raise ValueError(
            f"{path} is not CSV text: row {_row_after(text[: text.index(chr(0))])} has a zero "
            "byte. If it is text, name its encoding, as in encoding='utf-16-le'."
        )
    # Joining files leaves marks in the middle, and DOS ends a file with Ctrl-Z.
    return _with_line_feeds(text.replace("\ufeff", "").removesuffix("\x1a"))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _row_after(start: str) -> int:
    return _with_line_feeds(start).count("\n") + 1


def _decoded(content: bytes, path: Path, notices: Notices) -> str:
    """By its byte order mark, or else as the first that fits: UTF-8, -16 or -32, then Western."""
    from bs4 import UnicodeDammit  # Slow to import, and only a file needs it.

    # Any bytes fit Latin-1. It keeps the library from guessing, which misreads short files.
    candidates = [json.detect_encoding(content), _WESTERN, "latin-1"]
    found = UnicodeDammit(content, user_encodings=candidates)
    used, marked = found.original_encoding, found.detector.sniffed_encoding
    if used == "latin-1" or marked not in (None, used):
        raise _refusal(content, marked or _WESTERN, path)
    if used == _WESTERN:
        notices.add(
            "encoding",
            f"{path} is not UTF-8 (see row {_first_bad_row(content, 'utf-8')}), so it is read as "
            "Windows-1252. If letters look wrong, pass its `encoding`. If they are right, pass "
            "encoding='windows-1252'.",
        )
    return found.unicode_markup or ""


def _refusal(content: bytes, encoding: str, path: Path) -> ValueError:
    return ValueError(
        f"{path}, row {_first_bad_row(content, encoding)}: this is not {encoding} text. Pass the "
        "file's `encoding`, or save the file as UTF-8."
    )


def _first_bad_row(content: bytes, encoding: str) -> int:
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        return _row_after(error.object[: error.start].decode(encoding, "replace"))
    return 1
