"""When a worker ends, also with a launcher between it and its driver, as in a Windows venv."""

import concurrent.futures
import re
import shlex
import subprocess
import sys

import psutil
import pytest

import fedlab as fl
from fedlab.workers.lifetime import has_ended
from tests.support.programs import total
from tests.workers.support import eventually, open_files


@pytest.fixture
def launcher(tmp_path):
    """A program that runs Python as its child, and waits for it."""
    if sys.platform == "win32":
        if sys.prefix == sys.base_prefix:
            pytest.skip("Only a venv has a launcher.")
        return sys.executable
    script = tmp_path / "python"
    script.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    script.chmod(0o700)
    return str(script)


def test_a_fresh_worker_behind_a_launcher_is_paused_resumed_and_ended(launcher, monkeypatch):
    monkeypatch.setattr(sys, "executable", launcher)
    files, children = open_files(psutil.Process()), set(psutil.Process().children())
    with concurrent.futures.ThreadPoolExecutor(1) as thread:  # It must outlive this thread.
        context = thread.submit(fl.contexts.localhost, 1, rpc_mode="STREAMING").result()
    (worker,) = context.workers
    process = psutil.Process(worker.pid)
    with context:
        assert total([1, 2]) == 3
        assert worker.pid == worker._stub.status().pid
        assert process.parent().parent() == psutil.Process()
        assert worker._token not in f"{process.cmdline()} {process.environ()}"
        if sys.platform == "linux":  # It leaves out what TensorFlow does not need.
            libraries = " ".join(mapped.path for mapped in process.memory_maps())
            assert "tensorflow" in libraries
            assert not re.search(r"/(jaxlib|scipy|pandas|sklearn)/", libraries)
        worker.pause()
        worker.pause()
        assert worker.live_values is None and worker._stub.status() is None
        worker.resume()
        assert total([3, 4]) == 7
        worker.pause()
    assert has_ended(process) and set(psutil.Process().children()) <= children
    assert "was killed" in repr(worker)
    if sys.platform != "win32":  # Windows counts each lock and thread as a handle too.
        assert open_files(psutil.Process()) <= files + 4  # gRPC's own, made at its first use.
    with pytest.raises(RuntimeError, match="its context is closed"):
        worker.restart()


DRIVER = """
import os, sys
from fedlab.workers.process import Process
sys.executable = sys.argv[1]
config = {"settings": {"name": "w"}, "below": [], "token": "t", "address": "127.0.0.1:0"}
paused, running = (Process("w", config | {"is_reserved": False}) for _ in range(2))
paused.pause()
running.pause()
running.resume()
print(os.getpid(), paused.pid, running.pid, flush=True)
input()
"""


@pytest.mark.parametrize("has_launcher", [False, True])
def test_workers_end_when_their_driver_is_killed_even_if_paused(has_launcher, launcher):
    command = [sys.executable, "-c", DRIVER, launcher if has_launcher else sys.executable]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # In a session of its own, as a notebook's kernel is.
    with subprocess.Popen(command, start_new_session=True, **pipes) as started:
        driver, *workers = (psutil.Process(int(pid)) for pid in started.stdout.readline().split())
        assert psutil.WINDOWS or workers[0].status() == psutil.STATUS_STOPPED
        driver.kill()
        assert eventually(lambda: all(map(has_ended, workers)))  # The driver is not reaped yet.


def test_a_running_worker_needs_no_help_from_the_system_to_end():
    watcher = (
        "import sys, time; from fedlab.workers import lifetime; "
        "lifetime.end_with_driver(int(sys.argv[1])); print(flush=True); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as driver:
        command = [sys.executable, "-c", watcher, str(driver.pid)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            assert worker.stdout.readline() and worker.poll() is None
            driver.kill()
            assert worker.wait(60) == 0
