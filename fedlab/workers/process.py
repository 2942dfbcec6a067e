"""Starts, pauses and kills one worker process, and reads its output."""

import collections
import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psutil

from fedlab.language.errors import WorkerError
from fedlab.workers import lifetime
from fedlab.workers.child import READY, STARTED

_LINES_KEPT = 20
_LONGEST_LINE = 65_536
_STOP_SECONDS = 1.0

# Ctrl-C and Jupyter's interrupt go to our whole process group, so a worker gets its own. It must
# not get a new session instead, which macOS would not end: see `lifetime`.
_OWN_GROUP: dict[str, Any]
if sys.platform == "win32":
    _OWN_GROUP = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    _OWN_GROUP = {"process_group": 0}


def search_path() -> str:
    """A `PYTHONPATH` with which a worker finds fedlab, and data backends, where we would."""
    folders = [os.environ.get("PYTHONPATH", ""), *map(os.path.abspath, sys.path)]
    return os.pathsep.join(filter(None, folders))


def python_command(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", module]


class Process:
    """It begins to start when this is made.

    In a Windows venv, `python.exe` is a launcher that runs the real Python as its child, and exits
    with that child's status. So the worker reports its own pid, and that one is paused or killed.
    """

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        self.name = name
        self.is_listening = self.is_paused = self._is_killed = False
        self._worker: psutil.Process | None = None
        self._reported = threading.Event()  # It has given its pid, or it has ended.
        self._pausing = threading.Lock()
        self._settled = threading.Event()  # It is listening, or it has ended.
        self._last_lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        started: concurrent.futures.Future[subprocess.Popen[bytes]] = concurrent.futures.Future()
        self._monitor = threading.Thread(
            target=self._run, args=(started,), name=f"fedlab-{name}", daemon=True
        )
        self._monitor.start()
        try:
            self._popen = started.result()
        except OSError as error:
            raise WorkerError(f"Could not start {name}: {error}") from None
        except BaseException:
            started.add_done_callback(lambda done: done.result().kill())
            raise
        assert self._popen.stdin
        # If it has died already, `wait_until_ready` says how.
        with contextlib.suppress(OSError), self._popen.stdin as pipe:
            line = json.dumps({**config, "driver": os.getpid()}, default=int)
            pipe.write(f"{line}\n".encode())

    @property
    def pid(self) -> int:
        return (self._worker or self._popen).pid

    @property
    def ending(self) -> str | None:
        status = self._popen.poll()
        if status is None:
            return None
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        return "was killed" if self._is_killed else f"exited with status {status}"

    def kill(self) -> None:
        if self._popen.poll() is None:
            self._is_killed = True
        if self._worker:
            _kill(self._worker)
        else:
            self._popen.kill()
        self._popen.wait()
        if self._monitor is not threading.current_thread():
            self._monitor.join(1.0)

    def pause(self) -> None:
        self._reported.wait()
        with self._pausing, contextlib.suppress(psutil.NoSuchProcess):
            if self.is_paused or not self._worker:  # Windows would need a resume for each pause.
                return
            self._worker.suspend()
            self.is_paused = True
            deadline = time.monotonic() + _STOP_SECONDS  # Its threads stop a moment later.
            while self._worker.status() != psutil.STATUS_STOPPED and time.monotonic() < deadline:
                time.sleep(0.001)

    def resume(self) -> None:
        with self._pausing, contextlib.suppress(psutil.NoSuchProcess):
            if self._worker:
                self._worker.resume()
            self.is_paused = False

    def _run(self, started: concurrent.futures.Future[subprocess.Popen[bytes]]) -> None:
        """Starts the process and outlives it: Linux ends it with the thread that started it."""
        try:
            popen = subprocess.Popen(
                python_command("fedlab.workers.child"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": search_path(), "PYTHONIOENCODING": "utf-8"},
                **_OWN_GROUP,
            )
        except Exception as error:
            started.set_exception(error)
            return
        # It may have ended already. Otherwise it still ends with us, unless it is paused then.
        with contextlib.suppress(OSError):
            lifetime.end_with_this_process(popen.pid)
        started.set_result(popen)
        assert popen.stdout
        with popen.stdout as output:
            while raw := output.readline(_LONGEST_LINE):
                self._read_line(raw.decode(errors="replace").rstrip())
        popen.wait()
        self._reported.set()
        self._settled.set()

    def _read_line(self, line: str) -> None:
        if self.is_listening:
            with contextlib.suppress(OSError, ValueError):
                print(f"[{self.name}] {line}", file=sys.stderr)
        elif line.startswith(STARTED):
            with contextlib.suppress(psutil.NoSuchProcess):
                self._worker = psutil.Process(int(line.removeprefix(STARTED)))
                if self._is_killed:  # Only its launcher was known then.
                    _kill(self._worker)
            self._reported.set()
        elif line == READY:
            self.is_listening = True
            self._settled.set()
        elif line:
            self._last_lines.append(line)

    def _failure(self, problem: str | None) -> WorkerError:
        output = "".join(f"\n  {line}" for line in list(self._last_lines))
        return WorkerError(
            f"Could not start {self.name}: it {problem}. "
            + (f"Its last output was:{output}" if output else "It printed nothing.")
        )


def _kill(process: psutil.Process) -> None:
    # Windows denies access to a process that is ending.
    with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        process.kill()


def wait_until_ready(processes: Sequence[Process], seconds: float) -> None:
    """Raises as soon as any of them has failed."""
    deadline = time.monotonic() + seconds
    while starting := [process for process in processes if not process.is_listening]:
        for process in starting:
            if process._settled.is_set() and not process.is_listening:
                raise process._failure(process.ending)
        if time.monotonic() > deadline:
            raise starting[0]._failure(f"was not ready after {seconds:g} s")
        starting[0]._settled.wait(0.05)
