"""Ways to divide one data set among clients.

A partition takes each row's label, the number of clients and a NumPy generator. It returns the
number of each row's client, so no row can be lost or given to two clients.
"""

from collections.abc import Callable

import numpy as np

from fedlab.datasets.columns import Array
from fedlab.language.support.arguments import check_positive, check_whole

Partition = Callable[[Array, int, np.random.Generator], Array]


def iid() -> Partition:
    """Divides the rows at random, in shares that differ by at most one row.

    Returns:
        A `partition` for `from_arrays`, `digits`, `mnist` or `fashion_mnist`.

    Example:
        >>> import fedlab as fl
        >>> rows = {"y": [0] * 50 + [1] * 50}
        >>> fl.datasets.from_arrays(rows, num_clients=2, partition=fl.datasets.iid()).sizes
        {'client_0': 50, 'client_1': 50}
    """
    return at_random


def at_random(labels: Array, num_clients: int, rng: np.random.Generator) -> Array:
    return rng.permutation(len(labels)) % num_clients


def dirichlet(alpha: float) -> Partition:
    """Divides each label's rows in shares that are drawn from a Dirichlet distribution.

    A client that draws no row gets one from the largest client.

    Args:
        alpha: At 0.1, a client has few labels and sizes vary widely. At 100, it is nearly IID.

    Returns:
        A `partition` for `from_arrays`, `digits`, `mnist` or `fashion_mnist`.

    Example:
        >>> import fedlab as fl
        >>> rows = {"y": [0] * 50 + [1] * 50}
        >>> skewed = fl.datasets.dirichlet(0.01)
        >>> data = fl.datasets.from_arrays(rows, num_clients=2, partition=skewed)
        >>> bool(data.label_counts().max().min() > 45)  # One client has nearly all of each label.
        True
    """
    check_positive("alpha", alpha)

    def assign(labels: Array, num_clients: int, rng: np.random.Generator) -> Array:
        owners = np.empty(len(labels), np.int64)
        _, counts = np.unique(labels, return_counts=True)
        if len(counts) > max(len(labels) / 2, 10):  # Each row would go its own way, as in IID.
            raise ValueError(
                f"dirichlet() needs labels that are classes, but these {len(labels):,} rows "
                f"have {len(counts):,} different labels. Group them into classes, for example "
                "with pandas.qcut(y, 5, labels=False), or use shards()."
            )
        for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1]):
            shares = rng.dirichlet(np.full(num_clients, alpha))
            owners[rows] = rng.choice(num_clients, len(rows), p=shares)
        sizes = np.bincount(owners, minlength=num_clients)
        for empty in np.flatnonzero(sizes == 0):
            largest = sizes.argmax()
            owners[rng.choice(np.flatnonzero(owners == largest))] = empty
            sizes[largest] -= 1
        return owners

    return assign


def shards(per_client: int = 2) -> Partition:
    """Sorts the rows by label, cuts them into equal shards, and gives each client a few shards.

    This is the non-IID partition of McMahan et al. (2017).

    Args:
        per_client: How many shards each client gets.

    Returns:
        A `partition` for `from_arrays`, `digits`, `mnist` or `fashion_mnist`.

    Example:
        >>> import fedlab as fl
        >>> rows = {"y": [0] * 50 + [1] * 50}
        >>> data = fl.datasets.from_arrays(rows, num_clients=2, partition=fl.datasets.shards(1))
        >>> sorted(data.label_counts().to_numpy().tolist())
        [[0, 50], [50, 0]]
    """
    check_whole("per_client", per_client)

    def assign(labels: Array, num_clients: int, rng: np.random.Generator) -> Array:
        count = num_clients * per_client
        if count > len(labels):
            raise ValueError(
                f"Cannot cut {len(labels):,} rows into {count:,} shards. Pass a smaller "
                "`num_clients` or `per_client`."
            )
        shuffled = rng.permutation(len(labels))
        by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
        shard_owners = rng.permutation(count) // per_client
        owners = np.empty(len(labels), np.int64)
        owners[by_label] = shard_owners[np.arange(len(labels)) * count // len(labels)]
        return owners

    return assign


def owners_of(labels: Array, num_clients: int, partition: Partition, seed: int) -> Array:
    """The id of each row's client."""
    check_whole("num_clients", num_clients)
    if num_clients > len(labels):
        raise ValueError(
            f"`num_clients` must be at most the number of rows, {len(labels):,}, got "
            f"{num_clients:,}."
        )
    if not callable(partition) or id(partition) in map(id, (iid, dirichlet, shards)):
        raise TypeError(
            "`partition` must be a call such as iid(), dirichlet(0.5) or shards(2), with "
            "the brackets, or your own function."
        )
    owners = np.asarray(partition(labels, num_clients, np.random.default_rng(seed)))
    clients = np.arange(num_clients)
    if owners.shape != (len(labels),) or not np.array_equal(np.unique(owners), clients):
        raise ValueError(
            f"A partition must give each of the {len(labels):,} rows a client from 0 to "
            f"{num_clients - 1:,}, and each client a row."
        )
    return np.array([f"client_{number}" for number in clients], object)[owners.astype(int)]
