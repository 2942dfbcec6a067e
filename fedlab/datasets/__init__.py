"""Clients' data: from your own files and arrays, or a public data set divided among clients.

Reading and previewing import no TensorFlow. The first `tf.data.Dataset` does.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fedlab.datasets.arrays import from_arrays, from_dataframe
from fedlab.datasets.client_data import ClientData
from fedlab.datasets.files import from_csv, from_folder
from fedlab.datasets.images import digits, fashion_mnist, mnist
from fedlab.datasets.partitions import dirichlet, iid, shards

if TYPE_CHECKING:
    from fedlab.datasets.serving import ClientDataBackend

__all__ = [
    "ClientData",
    "ClientDataBackend",
    "digits",
    "dirichlet",
    "fashion_mnist",
    "from_arrays",
    "from_csv",
    "from_dataframe",
    "from_folder",
    "iid",
    "mnist",
    "shards",
]


def __getattr__(name: str) -> Any:
    if name == "ClientDataBackend":
        return importlib.import_module("fedlab.datasets.serving").ClientDataBackend
    raise AttributeError(f"module 'fedlab.datasets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
