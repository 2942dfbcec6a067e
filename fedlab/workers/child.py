"""The program of a localhost worker. It lives for as long as its driver.

Its settings, with the tokens, come as one line of JSON on standard input, where other users of the
machine cannot read them.
"""

import json
import os
import sys
import warnings
from typing import Any

from fedlab.workers import hosting, lifetime

STARTED = "fedlab worker has pid "
READY = "fedlab worker is listening"


def _aggregator(settings: hosting.Settings, below: list[dict[str, Any]]) -> Any:
    """A service whose own stack is remote."""
    if settings.needs_tensorflow:
        hosting.import_tensorflow_alone()
    from fedlab.remote.service import ExecutorService
    from fedlab.runtime.stacks.remote_stacks import remote_executor_factory_from_stubs
    from fedlab.workers.connecting import AddressedStub

    warnings.filterwarnings("ignore", "Cannot reach")  # The driver watches them too, and says so.
    workers = [AddressedStub(**worker) for worker in below]
    factory = remote_executor_factory_from_stubs(workers, max_fanout=settings.max_fanout)
    assert settings.max_value_bytes
    return ExecutorService(
        factory, share_values=True, takes_code=True, max_value_bytes=settings.max_value_bytes
    )


def main() -> None:
    config = json.loads(sys.stdin.buffer.readline())
    lifetime.end_with_driver(config["driver"])  # First, because importing TensorFlow is slow.
    print(f"\n{STARTED}{os.getpid()}", flush=True)
    hosting.pass_over_breakpoints()
    settings, below = hosting.Settings(**config["settings"]), config["below"]
    try:
        service = _aggregator(settings, below) if below else hosting.make_service(settings)
    except ValueError as error:
        sys.exit(str(error))
    from fedlab.workers.server import start_server

    server, _ = start_server(
        service, config["token"], config["address"], is_reserved=config["is_reserved"]
    )
    print(f"\n{READY}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
