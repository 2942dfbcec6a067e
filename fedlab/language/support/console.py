"""Fits text to the encoding of the stream that it is printed to.

On Windows, output that goes to a file or a pipe has an encoding such as cp1252. That has no arrows
and no box lines, so `print` would raise an error.
"""

import sys
from typing import TextIO

_IN_ASCII = dict(zip("↓│├└─✓✗×·–—“”", 'v|+`-+xx---""', strict=True))
_IN_ASCII |= {"→": "->", "←": "<-", "…": "..."}


def fit(text: str, stream: TextIO | None = None) -> str:
    """`text`, with ASCII for each character that `stream`, by default stdout, cannot write."""
    encoding = getattr(stream or sys.stdout, "encoding", None) or "utf-8"
    lacking = (char for char in set(text) if not char.encode(encoding, "ignore"))
    return text.translate({ord(c): _IN_ASCII.get(c) or ascii(c)[1:-1] for c in lacking})
