"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_IN_USE_SECONDS = 2.0


@contextlib.contextmanager
def errors_named(path: Path) -> Iterator[None]:
    """Puts `path` in each `OSError`. A failed write names no file, and users know no draft."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What the block writes takes the place of `path` when it ends. If it fails, nothing does."""
    with errors_named(path):
        if path.is_dir():  # Windows would say "Permission denied".
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with path.open("wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))  # A link keeps pointing to the file.
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        draft = target.with_name(f".fedlab-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as stream:
                with contextlib.suppress(OSError):  # No old file, or a disk with no modes.
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _replace(draft, target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while either file is open, as a new one briefly is in a virus scanner."""
    import tenacity  # Slow to import, and many programs save nothing.

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PermissionError),
        wait=tenacity.wait_fixed(0.05),
        stop=tenacity.stop_after_delay(_IN_USE_SECONDS),
        reraise=True,
    )
    try:
        retrying(os.replace, draft, target)
    except PermissionError as error:
        reason = f"{error.strerror} (if another program has the file open, close it there)"
        raise OSError(error.errno, reason) from None
