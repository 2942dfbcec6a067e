"""How much memory a trace really holds after long runs, against its cap of 256 MiB.

Each case runs in a process of its own, first without a trace. What the trace holds is taken as the
growth of resident memory when it runs again with one. The exit status is 1 if that passes the cap.
"""

import ctypes
import gc
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

import fedlab as fl
from fedlab.graphs import tf

MIB = 2**20


def resident() -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # glibc would keep what was freed.
    return psutil.Process().memory_info().rss / MIB


def models(size: int, clients: int) -> Callable[[int], Any]:
    model_type = fl.TensorType(np.float32, [size])
    train = fl.tf_computation(lambda model, x: model + tf.sqrt(x), model_type, np.float32)

    @fl.federated_computation(fl.type_at_server(model_type), fl.type_at_clients(np.float32))
    def one_round(model: Any, data: Any) -> Any:
        return fl.federated_mean(fl.federated_map(train, (fl.federated_broadcast(model), data)))

    def run(round: int) -> Any:
        data = [-1.0 if (round, client) == (3, 1) else 4.0 for client in range(clients)]
        return one_round(np.zeros(size, np.float32), data)

    return run


def fresh_datasets() -> Callable[[int], Any]:
    rows = fl.SequenceType(np.float32)
    first = fl.tf_computation(lambda data: tf.sqrt(next(iter(data))), rows)
    one_round = fl.federated_computation(
        lambda data: fl.federated_sum(fl.federated_map(first, data)), fl.type_at_clients(rows)
    )

    def run(round: int) -> Any:
        values = [-1.0 if (round, client) == (3, 1) else 4.0 for client in range(10)]
        arrays = (np.full(MIB // 4, value, np.float32) for value in values)
        return one_round([tf.data.Dataset.from_tensor_slices(array).take(1) for array in arrays])

    return run


CASES = {
    "200 clients with 100 kB updates": (lambda: models(25_000, 200), 100),
    "100 clients with 4 MB updates": (lambda: models(1_000_000, 100), 10),
    "10 clients with new 1 MiB datasets": (fresh_datasets, 100),
    "16 clients with tiny updates": (lambda: models(2, 16), 1500),
    "10,000 clients with tiny updates": (lambda: models(2, 10_000), 200),
}


def measure(name: str) -> bool:
    make, rounds = CASES[name]
    run = make()
    for round in range(1, 11):
        run(round)
    before = resident()
    with fl.trace() as trace:
        for round in range(1, rounds + 1):
            run(round)
    held, estimate, cap = resident() - before, trace.held_bytes / MIB, trace.max_bytes / MIB
    start = time.perf_counter()
    found = trace.first_nonfinite()
    seconds = time.perf_counter() - start
    assert found and (found.round, found.client, found.operation) == (3, 1, "Sqrt"), found
    print(f"| {name} | {rounds:,} | {held:.0f} | {estimate:.0f} | {seconds:.2f} |", flush=True)
    return held <= cap


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(not measure(sys.argv[1]))
    print("| run | rounds | held (MiB) | `held_bytes` (MiB) | NaN of round 3 found in (s) |")
    print("|---|---|---|---|---|", flush=True)
    sys.exit(max(subprocess.run([sys.executable, __file__, name]).returncode for name in CASES))
