"""Starts workers as forks of one process that has imported TensorFlow, which saves 3 s for each.

Each is still a process of its own that runs the real module. The driver starts a small launcher,
as in a Windows venv, which hands over its pipes and ends as the worker does. Only Linux can fork
safely after these imports.
"""

import contextlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback

from fedlab.workers import hosting
from fedlab.workers.process import python_command

_LAUNCHER = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[2], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    status = int(server.recv(16))
sys.exit(status) if status >= 0 else os.kill(os.getpid(), -status)
"""


class Forker:
    """Its process starts at first use."""

    def __init__(self, resources):
        self._resources, self._address = resources, None
        self._lock = threading.Lock()
        self._python = _python()

    def command(self, module):
        """As `python -m module`. A test that changes how Python starts gets a new Python."""
        if sys.platform != "linux" or _python() != self._python:
            return python_command(module)
        with self._lock:
            self._address = self._address or self._start()
        return [sys.executable, "-IS", "-c", _LAUNCHER, self._address, module]

    def _start(self):
        address = f"{self._resources.enter_context(tempfile.TemporaryDirectory())}/socket"
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-P", __file__, str(listener.fileno())]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            options = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()]}
            self._resources.enter_context(subprocess.Popen(command, env=environment, **options))
        return address


def _python():
    return sys.executable, os.environ.get("PYTHONPATH")


def _serve(listener):
    """Until its standard input closes."""
    hosting.import_tensorflow_alone()
    import fedlab.runtime.stacks.local_stacks
    import fedlab.workers.server  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that no zombie is left.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as launcher:
            if os.fork() == 0:
                listener.close()
                try:
                    _supervise(launcher)
                finally:
                    os._exit(0)


def _supervise(launcher):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    for number, pipe in enumerate(socket.recv_fds(launcher, 1, 3)[1]):
        os.dup2(pipe, number)
        os.close(pipe)
    module, folder, environment = json.loads(launcher.makefile().readline())
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(OSError):
            launcher.sendall(str(status).encode())
        return
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
    try:
        runpy.run_module(module, run_name="__main__")
    except BaseException:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
