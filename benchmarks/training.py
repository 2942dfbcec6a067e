"""Times rounds of FedAvg in fedlab, in a plain PyTorch loop, and as one JAX function.

    python benchmarks/training.py [--torch-python PYTHON] [--repeats 3] [WORKLOAD ...]
    python benchmarks/training.py --memory
    python benchmarks/training.py --pytorch [--repeats 3] [WORKLOAD ...]

Each tool runs each workload in a new process, and the tools take turns. A round's time is the
median of the rounds after the second. The first round counts from when the data is in NumPy arrays
and the tool is imported. A run whose model did not learn fails. PyTorch is not among fedlab's
requirements: install it, or name a Python that has it.

`--pytorch` gives fedlab a PyTorch model. It then takes turns with the loop round by round, in one
process, and the table has the median of the ratios of neighbouring rounds.
"""

import argparse
import copy
import dataclasses
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CLASSES = 10

Array = np.ndarray
Model = Callable[[Array], Array]


@dataclasses.dataclass(frozen=True)
class Workload:
    example: tuple
    hidden: tuple
    population: int
    cohort: int
    rows: int
    batch: int
    rate: float
    rounds: int
    filters: tuple = ()
    """Of 3x3 convolutions, each with a 2x2 maximum after it."""

    def data(self) -> tuple[Array, Array]:
        """Noisy copies of one pattern for each class, by client and row."""
        random = np.random.default_rng(0)
        labels = random.integers(CLASSES, size=(self.population, self.rows), dtype=np.int32)
        patterns = random.standard_normal((CLASSES, *self.example), np.float32)
        features = random.standard_normal((*labels.shape, *self.example), np.float32)
        for own, classes in zip(features, labels, strict=True):
            own += patterns[classes]
        features *= 0.5
        return features, labels

    def cohorts(self) -> list[Array]:
        random = np.random.default_rng(1)
        return [random.permutation(self.population)[: self.cohort] for _ in range(self.rounds)]

    def widths(self) -> list[tuple[int, int]]:
        """Of the input and the output of each dense layer."""
        side, depth = self.example[0], self.example[-1]
        for depth in self.filters:  # noqa: B007
            side = (side - 2) // 2
        first = side * side * depth if self.filters else depth
        return list(itertools.pairwise([first, *self.hidden, CLASSES]))

    def depths(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise([self.example[-1], *self.filters]))


WORKLOADS = {
    "classroom": Workload((64,), (32,), 10, 10, 160, 16, 0.1, 22),
    "devices": Workload((32,), (32,), 2000, 500, 20, 10, 0.5, 12),
    "mlp": Workload((784,), (200, 200), 100, 10, 600, 10, 0.05, 8),
    "cnn": Workload((28, 28, 1), (64,), 100, 10, 200, 10, 0.05, 8, filters=(16, 32)),
}


def client_data(features: Array, labels: Array) -> Any:
    import fedlab as fl

    population, rows, *example = features.shape
    return fl.datasets.from_arrays(
        {"x": features.reshape(-1, *example), "y": labels.ravel()},
        client_ids=np.arange(population).astype(str).repeat(rows),
    )


def train_traced(work: Workload, algorithm: Any, data: Any, mark: Callable[[], None]) -> Any:
    import fedlab as fl

    cohorts = [cohort.astype(str).tolist() for cohort in work.cohorts()]
    with fl.trace():
        return fl.learning.train(
            algorithm, data, cohorts=cohorts, progress=False, stop_when=lambda _: mark()
        ).state.weights


def torch_model(work: Workload) -> Any:
    from torch import nn

    class ChannelsFirst(nn.Module):
        """In the model, so that each tool's convolutions get the same layout in memory."""

        def forward(self, x: Any) -> Any:
            return x.movedim(-1, -3)

    layers = [ChannelsFirst()] if work.filters else []
    for depths in work.depths():
        layers += [nn.Conv2d(*depths, 3), nn.ReLU(), nn.MaxPool2d(2)]
    layers.append(nn.Flatten())
    for widths in work.widths():
        layers += [nn.Linear(*widths), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def torch_round(work: Workload, model: Any, inputs: Any, targets: Any, cohort: Array) -> None:
    import torch
    from torch import nn

    server = nn.utils.parameters_to_vector(model.parameters()).detach()
    mean = torch.zeros_like(server)
    for client in cohort:
        nn.utils.vector_to_parameters(server.clone(), model.parameters())
        sgd = torch.optim.SGD(model.parameters(), work.rate)
        for batch in torch.randperm(work.rows).split(work.batch):
            sgd.zero_grad()
            logits = model(inputs[client][batch])
            nn.functional.cross_entropy(logits, targets[client][batch]).backward()
            sgd.step()
        mean += nn.utils.parameters_to_vector(model.parameters()).detach() / work.cohort
    nn.utils.vector_to_parameters(mean, model.parameters())


# Each of these calls `mark` when it starts and after each round, and returns its trained model.


def in_fedlab(work: Workload, features: Array, labels: Array, mark: Callable[[], None]) -> Model:
    import keras

    import fedlab as fl

    mark()
    data = client_data(features, labels)
    model = keras.Sequential([keras.Input(work.example)])
    for depth in work.filters:
        model.add(keras.layers.Conv2D(depth, 3, activation="relu"))
        model.add(keras.layers.MaxPooling2D())
    model.add(keras.layers.Flatten())
    for units in work.hidden:
        model.add(keras.layers.Dense(units, "relu"))
    model.add(keras.layers.Dense(CLASSES))
    algorithm = fl.learning.fed_avg(
        model,
        data,
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        client_optimizer=keras.optimizers.SGD(work.rate),
        batch_size=work.batch,
    )
    model.set_weights(train_traced(work, algorithm, data, mark))
    return lambda x: model(x).numpy()


def in_torch(work: Workload, features: Array, labels: Array, mark: Callable[[], None]) -> Model:
    import torch

    torch.optim.SGD([torch.zeros(1)], 1)  # The first optimizer imports more.
    mark()
    model = torch_model(work)
    inputs, targets = map(torch.from_numpy, (features, labels.astype(int)))
    for cohort in work.cohorts():
        torch_round(work, model, inputs, targets, cohort)
        mark()
    return lambda x: model(torch.from_numpy(x)).detach().numpy()


def in_jax(work: Workload, features: Array, labels: Array, mark: Callable[[], None]) -> Model:
    import jax
    from jax import lax

    def predict(layers: Any, x: Any) -> Any:
        for kernel, bias in layers[: len(work.filters)]:
            order = "NHWC", "HWIO", "NHWC"
            x = lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=order)
            window = 1, 2, 2, 1
            x = lax.reduce_window(jax.nn.relu(x + bias), -np.inf, lax.max, window, window, "VALID")
        x = x.reshape(len(x), -1)
        for kernel, bias in layers[len(work.filters) : -1]:
            x = jax.nn.relu(x @ kernel + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def loss(layers: Any, x: Any, y: Any) -> Any:
        return -(jax.nn.log_softmax(predict(layers, x)) * jax.nn.one_hot(y, CLASSES)).sum(1).mean()

    def descend(layers: Any, batch: Any) -> Any:
        slopes = jax.grad(loss)(layers, *batch)
        return jax.tree.map(lambda w, slope: w - work.rate * slope, layers, slopes), ()

    @jax.jit
    def fed_avg(layers: Any, batches: Any) -> Any:
        def fit(own: Any) -> Any:
            return lax.scan(descend, layers, own)[0]

        # Side by side is faster only for the small models.
        fitted = (
            jax.vmap(fit)(batches)
            if work.example[0] < 100 and not work.filters
            else lax.map(fit, batches)
        )
        return jax.tree.map(lambda stack: stack.mean(0), fitted)

    mark()
    random = np.random.default_rng(2)
    layers = [
        (np.float32(random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)), np.zeros(shape[-1], "f"))
        for shape in [*((3, 3, *depths) for depths in work.depths()), *work.widths()]
    ]
    for cohort in work.cohorts():
        rows = cohort.reshape(-1, 1, 1), random.permutation(work.rows).reshape(-1, work.batch)
        layers = jax.block_until_ready(fed_avg(layers, (features[rows], labels[rows])))
        mark()
    return lambda x: np.asarray(predict(layers, x))


def check_it_learned(predict: Model, features: Array, labels: Array) -> None:
    accuracy = np.mean(predict(np.concatenate(features[:10])).argmax(1) == labels[:10].ravel())
    assert accuracy > 0.8, f"The accuracy is only {accuracy}."


def measure(tool: str, work: Workload, with_memory: bool) -> dict[str, float]:
    marks, (features, labels) = [], work.data()

    def mark() -> None:
        marks.append(time.perf_counter())
        if with_memory and len(marks) == 2:  # Forgets the peak of loading the data.
            Path("/proc/self/clear_refs").write_bytes(b"5")

    predict = globals()[f"in_{tool}"](work, features, labels, mark)
    spans, status = np.diff(marks), Path("/proc/self/status").read_bytes() if with_memory else b""
    check_it_learned(predict, features, labels)
    peak = sum(map(int, re.findall(rb"VmHWM:\s*(\d+)", status))) / 2**10
    return {"round": np.median(spans[2:]), "first": spans[0], "peak": peak}


def in_new_process(python: str, tool: str, name: str, **changes: int) -> dict[str, float]:
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [python, __file__, "--one", json.dumps([tool, name, changes])]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=quiet).stdout)


def compare(names: list[str], repeats: int, torch_python: str) -> None:
    pythons = {"fedlab": sys.executable, "torch": torch_python, "jax": sys.executable}
    print(
        "| workload | fedlab (ms) | PyTorch loop (ms) | JAX (ms) | times faster than PyTorch",
        end="",
    )
    print(" | range | first round, fedlab and JAX (s) |")
    print("|---" * 7 + "|")
    for name in names:
        runs = [
            {tool: in_new_process(python, tool, name) for tool, python in pythons.items()}
            for _ in range(repeats)
        ]
        rounds, firsts = (
            [statistics.median(run[tool][key] for run in runs) for tool in pythons]
            for key in ("round", "first")
        )
        ratios = [run["torch"]["round"] / run["fedlab"]["round"] for run in runs]
        cells = [
            f"`{name}`",
            *(f"{1000 * seconds:,.1f}" for seconds in rounds),
            f"{statistics.median(ratios):.1f}",
            f"{min(ratios):.1f} to {max(ratios):.1f}",
            f"{firsts[0]:.1f} and {firsts[2]:.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def beside_the_loop(work: Workload, with_loaders: bool) -> Array:
    """The seconds of fedlab and of the loop, with a row for each round after the second."""
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    import fedlab as fl

    features, labels = work.data()
    inputs, targets = torch.from_numpy(features), torch.from_numpy(labels).long()
    if with_loaders:
        own = map(TensorDataset, inputs, targets)
        data = {str(at): DataLoader(one, work.batch, shuffle=True) for at, one in enumerate(own)}
    else:
        data = client_data(features, labels)
    twin = copy.deepcopy(model := torch_model(work))
    algorithm = fl.learning.fed_avg(
        model,
        data,
        loss=torch.nn.CrossEntropyLoss(),
        client_optimizer=lambda p: torch.optim.SGD(p, work.rate),
        batch_size=None if with_loaders else work.batch,
    )
    marks, cohorts = [time.perf_counter()], iter(work.cohorts())

    def take_a_turn() -> None:
        marks.append(time.perf_counter())
        torch_round(work, twin, inputs, targets, next(cohorts))
        marks.append(time.perf_counter())

    model.load_state_dict(train_traced(work, algorithm, data, take_a_turn))
    for one in (model, twin):
        check_it_learned(lambda x, f=one: f(torch.from_numpy(x)).detach().numpy(), features, labels)
    return np.diff(marks).reshape(-1, 2)[2:]


def with_pytorch_models(names: list[str], repeats: int) -> None:
    print("| workload | data | fedlab (ms) | PyTorch loop (ms) | times as long | middle half |")
    print("|---" * 6 + "|")
    for name, data in itertools.product(names, ("`fl.datasets`", "loaders")):
        runs = [beside_the_loop(WORKLOADS[name], data == "loaders") for _ in range(repeats)]
        ours, loops = np.concatenate(runs).T
        low, middle, high = np.percentile(ours / loops, [25, 50, 75])
        times = " | ".join(f"{1000 * np.median(seconds):,.1f}" for seconds in (ours, loops))
        print(
            f"| `{name}` | {data} | {times} | {middle:.2f} | {low:.2f} to {high:.2f} |", flush=True
        )


def memory() -> None:
    for cohort in (10, 2000):
        changes = {"population": 2000, "cohort": cohort, "rows": 100, "rounds": 8}
        peak = in_new_process(sys.executable, "fedlab", "mlp", **changes)["peak"]
        print(f"mlp, {cohort:,} of 2,000 clients a round: peak {peak:,.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--torch-python", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="compare two sizes of cohort (Linux)")
    parser.add_argument("--pytorch", action="store_true", help="give fedlab a PyTorch model")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        tool, name, changes = options.one
        print(
            json.dumps(
                measure(tool, dataclasses.replace(WORKLOADS[name], **changes), bool(changes))
            )
        )
    elif options.memory:
        memory()
    elif options.pytorch:
        with_pytorch_models(options.names, options.repeats)
    else:
        compare(options.names, options.repeats, options.torch_python)
