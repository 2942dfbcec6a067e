"""Silences native libraries, which write their warnings straight to the file descriptor."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def silenced_stderr() -> Iterator[None]:
    """It covers the whole process, so keep the block short."""
    try:
        saved = os.dup(2)
    except OSError:  # The process has no stderr.
        yield
        return
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
