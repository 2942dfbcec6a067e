"""Flower's own simulation engine, with a thread in place of Ray, which listens on every address."""

import copy
import queue
import sys
import threading
import types

import pytest


class Federation:
    """Five nodes, which run whichever `ClientApp` a test last put in `app`."""

    grid = app = None

    def __init__(self):
        self.nodes = {}
        """Node ids by partition id, of the nodes that have run."""

    def process_message(self, message, context):
        self.nodes[context.node_config["partition-id"]] = context.node_id
        return self.app(copy.deepcopy(message), context), context  # Nodes share no memory.


@pytest.fixture(scope="package")
def federation():
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.simulation import run_simulation

    federation, grids, done, server = Federation(), queue.Queue(), threading.Event(), ServerApp()
    backend = types.SimpleNamespace(
        num_workers=1,
        build=lambda _: None,
        terminate=lambda: None,
        process_message=federation.process_message,
    )

    @server.main()
    def main(grid, context):
        grids.put(grid)
        done.wait()

    with pytest.MonkeyPatch.context() as patch:
        module = types.SimpleNamespace(RayBackend=lambda _: backend)
        patch.setitem(sys.modules, "flwr.server.superlink.fleet.vce.backend.raybackend", module)
        engine = threading.Thread(target=run_simulation, args=(server, ClientApp(), 5))
        engine.start()
        try:
            federation.grid = grids.get(timeout=60)
            federation.grid.pull_interval = 0.02
            yield federation
        finally:
            done.set()
            engine.join()
