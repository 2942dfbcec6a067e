"""A worker whose clock is an hour ahead. For each number on its input it holds the GIL so long."""

import os
import sys

import fedlab as fl
from fedlab.tracing import recorder
from tests.remote.hosts import hold_the_gil, serve

recorder._EPOCH += 3600
server, port = serve(fl.framework.ExecutorService(fl.framework.local_executor_factory()))
print(port, os.getpid(), flush=True)
for line in sys.stdin:
    print(flush=True)
    hold_the_gil(int(line))
os._exit(0)
