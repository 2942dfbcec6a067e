"""The program of a localhost worker. It lives for as long as the process that started it.

Its settings, with the token, come as one line of JSON on standard input, where other users of the
machine cannot read them.
"""

import json
import os
import sys
import threading
import time

READY = "fedlab worker is listening on port "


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


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    threading.Thread(target=_exit_when_orphaned, args=(os.getppid(),), daemon=True).start()

    # After the watchers have started, because importing TensorFlow takes seconds.
    from fedlab.remote.service import ExecutorService
    from fedlab.runtime.local_stacks import local_executor_factory
    from fedlab.workers.server import start_server

    service = ExecutorService(local_executor_factory(**settings["layout"]))
    server, port = start_server(service, settings["token"])
    print(f"\n{READY}{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
