"""A worker process, from the side of the driver that starts it."""

import collections
import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from fedlab.language.errors import WorkerError
from fedlab.workers.child import READY

_LINES_KEPT = 20
_LONGEST_LINE = 65_536


class Worker:
    """A process that runs clients. It begins to start when this is made."""

    def __init__(self, name: str, layout: Mapping[str, Any]) -> None:
        self.name = name
        self._token = secrets.token_urlsafe(32)
        self._port: int | None = None
        self._settled = threading.Event()  # It is listening, or it has ended.
        self._last_lines: collections.deque[str] = collections.deque(maxlen=_LINES_KEPT)
        # The worker must find fedlab wherever this process found it.
        search = [os.environ.get("PYTHONPATH", ""), *map(os.path.abspath, sys.path)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fedlab.workers.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search))},
                start_new_session=True,  # Ctrl-C and Jupyter's interrupt signal the whole group.
            )
        except OSError as error:
            raise WorkerError(f"Could not start {name}: {error}") from None
        self._reader = threading.Thread(target=self._read, name=f"fedlab-{name}", daemon=True)
        self._reader.start()
        assert self._process.stdin
        with contextlib.suppress(OSError):  # If it has died already, `wait_until_ready` says how.
            settings = json.dumps({"token": self._token, "layout": dict(layout)}, default=int)
            self._process.stdin.write(f"{settings}\n".encode())
            self._process.stdin.flush()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self._port}"

    @property
    def _state(self) -> str:
        status = self._process.poll()
        if status is None:
            return "running"
        if status < 0:
            return f"ended by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def kill(self) -> None:
        """Ends the process at once. Later calls run on the other workers."""
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        if self._reader is not threading.current_thread():
            self._reader.join(1.0)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while raw := output.readline(_LONGEST_LINE):
                line = raw.decode(errors="replace").rstrip()
                if self._port is not None:  # Such as what `tf.print` writes.
                    with contextlib.suppress(OSError, ValueError):
                        print(f"[{self.name}] {line}", file=sys.stderr)
                elif line.startswith(READY):
                    self._port = int(line.removeprefix(READY))
                    self._settled.set()
                elif line:
                    self._last_lines.append(line)
        self._process.wait()
        self._settled.set()

    def _failure(self, problem: str) -> WorkerError:
        output = "".join(f"\n  {line}" for line in list(self._last_lines))
        return WorkerError(
            f"Could not start {self.name}: it {problem}. "
            + (f"Its last output was:{output}" if output else "It printed nothing.")
        )

    def __repr__(self) -> str:
        return f"<{self.name}: pid {self.pid} at {self.address}, {self._state}>"


def wait_until_ready(workers: list[Worker], seconds: float) -> None:
    """Raises as soon as any of them has failed."""
    deadline = time.monotonic() + seconds
    while starting := [worker for worker in workers if worker._port is None]:
        for worker in starting:
            if worker._settled.is_set() and worker._port is None:
                raise worker._failure(worker._state)
        if time.monotonic() > deadline:
            raise starting[0]._failure(f"was not ready after {seconds:g} s")
        starting[0]._settled.wait(0.05)
