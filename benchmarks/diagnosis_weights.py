"""Fits the weights by which `diagnose()` finds outliers, and rewrites its patterns.csv.

python benchmarks/diagnosis_weights.py FOLDER

It trains small networks in NumPy, with more varied settings than diagnosis.py and on other seeds.
Afterwards, measure with diagnosis.py on new seeds.
"""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import diagnosis as benchmark
from fedlab.records.diagnosis import outliers, patterns
from fedlab.records.diagnosis.history import History
from fedlab.records.diagnosis.traits import Traits
from fedlab.records.model import Run
from fedlab.records.summaries.sketch import sketch
from fedlab.records.summaries.training import Layer, RoundSummary

RUNS = 2848
ACCUSED = 0.025  # The share of the healthy runs that the patterns may accuse.
# The patterns for each kind of record. Each starts as the mean of the culprits with these faults.
STARTS = {
    "both": (
        "40% of",
        "labels (flipped|shifted)",
        "sign",
        "units",
        "all labels",
        "shifted",
        "flipped",
    ),
    "loss": ("labels", "units"),
    "update": ("labels", "sign", "units"),
}


def gradients(weights: list, x: np.ndarray, y: np.ndarray, classes: int) -> tuple[float, list]:
    """The loss of a ReLU network on a batch, and its gradients."""
    inputs = [x]
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        inputs.append(np.maximum(inputs[-1] @ kernel + bias, 0))
    out = inputs[-1] @ weights[-2] + weights[-1]
    if classes:
        out -= out.max(1, keepdims=True)
        errors, right = np.exp(out), (np.arange(len(y)), y)
        sums = errors.sum(1)
        loss = (np.log(sums) - out[right]).sum()
        errors /= sums[:, None]
        errors[right] -= 1
    else:
        errors = 2 * (out - y[:, None])
        loss = np.square(errors).sum() / 4
    errors /= len(y)
    found = []
    for kernel, before in zip(weights[-2::-2], inputs[::-1], strict=True):
        found[:0] = before.T @ errors, errors.sum(0)
        if before is not x:
            errors = (errors @ kernel.T) * (before > 0)
    return loss, found


def simulate(seed: int, folder: Path) -> tuple[benchmark.Case, list[Run]]:
    rng = np.random.default_rng(seed)
    one_of = functools.partial(benchmark.pick, rng)
    case, _ = benchmark.draw(seed, one_of)
    if case.fault in benchmark.OTHERS:
        case.fault = "healthy"
    clients, classes = benchmark.deal(case, folder, rng)
    if seed % 5 == 0:  # Honest clients also differ in their instruments, and make a few mistakes.
        for name, (x, y) in clients.items():
            x = x * rng.lognormal(0, 0.15) + rng.normal(0, 0.25 * x.std(), x.shape[1])
            is_wrong = rng.random(len(y)) < rng.uniform(0, 0.05)
            clients[name] = x.astype(np.float32), np.where(is_wrong, rng.permutation(y), y)
    may_be_several = case.clients >= 10 and case.fault != "duplicate"
    count = 2 if case.fault == "duplicate" else one_of(1, 1, 1, 1, 2) if may_be_several else 1
    culprits = rng.permutation(benchmark.large_enough(clients))[:count].tolist()
    for name in culprits:
        source = culprits[0] if case.fault == "duplicate" else name
        clients[name] = benchmark.planted(case.fault, *clients[source], classes, rng)
    case.culprits = frozenset(culprits * (case.fault != "healthy"))
    factor = {"update scaled": one_of(5, 10, 100), "update sign-flipped": -1}.get(case.fault, 1)

    is_adam, hidden = rng.random() < 0.2, one_of((), (16,), (32,), (32,), (32, 16))
    batch, epochs = one_of((10, 1), (16, 1), (20, 1), (32, 1), (32, 2), (64, 3), (10**4, 1))
    rate = (0.01 if is_adam else 0.15 if classes else 0.02) * 10 ** rng.uniform(-0.8, 0.3)
    case.model, case.rate = f"{hidden}, {'Adam' if is_adam else 'SGD'}, {batch} x {epochs}", rate
    weights = []
    for size in itertools.pairwise([clients["0"][0].shape[1], *hidden, classes or 1]):
        kernel = rng.uniform(-1, 1, size) * np.sqrt(6 / sum(size))
        weights += [kernel.astype(np.float32), np.zeros(size[1], np.float32)]
    layers = [Layer(str(at), weight.size) for at, weight in enumerate(weights)]

    def train(name: str) -> tuple[float, list]:
        (x, y), own = clients[name], [weight.copy() for weight in weights]
        moments, total = [[0.0, 0.0] for _ in own], 0.0
        orders = (rng.permutation(len(y)) for _ in range(epochs))
        batches = (order[at : at + batch] for order in orders for at in range(0, len(y), batch))
        for step, rows in enumerate(batches, 1):
            loss, slopes = gradients(own, x[rows], y[rows], classes)
            total += loss
            for weight, slope, moment in zip(own, slopes, moments, strict=True):
                if is_adam:
                    moment[:] = 0.9 * moment[0] + 0.1 * slope, 0.999 * moment[1] + 0.001 * slope**2
                    scale = (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
                    slope = scale * moment[0] / (np.sqrt(moment[1]) + 1e-7)
                weight -= rate * slope
        by = factor if name in culprits else 1
        return total / epochs / len(y), [
            by * (new - old) for new, old in zip(own, weights, strict=True)
        ]

    runs, decay = [], rng.uniform(0.5, 0.95) if seed % 9 == 1 else 1.0
    for round in range(1, case.rounds + 1):
        cohort = rng.permutation(list(clients))[: case.cohort].tolist()
        losses, updates = zip(*map(train, cohort), strict=True)
        stacks = [np.stack(layer) for layer in zip(*updates, strict=True)]
        sizes = np.array([len(clients[name][1]) for name in cohort], np.float32)
        norms = np.transpose([np.linalg.norm(s.reshape(len(s), -1), axis=1) for s in stacks])
        if not np.isfinite(norms).all():
            break
        summary = RoundSummary(
            np.ones(len(cohort), bool),
            sizes,
            {"loss": np.array(losses)},
            {},
            layers,
            norms,
            sketch(stacks),
        )
        runs.append(Run("simulation", round=round, clients=cohort, summary=summary))
        for weight, stack in zip(weights, stacks, strict=True):
            weight += np.tensordot(sizes / sizes.sum(), stack, 1)
        rate *= decay
    return case, runs


def traits_of(case: benchmark.Case, runs: list[Run]) -> pd.DataFrame | None:
    """A row for each client, unless the run is one for the checks that need no weights."""
    history = History(runs)
    if len(history.labels) < 3 or case.fault == "duplicate" or any(outliers.by_size(history)):
        return None
    traits = Traits(history, history.first_loss)
    faults = [case.fault * (label in case.culprits) for label in history.labels]
    groups = {"loss": traits.of_loss, "update": traits.of_update}
    of = {name: group for group, own in groups.items() for name in own}
    columns = {(of.get(name, ""), name): one for name, one in traits.values.items()}
    index = pd.MultiIndex.from_product(
        [[case.seed + len(runs) / 100], faults], names=["run", "fault"]
    )
    table = pd.DataFrame(columns, index)[traits.examples >= patterns.LEAST_EXAMPLES]
    return table if any(faults) == (case.fault != "healthy") else None


def tables_of(case: benchmark.Case, runs: list[Run]) -> list[pd.DataFrame | None]:
    """Of the whole run and of its first rounds, unless it blew up."""
    lengths = {min(len(runs), 1 + case.seed // len(benchmark.CYCLE) % 7), len(runs)}
    return [traits_of(case, runs[:end]) for end in sorted(lengths) if len(runs) == case.rounds]


def fit(table: pd.DataFrame, starts: tuple[str, ...]) -> np.ndarray:
    """A softmax over each run's clients and patterns, and "nobody", with a lasso penalty."""
    faults = table.index.get_level_values("fault")
    run = pd.factorize(table.index.get_level_values("run"))[0]
    firsts = np.unique(run, return_index=True)[1]
    is_culprit = (faults != "")[:, None]
    is_healthy = np.add.reduceat(is_culprit[:, 0], firsts) == 0
    means, spreads = table.mean().to_numpy().copy(), table.std().to_numpy().copy()
    means[0], spreads[0] = 0, 1  # The bias.
    x = (table.to_numpy() - means) / spreads
    first = np.transpose([x[faults.str.count(start) > 0].mean(0) for start in starts])
    first *= 0.7 / np.linalg.norm(first, axis=0)
    first[0] = -6
    penalty, counts = 2.0 * (np.arange(len(means)) > 0)[:, None], 1.0 + is_healthy

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(first.shape)
        scores = x @ weights
        top = np.maximum.reduceat(scores.max(1), firsts).clip(0)
        odds, nobody = np.exp(scores - top[run, None]) + 1e-200, np.exp(-top) + 1e-200
        total = np.add.reduceat(odds.sum(1), firsts) + nobody
        right = np.add.reduceat((odds * is_culprit).sum(1), firsts) + nobody * is_healthy
        slopes = odds * ((counts / total)[run, None] - is_culprit * (counts / right)[run, None])
        sizes = np.sqrt(weights**2 + 1e-3)
        value = counts @ np.log(total / right) + (penalty * sizes).sum()
        return value, (x.T @ slopes + penalty * weights / sizes).ravel()

    weights = minimize(loss, first.ravel(), jac=True, method="L-BFGS-B").x.reshape(first.shape)
    weights = np.where(np.abs(weights) < 0.05, 0, weights) / spreads[:, None]
    weights = weights[:, weights[1:].any(0)]  # Some patterns end up with no use.
    weights[0] -= means @ weights
    tops = np.maximum.reduceat((table.to_numpy() @ weights).max(1), firsts)
    weights[0] -= np.quantile(tops[is_healthy], 1 - ACCUSED)
    return weights


def write(table: pd.DataFrame) -> None:
    columns = []
    for known, starts in STARTS.items():
        own = (table if known == "both" else table[["", known]]).droplevel(0, axis=1)
        fitted = pd.DataFrame(fit(own, starts), own.columns)
        columns.append(fitted.add_prefix(f"{known} "))
    weights = pd.concat(columns, axis=1).round(2).fillna(0) + 0.0
    weights.to_csv(patterns.WEIGHTS, index_label="trait", float_format="%g", lineterminator="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with np.errstate(all="ignore"):
        write(pd.concat([t for seed in range(RUNS) for t in tables_of(*simulate(seed, folder))]))


if __name__ == "__main__":
    main()
