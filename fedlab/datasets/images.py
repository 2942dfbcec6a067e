"""Public image data sets, divided among clients. An element is `{"x": 0..1, "y": 0..9}`."""

import importlib
import os
from pathlib import Path
from typing import Literal

import numpy as np

from fedlab.datasets import idx, partitions
from fedlab.datasets.client_data import ClientData
from fedlab.datasets.columns import Array, rows_by_client
from fedlab.datasets.partitions import Partition
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import extras

_Folder = str | os.PathLike[str] | None
_Split = Literal["train", "test"]


@short_tracebacks()
def digits(
    num_clients: int = 10, *, partition: Partition | None = None, seed: int = 0
) -> ClientData:
    """Divides 1,797 small handwritten digits among clients. They come with scikit-learn.

    Args:
        num_clients: How many clients to divide the images among.
        partition: How to divide them: `iid()` (the default), `dirichlet(alpha)` or `shards(n)`.
        seed: The same seed gives the same partition.

    Returns:
        The clients. In an element, `x` is 64 pixels from 0 to 1, and `y` is the digit.

    Example:
        >>> import fedlab as fl
        >>> fl.datasets.digits(3).sizes
        {'client_0': 599, 'client_1': 599, 'client_2': 599}
    """
    bundled = extras.require("sklearn.datasets", "digits()")
    pixels, labels = bundled.load_digits(return_X_y=True)
    return _partitioned(pixels, 16, labels, num_clients, partition, seed)


@short_tracebacks()
def mnist(
    num_clients: int = 100,
    *,
    partition: Partition | None = None,
    seed: int = 0,
    split: _Split = "train",
    folder: _Folder = None,
) -> ClientData:
    """Divides the handwritten digits of MNIST among clients.

    Args:
        num_clients: How many clients to divide the images among.
        partition: How to divide them: `iid()` (the default), `dirichlet(alpha)` or `shards(n)`.
        seed: The same seed gives the same partition.
        split: `"train"` for 60,000 images, or `"test"` for 10,000 others.
        folder: A folder with the published IDX files. Without it, Keras downloads the images.

    Returns:
        The clients. In an element, `x` is 28 × 28 pixels from 0 to 1, and `y` is from 0 to 9.

    Example:
        >>> import fedlab as fl
        >>> fl.datasets.mnist(100).sizes["client_0"]  # doctest: +SKIP
        600
    """
    pixels, labels = _load("mnist", split, folder)
    return _partitioned(pixels, 255, labels, num_clients, partition, seed)


@short_tracebacks()
def fashion_mnist(
    num_clients: int = 100,
    *,
    partition: Partition | None = None,
    seed: int = 0,
    split: _Split = "train",
    folder: _Folder = None,
) -> ClientData:
    """Divides the pictures of clothes of Fashion-MNIST among clients.

    Args:
        num_clients: How many clients to divide the images among.
        partition: How to divide them: `iid()` (the default), `dirichlet(alpha)` or `shards(n)`.
        seed: The same seed gives the same partition.
        split: `"train"` for 60,000 images, or `"test"` for 10,000 others.
        folder: A folder with the published IDX files. Without it, Keras downloads the images.

    Returns:
        The clients. In an element, `x` is 28 × 28 pixels from 0 to 1, and `y` is from 0 to 9.

    Example:
        >>> import fedlab as fl
        >>> fl.datasets.fashion_mnist(100).sizes["client_0"]  # doctest: +SKIP
        600
    """
    pixels, labels = _load("fashion_mnist", split, folder)
    return _partitioned(pixels, 255, labels, num_clients, partition, seed)


def _load(name: str, split: str, folder: _Folder) -> tuple[Array, Array]:
    if split not in ("train", "test"):
        raise ValueError(f"`split` must be 'train' or 'test', got {split!r}.")
    if folder is not None:
        return idx.read_folder(Path(folder).expanduser(), split)
    importlib.import_module("fedlab.graphs")  # Keras would import TensorFlow noisily.
    loader = getattr(importlib.import_module("keras.datasets"), name)
    try:
        train, test = loader.load_data()
    except Exception as error:  # A failed download is a bare Exception.
        raise OSError(
            f"Keras could not load {name}: {error}\nWith no network, pass folder=... with its IDX "
            "files, or use digits(), which needs no download."
        ) from error
    return train if split == "train" else test


def _partitioned(
    pixels: Array,
    brightest: int,
    labels: Array,
    num_clients: int,
    partition: Partition | None,
    seed: int,
) -> ClientData:
    owners = partitions.owners_of(labels, num_clients, partition or partitions.iid(), seed)
    columns = {"x": np.divide(pixels, brightest, dtype=np.float32), "y": labels.astype(np.int32)}
    return ClientData(columns, rows_by_client(owners))
