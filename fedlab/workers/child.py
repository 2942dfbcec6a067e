"""The program of a localhost worker. It lives for as long as the process that started it.

Its orders, with the tokens, come as one line of JSON on standard input, where other users of the
machine cannot read them.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
import warnings
from typing import Any

from fedlab.workers import hosting

READY = "fedlab worker is listening"
_PR_SET_PDEATHSIG = 1


def _exit_when_input_closes() -> None:
    # Not `sys.stdin`: its lock would abort the interpreter if the main thread ended first.
    while os.read(0, 1024):
        pass
    os._exit(0)


def _exit_when_orphaned(parent: int) -> None:
    # A fork of the parent holds the pipe open too, so its closing is not enough.
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _end_with(parent: int) -> None:
    if sys.platform == "linux":  # A paused process runs no thread, so the kernel has to end it.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    threading.Thread(target=_exit_when_orphaned, args=(parent,), daemon=True).start()


def _aggregator(settings: hosting.Settings, below: list[dict[str, Any]]) -> Any:
    """A service whose own stack is remote."""
    hosting.import_tensorflow_alone()
    from fedlab.remote.service import ExecutorService
    from fedlab.runtime.remote_stacks import remote_executor_factory_from_stubs
    from fedlab.workers.connecting import AddressedStub

    warnings.filterwarnings("ignore", "Cannot reach")  # The driver watches them too, and says so.
    workers = [AddressedStub(**worker) for worker in below]
    factory = remote_executor_factory_from_stubs(workers, max_fanout=settings.max_fanout)
    assert settings.max_value_bytes
    return ExecutorService(factory, share_values=True, max_value_bytes=settings.max_value_bytes)


def main() -> None:
    orders = json.loads(sys.stdin.buffer.readline())
    _end_with(orders["parent"])  # First, because importing TensorFlow takes seconds.
    settings, below = hosting.Settings(**orders["settings"]), orders["below"]
    try:
        service = _aggregator(settings, below) if below else hosting.make_service(settings)
    except ValueError as error:
        sys.exit(str(error))
    from fedlab.workers.server import start_server

    server, _ = start_server(
        service, orders["token"], orders["address"], is_reserved=orders["is_reserved"]
    )
    print(f"\n{READY}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
