"""Makes a localhost worker end when its driver does, on each operating system.

A running worker watches its driver. A paused one runs no thread, so the system has to end it:

- On Linux, the worker asks the kernel for `SIGKILL` when its parent ends.
- On macOS, a paused process group gets `SIGHUP` when the parent of its leader ends.
- On Windows, the worker is in a job object, which ends it when the driver's handle closes.
"""

import ctypes
import functools
import os
import signal
import sys
import threading
import time
from typing import Any

import psutil

_POLL_SECONDS = 0.25


def has_ended(process: psutil.Process) -> bool:
    """A zombie has ended too: it only waits for its parent to read its exit status."""
    try:
        return not process.is_running() or (
            psutil.POSIX and process.status() == psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        return True


def end_with_driver(pid: int) -> None:
    """For the worker to call. Its parent may be a launcher, as in a Windows venv.

    It does not wait for its standard input to close: on Windows, importing NumPy hangs while
    another thread reads from that pipe.
    """
    if sys.platform == "linux":
        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_exit_after, args=(psutil.Process(pid),), daemon=True).start()


def _exit_after(driver: psutil.Process) -> None:
    while not has_ended(driver):
        time.sleep(_POLL_SECONDS)
    os._exit(0)


def end_with_this_process(pid: int) -> None:
    """For the driver to call, with a process that it has just started."""
    if sys.platform == "win32":
        process_set_quota_and_terminate = 0x0101
        handle = _call("OpenProcess", process_set_quota_and_terminate, False, pid)
        try:
            _call("AssignProcessToJobObject", _job(), handle)
        finally:
            _call("CloseHandle", handle)


if sys.platform == "win32":

    class _JobLimits(ctypes.Structure):
        """`JOBOBJECT_EXTENDED_LIMIT_INFORMATION` on 64 bits. Only `LimitFlags` is used."""

        _fields_ = (
            ("before", ctypes.c_uint8 * 16),
            ("flags", ctypes.c_uint32),
            ("after", ctypes.c_uint8 * 124),
        )

    @functools.cache
    def _job() -> ctypes.c_void_p:
        """Its handle stays open until this process ends."""
        extended_limit_information, kill_on_job_close = 9, 0x2000
        job, limits = _call("CreateJobObjectW", None, None), _JobLimits(flags=kill_on_job_close)
        where, size = ctypes.byref(limits), ctypes.sizeof(limits)
        _call("SetInformationJobObject", job, extended_limit_information, where, size)
        return job

    def _call(name: str, *arguments: Any) -> ctypes.c_void_p:
        """Calls a function of kernel32 that returns a handle or true, and 0 if it fails."""
        # Microsoft documents that a handle fits in 32 bits, so the default `int` result holds it.
        result = getattr(ctypes.WinDLL("kernel32", use_last_error=True), name)(*arguments)
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return ctypes.c_void_p(result)
