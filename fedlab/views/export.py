"""Saves a trace in the format that a file's suffix asks for."""

import os
from pathlib import Path

from fedlab.records import atomic
from fedlab.records.log import RunLog
from fedlab.records.tracefile import files
from fedlab.views import chrome

PAGE_SUFFIXES = (".html", ".htm")
CHROME_SUFFIX = ".json"
_REPORT_END = b"\n<!-- A fedlab report -->\n"
_PICTURE_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".txt", ".jpg", ".jpeg", ".gif")


def save(log: RunLog, path: str | os.PathLike[str], values: bool = True) -> None:
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix in _PICTURE_SUFFIXES:
        raise ValueError(
            f"A trace is not one picture, so it cannot be saved as {file.name!r}. Save one "
            "picture, as in trace.timeline().save('run.png'), "
            "or end the name in .fedtrace, .html or .json."
        )
    if not values:
        log = files.without_values(log)
    with atomic.replacing(file) as stream:
        if suffix in PAGE_SUFFIXES:
            from fedlab.views.explorer.report import report_html

            page = report_html(log, file.stem)
            stream.write(page.encode(errors="backslashreplace") + _REPORT_END)
        elif suffix == CHROME_SUFFIX:
            chrome.write(log.runs, stream)
        else:
            files.write(log, stream)


def is_export(file: Path) -> bool:
    """Whether `save` wrote this report or Chrome trace."""
    with file.open("rb") as stream:
        if stream.read(len(chrome.MARK)) == chrome.MARK:
            return True
        stream.seek(max(0, file.stat().st_size - len(_REPORT_END)))
        return stream.read() == _REPORT_END
