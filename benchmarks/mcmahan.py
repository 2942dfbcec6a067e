"""Rounds that FedSGD and FedAvg need to reach one accuracy, as in McMahan et al. (2017).

python benchmarks/mcmahan.py FOLDER

FOLDER has Fashion-MNIST's four IDX files. 10 of 100 clients take part in a round.
"""

import argparse
import time
from collections.abc import Iterator

import keras

import fedlab as fl
from fedlab import datasets, learning

PARTITIONS = {"IID": datasets.iid(), "shards": datasets.shards(2)}
SCORES = {
    "loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    "metrics": ["accuracy"],
}


def two_layer_network() -> keras.Model:
    """The paper's 2NN, with 199,210 weights."""
    return keras.Sequential(
        [
            keras.Input((28, 28)),
            keras.layers.Flatten(),
            keras.layers.Dense(200, activation="relu"),
            keras.layers.Dense(200, activation="relu"),
            keras.layers.Dense(10),
        ]
    )


def algorithms(
    data: datasets.ClientData, options: argparse.Namespace
) -> Iterator[tuple[learning.Algorithm, float]]:
    """Each at several learning rates, since a race at one rate may favour either."""
    for rate in options.sgd_rates:
        sgd = {"server_optimizer": keras.optimizers.SGD(rate), "batch_size": 600}
        yield learning.fed_sgd(two_layer_network, data, **sgd, **SCORES), rate
    for rate in options.avg_rates:
        avg = {"epochs": options.epochs, "batch_size": options.batch_size}
        avg["client_optimizer"] = keras.optimizers.SGD(rate)
        yield learning.fed_avg(two_layer_network, data, **avg, **SCORES), rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--accuracy", type=float, default=0.75, help="on the test images")
    parser.add_argument("--rounds", type=int, default=250, help="at most, for each run")
    parser.add_argument("--sgd-rates", type=float, nargs="+", default=[0.1, 0.2, 0.4, 0.8])
    parser.add_argument("--avg-rates", type=float, nargs="+", default=[0.0125, 0.025, 0.05, 0.1])
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    test = datasets.fashion_mnist(2, split="test", folder=options.folder)
    print(
        "| algorithm | partition | rate | rounds | best accuracy | seconds |\n" + "|---" * 6 + "|"
    )
    for name, partition in PARTITIONS.items():
        data = datasets.fashion_mnist(
            100, partition=partition, seed=options.seed, folder=options.folder
        )
        for algorithm, rate in algorithms(data, options):
            start = time.perf_counter()
            history = learning.train(
                algorithm,
                data,
                rounds=options.rounds,
                clients_per_round=10,
                seed=options.seed,
                test_data=test,
                stop_when=lambda row: row["test_accuracy"] >= options.accuracy,
                progress=False,
            ).history
            best, seconds = history.test_accuracy.max(), time.perf_counter() - start
            rounds = len(history) if best >= options.accuracy else f"over {len(history)}"
            cells = algorithm.next.__name__, name, rate, rounds, f"{best:.3f}", f"{seconds:.0f}"
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    with fl.contexts.local():
        main()
