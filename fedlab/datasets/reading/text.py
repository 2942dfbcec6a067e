"""A file's bytes as lines of text."""

import json
from pathlib import Path

from fedlab.datasets.reading.notices import Notices

MAX_BYTES = 500_000_000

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
    text = _decode(content, encoding, path, notices)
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


def _decode(content: bytes, given: str | None, path: Path, notices: Notices) -> str:
    """Libraries that guess from the letters misread short files, so this goes by the bytes."""
    encoding = given or json.detect_encoding(content)  # UTF-8, 16 or 32; it suits any text.
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        row = _row_after(error.object[: error.start].decode(encoding, "replace"))
    if given or encoding != "utf-8":
        raise ValueError(
            f"{path}, row {row}: this is not {encoding} text. Pass the file's `encoding`, or save "
            "the file as UTF-8."
        )
    text = _decode(content, "windows-1252", path, notices)  # What Excel saves in the West.
    if "\0" not in text:
        notices.add(
            "encoding",
            f"{path} is not UTF-8 (see row {row}), so it is read as Windows-1252. If letters look "
            "wrong, pass its `encoding`. If they are right, pass encoding='windows-1252'.",
        )
    return text
