"""What a trace costs in a long training, and whether round 2 still answers at its end.

    python benchmarks/long_trace.py cost [--rounds 40] [WORKLOAD ...]
    python benchmarks/long_trace.py answers [--rounds 200]

`cost` trains the workloads of training.py with no trace, with the default trace and with `path=`.
The three take turns of five rounds, so that a busy machine slows them alike. The first round of a
turn is left out, since the disk may still be busy with the turn before. The table has the
median of the ratios of neighbouring turns.
`answers` trains a CNN with BatchNormalization, in one process with no trace and in one with.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import fedlab as fl
from fedlab.records.log import RunLog
from fedlab.tracing import sessions
from training import CLASSES, WORKLOADS, Workload

MIB, TURN = 2**20, 5
LARGE = Workload((14, 14, 1), (438,), 50, 10, 20, 20, 0.05, 200, filters=(32,))


def algorithm_for(work: Workload, normalizes: bool = False) -> tuple[Any, Any]:
    import keras

    features, labels = work.data()
    data = fl.datasets.from_arrays(
        {"x": features.reshape(-1, *work.example), "y": labels.ravel()},
        client_ids=np.arange(work.population).astype(str).repeat(work.rows),
    )
    layers = [keras.Input(work.example)]
    for depth in work.filters:
        layers += [keras.layers.Conv2D(depth, 3, activation="relu"), keras.layers.MaxPooling2D()]
    layers += [keras.layers.BatchNormalization()] * normalizes + [keras.layers.Flatten()]
    layers += [keras.layers.Dense(units, "relu") for units in work.hidden]
    return data, fl.learning.fed_avg(
        keras.Sequential([*layers, keras.layers.Dense(CLASSES)]),
        data,
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        client_optimizer=keras.optimizers.SGD(work.rate),
        batch_size=work.batch,
    )


def cost(name: str, rounds: int, folder: Path) -> None:
    work = WORKLOADS[name]
    data, algorithm = algorithm_for(work)
    logs = [None, RunLog(), RunLog(path=folder / f"{name}.fedtrace")]
    turns, marks, block = -(-rounds // TURN), [], contextlib.ExitStack()

    def next_turn(_: object) -> None:
        block.close()
        marks.append((time.perf_counter(), time.process_time()))
        if log := logs[(len(marks) - 1) // TURN % 3]:
            block.enter_context(sessions.recording(log))

    with block:
        options = {"clients_per_round": work.cohort, "progress": False, "stop_when": next_turn}
        fl.learning.train(algorithm, data, rounds=3 * turns * TURN + 2, **options)
    spans = 1000 * np.diff(marks, axis=0).reshape(turns, 3, TURN, 2)[:, :, 1:].mean(2)
    for clock, (untraced, *traced) in zip(("wall", "CPU"), spans.T, strict=True):
        quartiles = (np.percentile(times / untraced - 1, [50, 25, 75]) for times in traced)
        cells = " | ".join("{:.0%} ({:.0%} to {:.0%})".format(*three) for three in quartiles)
        print(f"| `{name}` | {clock} | {np.median(untraced):.1f} | {cells} |", flush=True)


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - start:.2f} s", flush=True)


def answers(rounds: int, folder: Path, is_traced: bool) -> None:
    data, algorithm = algorithm_for(LARGE, normalizes=True)
    resident = []
    with fl.trace() if is_traced else contextlib.nullcontext() as trace:
        training = fl.learning.train(
            algorithm,
            data,
            rounds=rounds,
            clients_per_round=LARGE.cohort,
            progress=False,
            stop_when=lambda _: resident.append(psutil.Process().memory_info().rss),
        )
    weights = sum(weight.size for weight in training.state.weights)
    print(f"{weights:,} weights, traced: {is_traced}, peak {max(resident) / MIB:,.0f} MiB")
    if not is_traced:
        return
    print(f"{trace.held_bytes / MIB:,.0f} MiB held, {trace.disk_bytes / MIB:,.0f} MiB on disk")
    with timed("client_values of round 2"):
        client, sent = next(iter(trace.client_values("train_client", round=2).items()))
    with timed("replay of round 2"):
        again = trace.replay("train_client", client, round=2)
    for recorded, replayed in zip(sent["update"], again["update"], strict=True):
        np.testing.assert_allclose(replayed, recorded, atol=1e-4)
    with timed("save"):
        trace.save(folder / "run.fedtrace")
    with timed(f"load_trace of {(folder / 'run.fedtrace').stat().st_size / MIB:,.0f} MiB"):
        loaded = fl.load_trace(folder / "run.fedtrace")
    with timed("metrics"):
        assert len(loaded.metrics()) == rounds * LARGE.cohort
    with timed("client_values of round 2"):
        np.testing.assert_equal(loaded.client_values("train_client", round=2)[client], sent)
    with timed("first_nonfinite"):
        assert loaded.first_nonfinite() is None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "answers", "untraced", "traced"])
    parser.add_argument("names", nargs="*", default=["mlp", "cnn", "classroom"], metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "cost":
            print("| workload | clock | untraced (ms) | default (middle half) | with `path` |")
            print("|---" * 5 + "|")
            for name in options.names:
                cost(name, options.rounds or 40, Path(scratch))
        elif options.what == "answers":
            for what in ("untraced", "traced"):
                rounds = str(options.rounds or LARGE.rounds)
                subprocess.run([sys.executable, __file__, what, "--rounds", rounds], check=True)
        else:
            answers(options.rounds, Path(scratch), options.what == "traced")
