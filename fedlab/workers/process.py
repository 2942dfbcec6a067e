"""One life of a worker process, from the side of the driver that starts it."""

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

from fedlab.language.errors import WorkerError
from fedlab.workers.child import READY

_LINES_KEPT = 20
_LONGEST_LINE = 65_536


def search_path() -> str:
    """A `PYTHONPATH` with which a worker finds fedlab, and data backends, where we would."""
    folders = [os.environ.get("PYTHONPATH", ""), *map(os.path.abspath, sys.path)]
    return os.pathsep.join(filter(None, folders))


class Process:
    """It begins to start when this is made."""

    def __init__(self, name: str, orders: Mapping[str, Any]) -> None:
        self.name = name
        self.is_listening = self.is_paused = False
        self._settled = threading.Event()  # It is listening, or it has ended.
        self._last_lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        started: concurrent.futures.Future[subprocess.Popen[bytes]] = concurrent.futures.Future()
        self._keeper = threading.Thread(
            target=self._keep, args=(started,), name=f"fedlab-{name}", daemon=True
        )
        self._keeper.start()
        try:
            self._popen = started.result()
        except OSError as error:
            raise WorkerError(f"Could not start {name}: {error}") from None
        except BaseException:
            started.add_done_callback(lambda done: done.result().kill())
            raise
        assert self._popen.stdin
        with contextlib.suppress(OSError):  # If it has died already, `wait_until_ready` says how.
            line = json.dumps({**orders, "parent": os.getpid()}, default=int)
            self._popen.stdin.write(f"{line}\n".encode())
            self._popen.stdin.flush()

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def ending(self) -> str | None:
        status = self._popen.poll()
        if status is not None and status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        return None if status is None else f"exited with status {status}"

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()
        assert self._popen.stdin
        with contextlib.suppress(OSError):
            self._popen.stdin.close()
        if self._keeper is not threading.current_thread():
            self._keeper.join(1.0)

    def pause(self) -> None:
        self._popen.send_signal(signal.SIGSTOP)
        self.is_paused = True
        if sys.platform == "linux":  # Its threads stop a moment after the signal is sent.
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self._popen.send_signal(signal.SIGCONT)
        self.is_paused = False

    def _keep(self, started: concurrent.futures.Future[subprocess.Popen[bytes]]) -> None:
        """Starts the process and outlives it: Linux ends it with the thread that started it."""
        try:
            popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "fedlab.workers.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": search_path()},
                # Ctrl-C and Jupyter's interrupt signal our whole group. And unlike a new session,
                # a new group that is paused is hung up on when it is orphaned, also on macOS.
                process_group=0,
            )
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(popen)
        assert popen.stdout
        with popen.stdout as output:
            while raw := output.readline(_LONGEST_LINE):
                self._hear(raw.decode(errors="replace").rstrip())
        popen.wait()
        self._settled.set()

    def _hear(self, line: str) -> None:
        if self.is_listening:
            with contextlib.suppress(OSError, ValueError):
                print(f"[{self.name}] {line}", file=sys.stderr)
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
