"""Takes a client's own error out of the text that Flower and Ray wrap around it."""

import re
from pathlib import PureWindowsPath

from fedlab.language import source

_WRAPPED = re.compile(r"<class '(?:[^']*?\.)?([^'.]+)'>:<'(.*)'>", re.DOTALL)
_FRAME = re.compile(r'^  File "(.+)", line (\d+).*\n(?: {4}.*\n)*', re.MULTILINE)
_RAISED_AGAIN = "\n\nThe above exception was the direct cause of the following exception:"


def cause_in(reason: str) -> str:
    """Such as `ValueError: bad batch (task.py, line 8)`. A text of any other form stays whole."""
    wrapped = _WRAPPED.search(reason)
    if not wrapped:
        return reason
    kind, text = wrapped.groups()
    traceback = text.rpartition(_RAISED_AGAIN)[0] if kind.startswith("RayTaskError") else ""
    frames = list(_FRAME.finditer(traceback))
    if not frames:
        return f"{kind}: {text}"
    cause = traceback[frames[-1].end() :]
    own = [frame.groups() for frame in frames if not source.is_installed(frame[1])]
    # That class of path knows both separators.
    return f"{cause} ({PureWindowsPath(own[-1][0]).name}, line {own[-1][1]})" if own else cause
