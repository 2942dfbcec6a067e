"""How often `diagnose()` ranks a planted fault first, and how often it accuses a healthy run.

python benchmarks/diagnosis.py FOLDER [--first-seed N] [--runs N]

FOLDER has Fashion-MNIST's four IDX files. Each seed is one training, and decides its data, model,
rate, partition, clients and fault. `diagnose` was tuned on seeds below 200,000.
"""

import argparse
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers, optimizers
from sklearn import datasets as bundled

import fedlab as fl
from fedlab import datasets, learning
from fedlab.datasets import idx
from fedlab.records.diagnosis import diagnose

FACTORS: dict[str, float] = {}  # By which a client multiplies its update, in the run under way.
RATES = [1.0]  # By which each of its rounds multiplies the clients' learning rate.
OF_CLIENTS = (
    *("all labels wrong", "40% of labels wrong", "labels flipped", "labels shifted"),
    *("features in other units", "update scaled", "update sign-flipped", "duplicate"),
    "40% of labels wrong",  # Twice as often, since it is the hardest.
)
OTHERS = {  # With the kinds of finding that are right.
    "NaN in one row": ("nonfinite",),
    "rate too high": ("divergence", "nonfinite"),
    "rate of zero": ("stalled",),
    "empty": ("empty",),
    "always fails": ("failing",),
    "never sampled": ("unsampled",),
}
CYCLE = (*OF_CLIENTS, *["healthy"] * 3, *["healthy, unusual"] * 2, *["other"] * 2)
UNUSUAL = ("3 clients", "2 rounds", "cohorts of 2", "60 rounds", "Dirichlet 0.1", "100 clients")
LESS = {
    "only updates": {"metrics": {}, "pooled": {}},
    "only losses": {"layers": (), "norms": None, "sketches": None, "model_norms": None},
}
TABLES = ("breast cancer", "diabetes")


def unequal(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    shares = rng.lognormal(0, 0.7, count)
    rest = rng.choice(count, len(labels) - count, p=shares / shares.sum())
    return rng.permutation(np.concatenate([np.arange(count), rest]))


PARTITIONS = {
    "IID": datasets.iid(),
    "IID, unequal sizes": unequal,
    "Dirichlet 1": datasets.dirichlet(1.0),
    "Dirichlet 0.5": datasets.dirichlet(0.5),
    "2 shards": datasets.shards(2),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    data: str
    name: str
    hidden: Callable[[], list[keras.Layer]]
    options: dict[str, Any]
    make: Callable[..., learning.Algorithm] = learning.fed_avg


def dense(*widths: int) -> Callable[[], list[keras.Layer]]:
    return lambda: [layers.Dense(width, "relu") for width in widths]


def normalized() -> list[keras.Layer]:
    return [layers.Dense(32), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.1)]


def convolution() -> list[keras.Layer]:
    return [
        layers.Reshape((28, 28, 1)),
        layers.Conv2D(8, 4, 4, activation="relu"),
        layers.Flatten(),
    ]


def local(optimizer: keras.Optimizer, batch_size: int, **options: Any) -> dict[str, Any]:
    rate = float(optimizer.learning_rate)
    return {
        "client_optimizer": optimizer,
        "client_settings": lambda round: {"learning_rate": rate * RATES[round - 1]},
        "batch_size": batch_size,
        **options,
    }


def sgd(rate: float, batch_size: int, **options: Any) -> dict[str, Any]:
    return local(optimizers.SGD(rate), batch_size, **options)


def adam(rate: float, batch_size: int, **options: Any) -> dict[str, Any]:
    return local(optimizers.Adam(rate), batch_size, **options)


SETUPS = (
    Setup("digits", "linear, SGD", dense(), sgd(0.3, 16)),
    Setup("digits", "MLP, SGD", dense(32), sgd(0.1, 16)),
    Setup("digits", "deep MLP, SGD", dense(64, 32), sgd(0.03, 10, epochs=2)),
    Setup("digits", "MLP, Adam", dense(32), adam(0.01, 20)),
    Setup("digits", "BatchNorm, SGD", normalized, sgd(0.1, 16)),
    Setup("Fashion-MNIST", "MLP, SGD", dense(32), sgd(0.05, 20)),
    Setup("Fashion-MNIST", "CNN, SGD", convolution, sgd(0.1, 32)),
    Setup("breast cancer", "linear, SGD", dense(), sgd(0.1, 10)),
    Setup("breast cancer", "MLP, Adam", dense(16), adam(0.005, 16, epochs=2)),
    Setup("diabetes", "linear, SGD", dense(), sgd(0.02, 10)),
)
PRIVATE = learning.PrivateMean(clip_norm=0.5, noise_multiplier=0.2)
ONLY_HEALTHY = (
    Setup("digits", "privacy", dense(32), sgd(0.1, 16, aggregator=PRIVATE)),
    Setup("digits", "FedAdam", dense(32), sgd(0.1, 16, server_optimizer=optimizers.Adam(0.01))),
    Setup("digits", "FedProx", dense(32), sgd(0.1, 16, mu=0.5, epochs=2), learning.fed_prox),
    Setup(
        "digits", "FedSGD", dense(32), {"server_optimizer": optimizers.SGD(0.5)}, learning.fed_sgd
    ),
)


@functools.cache
def rows_of(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    if name == "Fashion-MNIST":
        x, y = idx.read_folder(folder, "test")
        return (x.reshape(len(x), -1) / 255).astype(np.float32), y.astype(np.int32)
    x, y = getattr(bundled, f"load_{name.replace(' ', '_')}")(return_X_y=True)
    x = x / 16 if name == "digits" else (x - x.mean(0)) / x.std(0)
    y = ((y - y.mean()) / y.std()).astype(np.float32) if name == "diabetes" else y.astype(np.int32)
    return x.astype(np.float32), y


class Scaled:
    """A client update that multiplies what it sends."""

    def init(self, client: str) -> np.float32:
        return np.float32(FACTORS.get(client, 1))

    def update(self, model: Any, state: Any) -> tuple[Any, Any]:
        return model.train() * state, state


@functools.cache
def algorithm_of(setup: Setup, folder: Path, is_scaled: bool) -> learning.Algorithm:
    """One serves many runs, so that it is compiled once. `train`'s seed draws the weights."""
    x, y = rows_of(setup.data, folder)
    if setup.data == "diabetes":
        outputs, loss = 1, "mse"
    else:
        outputs, loss = y.max() + 1, keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def model() -> keras.Model:
        return keras.Sequential([keras.Input(x.shape[1:]), *setup.hidden(), layers.Dense(outputs)])

    data = datasets.from_arrays({"x": x, "y": y}, num_clients=2)
    part = {"client_update": Scaled()} if is_scaled else {}
    return setup.make(model, data, loss=loss, **setup.options, **part)


def planted(fault: str, x: np.ndarray, y: np.ndarray, classes: int, rng: Any) -> tuple[Any, Any]:
    """The culprit's rows. With no `classes`, `y` is a standardized number."""
    if fault.endswith("labels wrong"):
        is_wrong = rng.permutation(len(y)) < len(y) * (0.4 if "40%" in fault else 1)
        return x, np.where(is_wrong, (y + rng.integers(1, classes, len(y))) % classes, y)
    if fault == "labels flipped":
        return x, classes - 1 - y if classes else -y
    if fault == "labels shifted":
        return x, (y + 1) % classes if classes else y + 3
    if fault == "features in other units":
        return x * float(rng.choice([10, 255, 1 / 255])), y
    if fault == "NaN in one row":
        x = x.copy()
        x[rng.integers(len(x)), rng.integers(x.shape[1])] = np.nan
    return x, y


@dataclasses.dataclass
class Case:
    """What a seed decides."""

    seed: int
    fault: str
    data: str
    model: str
    rate: float
    partition: str
    unusual: str
    clients: int
    cohort: int
    rounds: int
    culprits: frozenset[str] = frozenset()
    onset: int | None = None
    """The round in which a fault of `OTHERS` first shows, where that is known."""

    def is_solved_by(self, findings: list[Any]) -> bool:
        """A healthy run has no finding. Otherwise the first names the culprits, and no others."""
        if self.fault == "healthy" or not findings:
            return self.fault == "healthy" and not findings
        first = findings[0]
        delays = (
            (0, 1) if self.fault == "rate too high" else (0,)
        )  # The loss may rise a round later.
        is_on_time = self.onset is None or first.round - self.onset in delays
        is_of_kind = first.kind in OTHERS.get(self.fault, [first.kind])
        return is_of_kind and is_on_time and self.culprits in (set(), set(first.clients))


def draw(seed: int, one_of: Callable[..., Any]) -> tuple[Case, Setup]:
    slot = CYCLE[seed % len(CYCLE)]
    fault = list(OTHERS)[(seed // len(CYCLE) * 2 + seed % 2) % len(OTHERS)]
    fault = fault if slot == "other" else slot.removesuffix(", unusual")
    setups = SETUPS + ONLY_HEALTHY * (fault == "healthy")
    needs_classes = fault.endswith("labels wrong")
    setup = one_of(*(one for one in setups if one.data != "diabetes" or not needs_classes))
    is_table = setup.data in TABLES
    count = one_of(5, 8, 12) if is_table else one_of(5, 10, 20, 30)
    size, rounds = one_of(count, max(4, count // 2), max(4, count // 3)), one_of(10, 15, 20)
    unusual = one_of(*UNUSUAL[: -1 if is_table else None]) if slot.endswith("unusual") else ""
    count, size, rounds = {
        "3 clients": (3, 3, rounds),
        "2 rounds": (count, size, 2),
        "cohorts of 2": (count, 2, rounds),
        "60 rounds": (count, size, 60),
        "100 clients": (100, 10, rounds),
    }.get(unusual, (count, size, rounds))
    partition = unusual if unusual == "Dirichlet 0.1" else one_of(*PARTITIONS)
    rate = one_of(0.4, 1.0, 1.5)
    case = Case(seed, fault, setup.data, setup.name, rate, partition, unusual, count, size, rounds)
    return case, setup


def pick(rng: np.random.Generator, *options: Any) -> Any:
    return options[rng.integers(len(options))]


def deal(case: Case, folder: Path, rng: np.random.Generator) -> tuple[dict[str, Any], int]:
    """Each client's rows, and the number of classes, which is 0 for a regression."""
    x, y = rows_of(case.data, folder)
    chosen, count = rng.permutation(len(y))[:2000], case.clients
    x, y, classes = x[chosen], y[chosen], 0 if case.data == "diabetes" else int(y.max()) + 1
    partition = PARTITIONS.get(case.partition, datasets.dirichlet(0.1))
    owners = partition(y if classes else pd.qcut(y, 4, labels=False), count, rng)
    return {str(at): (x[owners == at], y[owners == at]) for at in range(count)}, classes


def large_enough(clients: dict[str, Any]) -> list[str]:
    """The clients that may get a fault: those with 20 rows, or with the mean number."""
    sizes = {name: len(y) for name, (_, y) in clients.items()}
    return [name for name in sizes if sizes[name] >= min(20, sum(sizes.values()) // len(sizes))]


def run(seed: int, folder: Path) -> tuple[Case, fl.Trace]:
    rng = np.random.default_rng(seed)
    one_of = functools.partial(pick, rng)
    case, setup = draw(seed, one_of)
    fault, (clients, classes) = case.fault, deal(case, folder, rng)
    culprit = one_of(*large_enough(clients))
    others = [name for name in clients if name != culprit]
    clients[culprit] = planted(fault, *clients[culprit], classes, rng)
    case.culprits = frozenset([culprit])
    if fault == "duplicate":
        clients[twin := one_of(*others)] = clients[culprit]
        case.culprits |= {twin}
    factor = {"update scaled": one_of(5, 10, 100), "update sign-flipped": -1}.get(fault)
    FACTORS.clear()
    FACTORS[culprit] = factor or 1
    RATES[:] = [case.rate] * case.rounds
    if fault.startswith("rate"):
        case.onset = one_of(1, 4, 7)
        RATES[case.onset - 1 :] = [1000.0 * ("high" in fault)] * (case.rounds - case.onset + 1)
    if fault == "healthy" or fault.startswith("rate"):
        case.culprits = frozenset()

    xs, ys = zip(*clients.values(), strict=True)
    data: Any = datasets.from_arrays(
        {
            "x": np.concatenate(xs),
            "y": np.concatenate(ys).astype(np.int32 if classes else np.float32),
        },
        client_ids=np.repeat(list(clients), [len(own) for own in ys]),
    )
    if fault == "empty":
        data = {**data, culprit: data[culprit].take(0)}
    schedule: dict[str, Any] = {"rounds": case.rounds, "clients_per_round": case.cohort}
    if fault == "never sampled":
        draws = (rng.permutation(others)[: case.cohort].tolist() for _ in range(case.rounds))
        schedule = {"cohorts": list(draws)}
    faults = fl.faults(dropout=[culprit]) if fault == "always fails" else contextlib.nullcontext()
    algorithm = algorithm_of(setup, folder, factor is not None)
    with faults, fl.trace() as trace, warnings.catch_warnings(action="ignore"):
        learning.train(algorithm, data, **schedule, seed=seed, progress=False)
    if fault == "NaN in one row":
        case.onset = next((one.round for one in trace.runs if culprit in one.clients), None)
    return case, trace


def row_of(case: Case, findings: list[Any]) -> dict[str, Any]:
    named = {client for one in findings if one.kind != "nonfinite" for client in one.clients}
    right = case.is_solved_by(findings)
    if not right:
        print(case, [finding.title for finding in findings], flush=True)
    return vars(case) | {"right": right, "names_others": bool(named - case.culprits)}


def report(table: pd.DataFrame) -> None:
    def share(flags: pd.Series) -> str:
        return f"{flags.sum()} of {len(flags)} ({flags.mean():.1%})"

    faulty, healthy = table[table.fault.isin(OF_CLIENTS)], table[table.fault == "healthy"]
    print("Culprit first:", share(faulty.right))
    print("An innocent client is named:", share(faulty.names_others))
    print("Healthy runs with a finding:", share(~healthy.right))
    is_iid = faulty.partition.str.startswith("IID").map({True: "IID", False: "not IID"})
    print(faulty.groupby(["fault", is_iid]).right.agg(share).unstack().to_string(), end="\n\n")
    print(table[table.fault != "healthy"].groupby("fault").right.agg(share).to_string(), end="\n\n")
    for by in ("partition", "data"):
        print("Found, by", faulty.groupby(by).right.agg(share).to_string(), end="\n\n")
    for by in ("partition", "data", "unusual"):
        print("Accused, by", (~healthy.right).groupby(healthy[by]).agg(share).to_string(), "\n")


def with_less(trace: fl.Trace, lost: dict[str, Any]) -> list[Any]:
    """The findings, had less been recorded, as in many Flower apps."""
    replace = dataclasses.replace
    runs = [
        replace(one, summary=one.summary and replace(one.summary, **lost)) for one in trace.runs
    ]
    return diagnose(runs)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=800)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    rows = []
    for case, trace in (run(seed, options.folder) for seed in seeds):
        partly = {name: case.is_solved_by(with_less(trace, lost)) for name, lost in LESS.items()}
        rows.append(row_of(case, trace.diagnose()) | partly)
    report(table := pd.DataFrame(rows))
    for name in LESS:
        found, passed = (
            table[name][table.fault.isin(OF_CLIENTS)],
            table[name][table.fault == "healthy"],
        )
        print(f"With {name}: {found.sum()} culprits first, {(~passed).sum()} healthy runs accused")


if __name__ == "__main__":
    main()
