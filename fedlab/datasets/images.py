"""Public image data sets, dealt out to clients. An element is `{"x": 0..1, "y": 0..9}`."""

import importlib
import os
from pathlib import Path
from typing import Literal

import numpy as np

from fedlab.datasets import idx, partitions
from fedlab.datasets.client_data import ClientData
from fedlab.datasets.columns import Array, rows_by_client
from fedlab.datasets.partitions import Partition
from fedlab.language import extras
from fedlab.language.errors import short_tracebacks

_Folder = str | os.PathLike[str] | None
_Split = Literal["train", "test"]


@short_tracebacks()
def digits(
    num_clients: int = 10, *, partition: Partition | None = None, seed: int = 0
) -> ClientData:
    """The 1,797 handwritten digits that come with scikit-learn. `x` is 8 × 8 pixels, flat."""
    bundled = extras.require("sklearn.datasets", "digits()")
    pixels, labels = bundled.load_digits(return_X_y=True)
    return _dealt(pixels, 16, labels, num_clients, partition, seed)


@short_tracebacks()
def mnist(
    num_clients: int = 100,
    *,
    partition: Partition | None = None,
    seed: int = 0,
    split: _Split = "train",
    folder: _Folder = None,
) -> ClientData:
    """MNIST, from the IDX files in `folder`, or else through Keras. `x` is 28 × 28 pixels."""
    pixels, labels = _load("mnist", split, folder)
    return _dealt(pixels, 255, labels, num_clients, partition, seed)


@short_tracebacks()
def fashion_mnist(
    num_clients: int = 100,
    *,
    partition: Partition | None = None,
    seed: int = 0,
    split: _Split = "train",
    folder: _Folder = None,
) -> ClientData:
    """Fashion-MNIST, which has the form of `mnist` and shows clothes."""
    pixels, labels = _load("fashion_mnist", split, folder)
    return _dealt(pixels, 255, labels, num_clients, partition, seed)


def _load(name: str, split: str, folder: _Folder) -> tuple[Array, Array]:
    if split not in ("train", "test"):
        raise ValueError(f"split is 'train' or 'test', not {split!r}.")
    if folder is not None:
        return idx.read_folder(Path(folder).expanduser(), split)
    importlib.import_module("fedlab.graphs")  # Keras would import TensorFlow noisily.
    loader = getattr(importlib.import_module("keras.datasets"), name)
    try:
        train, test = loader.load_data()
    except Exception as error:  # A failed download is a bare Exception.
        raise OSError(
            f"Keras could not load {name}: {error}\nWithout a network, pass folder= with its IDX "
            "files, or use digits(), which needs no download."
        ) from error
    return train if split == "train" else test


def _dealt(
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
