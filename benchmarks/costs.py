"""What tracing, many clients, large models, long runs and a first call cost.

    python benchmarks/costs.py [CASE ...]

Each case runs in a process of its own. The exit status is 1 if any misses its target.
"""

import contextlib
import gc
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import psutil

import fedlab as fl
import workloads
from fedlab.graphs import tf

MIB = 2**20
Row = tuple[str, str, bool]  # What was measured, the figure, and whether it meets its target.


def resident() -> float:
    gc.collect()
    return psutil.Process().memory_info().rss / MIB


def own() -> float:
    """Without the pages of files, which the system may take back, and so hide a leak."""
    return resident() - psutil.Process().memory_info().shared / MIB


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def timed(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def fedavg_round() -> Callable[[], Any]:
    """One round of `fedavg_100`, taken from the workload as it is about to time it."""
    rounds, original = [], workloads.median_seconds
    workloads.median_seconds = lambda run, _: (rounds.append(run), original(run, 1))[1]
    workloads.fedavg(fl)
    workloads.median_seconds = original
    return lambda: rounds[0](0)


@contextlib.contextmanager
def unwrapped() -> Iterator[None]:
    """The executors as they would be if fedlab had no tracing."""
    classes, wrapped = [fl.framework.Executor, fl.framework.ExecutorValue], []
    for cls in classes:
        classes += cls.__subclasses__()
        wrapped += [(cls, name, m) for name, m in vars(cls).items() if hasattr(m, "_wrapper")]
    for cls, name, method in wrapped:
        setattr(cls, name, method.__wrapped__)
    # The wrappers also note who made a value, which the executors check.
    checking, fl.framework.ExecutorValue.made_by = fl.framework.ExecutorValue.made_by, _Anyone()
    yield
    fl.framework.ExecutorValue.made_by = checking
    for cls, name, method in wrapped:
        setattr(cls, name, method)


class _Anyone:
    def __eq__(self, other: object) -> bool:
        return True


def tracing() -> Iterator[Row]:
    """The three take turns, so that a drift in the machine's speed touches all alike."""
    run, modes = fedavg_round(), {"bare": unwrapped, "off": contextlib.nullcontext, "on": fl.trace}
    times: dict[str, list[float]] = {mode: [] for mode in modes}
    for _ in range(30):
        for mode, block in modes.items():
            with block():
                times[mode] += [timed(run) for _ in range(4)]
    bare, off, on = (statistics.median(times[mode]) for mode in modes)
    yield "Tracing on, added to `fedavg_100`", f"{on / off - 1:+.1%}", on / off <= 1.1
    yield (
        "Tracing off, against executors with no wrappers",
        f"{off / bare - 1:+.1%}",
        off / bare < 1.03,
    )


def small_round() -> Iterator[Row]:
    add = fl.tf_computation(lambda a, b: a + b, np.float32, np.float32)

    @fl.federated_computation(fl.type_at_server(np.float32), fl.type_at_clients(np.float32))
    def one_round(offset: Any, values: Any) -> Any:
        moved = fl.federated_map(add, (fl.federated_broadcast(offset), values))
        return fl.federated_mean(moved), fl.federated_sum(moved)

    values = [float(client) for client in range(10)]
    with fl.trace():
        assert one_round(0.5, values) == (5, 50)
        seconds = statistics.median(timed(lambda: one_round(0.5, values)) for _ in range(200))
    what = "A round of 10 clients that broadcasts a number, adds, averages and sums, traced"
    yield what, f"{seconds * 1000:.1f} ms", seconds < 0.006


def clients() -> Iterator[Row]:
    add_one = fl.tf_computation(lambda x: x + 1, np.int32)
    total = fl.federated_computation(
        lambda x: fl.federated_sum(fl.federated_map(add_one, x)), fl.type_at_clients(np.int32)
    )
    total([1] * 20)
    before, costs = peak(), []
    for count in (1_000, 10_000, 100_000, 1_000_000):
        with fl.trace():
            values = [client % 100 for client in range(count)]
            seconds = timed(
                lambda values=values: np.testing.assert_equal(
                    total(values), sum(values) + len(values)
                )
            )
        threads = sum(thread.name.startswith("fedlab") for thread in threading.enumerate())
        costs.append(seconds / count)
        figure = f"{seconds * 1000:,.0f} ms, {peak() - before:.0f} MiB, {threads} threads"
        is_linear = costs[-1] < 2 * min(costs) and peak() - before < 16 + count * 500 / MIB
        is_quick = count > 100_000 or seconds < 3
        yield f"{count:,} scalar clients, traced", figure, is_quick and is_linear and threads <= 32


def large_model() -> Iterator[Row]:
    model_type = fl.to_type([fl.TensorType(np.float32, [625_000])] * 4)

    @fl.tf_computation(model_type, np.float32)
    def train(model: Any, x: Any) -> Any:
        return {"model": [layer + x for layer in model], "examples": x}

    @fl.federated_computation(fl.type_at_server(model_type), fl.type_at_clients(np.float32))
    def one_round(model: Any, data: Any) -> Any:
        results = fl.federated_map(train, (fl.federated_broadcast(model), data))
        return fl.federated_mean(results.model, results.examples)

    model, data = [np.zeros(625_000, np.float32)] * 4, [1.0, 3.0] * 250
    idle = resident()
    with fl.trace():
        seconds = timed(lambda: np.testing.assert_allclose(one_round(model, data), 2.5))
    figure = f"peak {peak() - idle:.0f} MiB above idle, {seconds:.1f} s"
    yield "A 10 MB model averaged over 500 clients, traced", figure, peak() - idle < 1024


def wire() -> Iterator[Row]:
    table = np.random.default_rng(0).random(MIB // 4, np.float32)
    lookup = fl.tf_computation(
        lambda w, i: w[i] + tf.constant(table)[i], (np.float32, [MIB // 4]), np.int32
    )

    @fl.federated_computation(
        fl.type_at_server((np.float32, [MIB // 4])), fl.type_at_clients(np.int32)
    )
    def one_round(model: Any, keys: Any) -> Any:
        return fl.federated_sum(fl.federated_map(lookup, (fl.federated_broadcast(model), keys)))

    with fl.contexts.localhost(workers=2), fl.trace() as trace:
        for round in range(3):
            one_round(table + round, list(range(100)))
    sent = trace.traffic().groupby("round").wire_bytes_down.sum() / MIB / 2
    figure = ", ".join(f"{size:.2f}" for size in sent) + " MiB"
    subject = "Sent to each worker in rounds 1 to 3, of a 1 MiB broadcast and a 1 MiB computation"
    yield subject, figure, sent[1] < 2.1 and sent[3] < 1.1


def long_run() -> Iterator[Row]:
    run = fedavg_round()
    with fl.trace(max_bytes=64 * MIB) as trace:
        while not trace._log.dropped.runs:  # By then values and events are at their caps too.
            run()
        sizes = [own()]
        for _ in range(4):
            for _ in range(250):
                run()
            sizes.append(own())
    # The workload keeps each round's model, as a list.
    growth = sizes[-1] - sizes[0] - 1000 * 7850 * 4 / MIB
    yield (
        "Growth over 1,000 rounds of `fedavg_100` at a cap of 64 MiB",
        f"{growth:+.0f} MiB",
        growth < 16,
    )


CELL = """
@fl.tf_computation(fl.SequenceType(tf.float32))
def add_up(data):
    total = 0.0
    for x in data:
        total += x
    return total

@fl.federated_computation(fl.type_at_clients(fl.SequenceType(tf.float32)))
def program(data):
    return fl.federated_mean(fl.federated_map(add_up, data))

assert program([[1.0, 2.0], [3.0]]) == 3
"""


def redefining() -> Iterator[Row]:
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext fedlab\nimport fedlab as fl, tensorflow as tf").raise_error()
    for flags, what in (
        ("--max-bytes 2MiB", "with the history at its cap"),
        ("", "as the history fills"),
    ):
        shell.run_cell(f"%fedlab local {flags}").raise_error()
        sizes = []
        for count in range(241):
            shell.run_cell(CELL, store_history=True).raise_error()
            if count in (40, 240):
                sizes.append((resident(), fl.history().held_bytes / MIB))
        growth, recorded = np.subtract(sizes[1], sizes[0])
        subject = f"Growth when a cell redefines and calls a computation 200 times, {what}"
        yield subject, f"{growth:+.0f} MiB", growth - recorded < 16


def first_call() -> Iterator[Row]:
    root = fl.tf_computation(lambda x: tf.sqrt(x), np.float32)
    program = fl.federated_computation(
        lambda x: fl.federated_mean(fl.federated_map(root, x)), fl.type_at_clients(np.float32)
    )
    with fl.trace() as trace:
        seconds = timed(lambda: program([4.0, 9.0, 16.0]))
    yield "The first call in a process, with its context's start", f"{seconds:.2f} s", seconds < 0.5
    with tempfile.TemporaryDirectory() as folder:
        trace.save(f"{folder}/run.fedtrace")
        for arguments in (["--help"], ["view", f"{folder}/run.fedtrace"]):
            command = [sys.executable, "-X", "importtime", "-m", "fedlab.cli", *arguments]
            start = time.perf_counter()
            imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            is_light = " tensorflow\n" not in imports
            figure = (
                f"{time.perf_counter() - start:.1f} s, {'no' if is_light else 'with'} TensorFlow"
            )
            yield f"`fedlab {arguments[0]}`", figure, is_light


CASES = {
    c.__name__: c
    for c in (tracing, small_round, clients, large_model, wire, long_run, redefining, first_call)
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        rows = list(CASES[sys.argv[2]]())
        print(
            "\n".join(
                f"| {what} | {figure}{'' if met else ' (MISSED)'} |" for what, figure, met in rows
            )
        )
        sys.exit(not all(met for _, _, met in rows))
    print("| case | measured |\n|---|---|", flush=True)
    commands = ([sys.executable, __file__, "--here", name] for name in sys.argv[1:] or CASES)
    sys.exit(max(subprocess.run(command).returncode for command in commands))
