"""The peak memory of a driver and of its worker while one large tensor passes between them.

    python benchmarks/large_value.py --path clients --rpc-mode STREAMING

It reads peaks from /proc, so it needs Linux. A peak never falls, so each run measures one path.
"""

import argparse
import json
import os
import re
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import fedlab as fl

VECTOR = fl.TensorType(tf.float32, [None])
double = fl.tf_computation(lambda x: 2 * x, VECTOR)
same_double = fl.tf_computation(lambda x: 2 * x)  # Traced for each shape, which a sum needs.


@fl.federated_computation(fl.type_at_clients(VECTOR))
def through_a_client(values):  # noqa: ANN001, ANN201
    return fl.federated_map(double, values)


@fl.federated_computation(fl.type_at_server(VECTOR))
def from_the_server(value):  # noqa: ANN001, ANN201
    return fl.federated_map(double, fl.federated_broadcast(value))


def summed(value: np.ndarray) -> list[np.ndarray]:
    placed = fl.type_at_clients((tf.float32, value.shape))
    total = fl.federated_computation(
        lambda x: fl.federated_sum(fl.federated_map(same_double, x)), placed
    )
    return [total([value])]


PATHS = {
    "clients": lambda value: through_a_client([value]),
    "broadcast": from_the_server,
    "sum": summed,
}


def memory(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--path", choices=PATHS, default="clients")
    parser.add_argument("--rpc-mode", default="REQUEST_REPLY")
    options = parser.parse_args()
    run, size = PATHS[options.path], options.mib * 2**20
    with fl.contexts.localhost(1, default_num_clients=1, rpc_mode=options.rpc_mode) as context:
        run(np.ones(1, np.float32))
        pids = {"driver": os.getpid(), "worker": context.workers[0].pid}
        idle = {name: memory(pid, "VmRSS") for name, pid in pids.items()}
        value = np.ones(size // 4, np.float32)
        start = time.perf_counter()
        (result,) = run(value)
        figures = vars(options) | {"seconds": round(time.perf_counter() - start, 1)}
        assert (result.shape, result.min(), result.max()) == (value.shape, 2, 2)
        for name, pid in pids.items():
            peak = memory(pid, "VmHWM")
            figures[f"{name}_peak_in_sizes"] = round(peak / size, 2)
            figures[f"{name}_above_idle"] = round((peak - idle[name]) / size, 2)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
