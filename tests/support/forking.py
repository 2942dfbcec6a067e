"""Starts Pythons as forks of one process that has made the slow imports.

That saves 3 s for each worker, and 12 s for each process of pytest-xdist. Each is still a process
of its own that runs the real code. Its parent starts a small launcher, as in a Windows venv, which
hands over its pipes and its signals, and ends as the fork does. Only Linux can fork safely after
these imports.
"""

import contextlib
import gc
import importlib
import io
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
with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[2:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: server.send(bytes([number])))
    status = int(server.recv(16))
if status in (-signal.SIGINT, -signal.SIGTERM):
    signal.signal(-status, signal.SIG_DFL)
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

    def for_a_kernel(self):
        """Code with which another process starts its workers in the same way."""
        command = self.command("fedlab.workers.child")
        return f"import fedlab.workers.process as p; p.python_command = lambda _: {command!r}"

    def python(self):
        """A command to end with `-m module` or `-c code`, and their arguments."""
        if not CAN_FORK:
            return [sys.executable]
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
    """Gives the variables that the imports have added to the environment."""
    before = set(os.environ)
    if not modules:
        hosting.import_tensorflow_alone()
    gc.disable()
    importlib.import_module("fedlab.graphs").load_tensorflow()
    for name in ["fedlab.runtime.stacks.local_stacks", "fedlab.workers.server", *modules]:
        with contextlib.suppress(ImportError):  # The tests that need it will say so.
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
    return {name: os.environ[name] for name in os.environ.keys() - before}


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
    with launcher.makefile("rb") as heard:
        orders = json.loads(heard.readline())
        if pid := os.fork():
            threading.Thread(target=_pass_signals, args=(heard, pid)).start()
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            with contextlib.suppress(OSError):
                launcher.sendall(str(status).encode())
            os._exit(0)
    return orders


def _pass_signals(heard, pid):
    with contextlib.suppress(OSError):
        while number := heard.read(1):
            os.kill(pid, ord(number))
        os.kill(pid, signal.SIGKILL)  # The launcher was killed.


def _run(added, arguments, folder, environment):
    flag, program, *sys.argv[1:] = arguments[arguments[0] == "-u" :]  # It is always unbuffered.
    # The old streams remember whether their files could seek.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__ = [
        io.TextIOWrapper(io.FileIO(number, "w", closefd=False), "utf-8", errors, write_through=True)
        for number, errors in [(1, "strict"), (2, "backslashreplace")]
    ]
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(added | environment)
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
    _run(_import(sys.argv[2:]), *_serve(socket.socket(fileno=int(sys.argv[1]))))
