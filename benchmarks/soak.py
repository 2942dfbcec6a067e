"""Runs rounds while it kills, freezes and restarts workers: `python benchmarks/soak.py`.

It exits with 1 if a round is wrong, fails unclearly or hangs, or if anything grows. The seed fixes
the data and the faults; where in a round a fault lands is up to the machine. It needs psutil.
"""

import argparse
import collections
import ctypes
import faulthandler
import gc
import random
import sys
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import tensorflow as tf

import fedlab as fl

SIZE = 2**16  # 256 KiB, so that a leak of values shows.
MODEL = fl.TensorType(tf.float32, [SIZE])
HANG_SECONDS = 180
BREAK_CHANCE, MEND_CHANCE, BLACKOUT_EVERY = 0.08, 0.15, 125
# glibc's arenas hold on to tens of MiB that are free, so the tight limit is on what is allocated.
ALLOWED_GROWTH = {"threads": 8, "descriptors": 8, "resident MiB": 100, "allocated MiB": 15}


@fl.tf_computation(MODEL, tf.float32)
def train(model: tf.Tensor, reading: tf.Tensor) -> tf.Tensor:
    return model * reading


@fl.federated_computation(fl.type_at_server(MODEL), fl.type_at_clients(tf.float32))
def one_round(model: Any, readings: Any) -> Any:
    return fl.federated_sum(fl.federated_map(train, (fl.federated_broadcast(model), readings)))


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    ]


def allocated_bytes() -> int:
    """What this process has from malloc and has not freed, in the heaps and in mappings."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    info = mallinfo2()
    return info.uordblks + info.hblkhd


class Soak:
    def __init__(self, context: Any, seed: int) -> None:
        self.context, self.random = context, random.Random(seed)
        self.members = [*context.workers, *context.aggregators]
        self.broken = {}
        self.counts = collections.Counter()
        self.problems = []
        self.longest = 0.0

    def harm(self, victims: list[Any]) -> Callable[[], object]:
        """Gives what breaks them."""
        actions = []
        for victim in victims:
            self.broken[victim] = self.random.choice(["kill", "pause"])
            self.counts[self.broken[victim]] += 1
            actions.append(getattr(victim, self.broken[victim]))
        return lambda: [action() for action in actions]

    def mend(self, members: list[Any]) -> None:
        for member in members:
            action = "restart" if self.broken.pop(member) == "kill" else "resume"
            self.counts[action] += 1
            getattr(member, action)()

    def play(self, number: int) -> None:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        self.mend([member for member in self.broken if self.random.random() < MEND_CHANCE])
        healthy = [member for member in self.members if member not in self.broken]
        victims = []
        if number % BLACKOUT_EVERY == BLACKOUT_EVERY // 2:
            victims = [worker for worker in self.context.workers if worker in healthy]
        elif healthy and self.random.random() < BREAK_CHANCE:
            victims = [self.random.choice(healthy)]
        fault = threading.Timer(self.random.uniform(0, 0.03), self.harm(victims))
        readings = [float(self.random.randint(1, 9)) for _ in range(self.random.randint(1, 12))]
        began = time.monotonic()
        fault.start()
        self.counts[self.judge(number, readings)] += 1
        self.longest = max(self.longest, time.monotonic() - began)
        fault.join()

    def judge(self, number: int, readings: list[float]) -> str:
        model = np.full(SIZE, number, np.float32)
        try:
            with fl.trace() as trace:
                result = one_round(model, readings)
        except fl.WorkerError as error:
            workers = self.context.workers
            if all(worker in self.broken and worker.name in str(error) for worker in workers):
                return "clear error"
            self.problems.append(f"Round {number} gave up with workers left: {error}")
        except Exception as error:
            self.problems.append(f"Round {number} raised {error!r}")
        else:
            if np.array_equal(result, model * sum(readings)):
                is_retried = any(span.error for span in trace.runs[0].spans)
                return "right after a retry" if is_retried else "right"
            self.problems.append(f"Round {number} gave a wrong result.")
        return "bad"

    def usage(self) -> dict[tuple[str, str], int]:
        """Of the driver and of the largest worker, with all mended, in use and at rest."""
        self.mend(list(self.broken))
        for aggregator in self.context.aggregators:  # Only then does the driver open all streams.
            aggregator.pause()
            one_round(np.ones(SIZE, np.float32), [1.0] * 12)
            aggregator.resume()
        for clients in range(1, 13):
            one_round(np.ones(SIZE, np.float32), [1.0] * clients)
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps what the driver has freed.
        time.sleep(1)
        if live := sum(member.live_values for member in self.members):
            self.problems.append(f"{live} values are live between rounds.")
        pids = {"driver": [None], "workers": [member.pid for member in self.members]}
        measures = {
            "threads": psutil.Process.num_threads,
            "descriptors": psutil.Process.num_fds,
            "resident MiB": lambda process: process.memory_info().rss // 2**20,
        }
        return {
            (who, what): max(measure(psutil.Process(pid)) for pid in pids[who])
            for who in pids
            for what, measure in measures.items()
        } | {("driver", "allocated MiB"): allocated_bytes() // 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--aggregators", type=int, default=1)
    parser.add_argument("--rpc-mode", default="REQUEST_REPLY")
    parser.add_argument("--timeout", type=float, default=4.0)
    options = vars(parser.parse_args())
    rounds, seed = options.pop("rounds"), options.pop("seed")
    warnings.filterwarnings("ignore", "Cannot reach|.*Trying the call again")
    began, measured = time.monotonic(), {}
    with fl.contexts.localhost(**options) as context:
        soak = Soak(context, seed)
        for number in range(1, rounds + 1):
            soak.play(number)
            if number in (rounds // 10, rounds // 2, rounds):
                measured[number] = soak.usage()
    print(f"{rounds} rounds in {time.monotonic() - began:.0f} s; the longest {soak.longest:.1f} s")
    print(", ".join(f"{name}: {count}" for name, count in sorted(soak.counts.items())))
    print(f"After rounds {list(measured)}:")
    for who, what in measured[rounds]:
        series = [usage[who, what] for usage in measured.values()]
        print(line := f"  {who} {what}: {series}")
        if series[-1] - series[0] > ALLOWED_GROWTH[what]:
            soak.problems.append(f"It grew:{line}")
    sys.exit("\n".join(soak.problems) or 0)


if __name__ == "__main__":
    main()
