"""Starts Pythons as forks of one process that has made the slow imports.

That saves 3 s for each worker, and 12 s for each process of pytest-xdist. Each is still a process
of its own that runs the real code. Its parent starts a small launcher, as in a Windows venv, which
hands over its pipes and ends as the fork does. Only Linux can fork safely after these imports.
"""

import contextlib
import gc
import importlib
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

from fedlab.workers import hosting
from fedlab.workers.process import python_command

CAN_FORK = sys.platform == "linux"

_LAUNCHER = """
import json, os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    server.sendall(json.dumps([*sys.argv[-2:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    status = int(server.recv(16))
sys.exit(status) if status >= 0 else os.kill(os.getpid(), -status)
"""


class Forker:
    """Its process starts at first use, unless it is given the address of one that runs.

    It imports `modules`, or else only what a worker does.
    """

    def __init__(self, resources, address=None, modules=()):
        self._resources, self.address, self._modules = resources, address, modules
        self._lock = threading.Lock()
        self._python = _python()

    def command(self, module):
        """As `python -m module`. A test that changes how Python starts gets a new Python."""
        if not CAN_FORK or _python() != self._python:
            return python_command(module)
        return [*self.python(), "-m", module]

    def python(self):
        """A command to end with `-m module` or `-c code`."""
        with self._lock:
            self.address = self.address or self._start()
        return [sys.executable, "-IS", "-c", _LAUNCHER, self.address]

    def _start(self):
        address = f"{self._resources.enter_context(tempfile.TemporaryDirectory())}/socket"
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-uP", __file__, str(listener.fileno()), *self._modules]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            options = {"stdin": subprocess.PIPE, "pass_fds": [listener.fileno()]}
            process = subprocess.Popen(command, env=environment, process_group=0, **options)
            self._resources.enter_context(process)
        return address


def _python():
    return sys.executable, os.environ.get("PYTHONPATH")


def _import(modules):
    if not modules:
        hosting.import_tensorflow_alone()
    gc.disable()
    for name in ["fedlab.runtime.stacks.local_stacks", "fedlab.workers.server", *modules]:
        with contextlib.suppress(ImportError):  # The tests that need it will say so.
            importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _serve(listener):
    """Until its standard input closes. It returns only in a fork, with that one's orders."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that no zombie is left.
    with listener:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as launcher:
                if os.fork() == 0:
                    listener.close()
                    return _supervise(launcher)
    os._exit(0)


def _supervise(launcher):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    for number, pipe in enumerate(socket.recv_fds(launcher, 1, 3)[1]):
        os.dup2(pipe, number)
        os.close(pipe)
    with launcher.makefile() as lines:
        orders = json.loads(lines.readline())
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(OSError):
            launcher.sendall(str(status).encode())
        os._exit(0)
    return orders


def _run(flag, program, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    # As in a new Python, each has random numbers of its own.
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if flag == "-m":
        runpy.run_module(program, run_name="__main__")
    else:
        exec(program, {"__name__": "__main__"})


if __name__ == "__main__":
    _import(sys.argv[2:])
    _run(*_serve(socket.socket(fileno=int(sys.argv[1]))))
