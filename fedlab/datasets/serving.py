"""Client data that is loaded where the clients run, so that a call carries only names."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fedlab.datasets import naming
from fedlab.datasets.client_data import ClientData
from fedlab.executors.data import DataBackend
from fedlab.executors.data_descriptors import CreateDataDescriptor, DataDescriptor
from fedlab.language.errors import name_clients
from fedlab.language.types import SequenceType, Type
from fedlab.proto import computation_pb2

if TYPE_CHECKING:
    import tensorflow


class ClientDataBackend(DataBackend):
    """A data backend that gives each client's dataset under a URI such as `train/ann`.

    Args:
        **named: Each `ClientData` under a name, as in `train=..., test=...`. The names are needed
            because both parts of a split have the same client ids.

    Example:
        >>> import fedlab as fl
        >>> data = fl.datasets.from_arrays({"v": [1, 2]}, client_ids=["ann", "bo"])
        >>> backend = fl.datasets.ClientDataBackend(train=data)
        >>> argument = backend.descriptor("train")  # Pass it in place of `data`.
    """

    def __init__(self, /, **named: ClientData) -> None:
        if not named or not all(isinstance(data, ClientData) for data in named.values()):
            raise TypeError("Give each ClientData a name, as in ClientDataBackend(train=data).")
        if any("/" in name for name in named):
            raise ValueError("A name must not contain '/', because URIs have the form name/client.")
        self._named = named

    def descriptor(
        self,
        name: str,
        client_ids: Iterable[str] | None = None,
        *,
        workers: Sequence[int | None] | None = None,
    ) -> DataDescriptor:
        """Makes an argument for a computation that holds only the URIs of the data.

        Args:
            name: The name that the data has in this backend.
            client_ids: The clients that take part. The default is all of them.
            workers: For each client, the number of the worker that must run it, or None for any.

        Returns:
            A value to pass where the computation takes a dataset at `CLIENTS`.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"v": [1, 2]}, client_ids=["ann", "bo"])
            >>> backend = fl.datasets.ClientDataBackend(train=data)
            >>> print(backend.descriptor("train", ["bo"]).type_signature)
            {<v=int64>*}@CLIENTS
        """
        clients = None if client_ids is None else naming.as_list(client_ids)
        data = self._find(name, clients or [])
        uris = {label: f"{name}/{label}" for label in (data if clients is None else clients)}
        if clients and len(uris) < len(clients):
            raise ValueError("`client_ids` must name each client only once.")
        return CreateDataDescriptor(uris, SequenceType(data.element_type), workers=workers)

    async def materialize(
        self, data: computation_pb2.Data, type_spec: Type
    ) -> "tensorflow.data.Dataset":
        name, _, client = data.uri.partition("/")
        return self._find(name, [client]).sequence_of(client)

    def _find(self, name: str, clients: list[str]) -> ClientData:
        if name not in self._named:
            raise ValueError(f"This backend serves {naming.listed(self._named)}, not {name!r}.")
        data = self._named[name]
        if unknown := [client for client in clients if client not in data]:
            raise ValueError(
                f"{name!r} has no {name_clients(unknown)}, only {name_clients(data.client_ids)}."
            )
        return data
