"""What tests do in a different way on each operating system."""

import contextlib
import os
import signal
import sys
import tempfile
import threading

import pytest


def _can_link():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        os.symlink(__file__, os.path.join(folder, "link"))
        return os.path.islink(os.path.join(folder, "link"))
    return False


needs_symlinks = pytest.mark.skipif(not _can_link(), reason="Windows allows links only to admins.")


def bare_environment(**variables):
    """One in which no program can be found. On Windows, libraries need the other variables."""
    return {**(os.environ if sys.platform == "win32" else {}), "PATH": "", **variables}


def interrupt_main_thread():
    """As Ctrl-C does."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@contextlib.contextmanager
def full_disk(size):
    """The system refuses each write that would take a file past `size` bytes."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size.")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
