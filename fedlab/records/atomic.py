"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What the block writes takes the place of `path` when it ends. If it fails, nothing does."""
    if path.exists() and not path.is_file():  # A pipe must not be replaced, and a folder refuses.
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))  # A link keeps pointing to the file.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".fedlab-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            with contextlib.suppress(OSError):  # There is no old file, or the disk has no modes.
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # Users know no draft.
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
