"""Client data that is loaded where the clients run, so that a call carries only names."""

from collections.abc import Iterable, Sequence
from typing import Any

from fedlab.datasets import naming
from fedlab.datasets.client_data import ClientData
from fedlab.executors.data import DataBackend
from fedlab.executors.data_descriptors import CreateDataDescriptor, DataDescriptor
from fedlab.language.errors import name_clients
from fedlab.language.types import SequenceType, Type
from fedlab.proto import computation_pb2


class ClientDataBackend(DataBackend):
    """Serves named data, as in `ClientDataBackend(train=..., test=...)`, at URIs like `train/ann`.

    The name keeps apart the parts of a split, whose clients have the same labels.
    """

    def __init__(self, /, **named: ClientData) -> None:
        if not named or not all(isinstance(data, ClientData) for data in named.values()):
            raise TypeError("Give each ClientData a name, as in ClientDataBackend(train=data).")
        if any("/" in name for name in named):
            raise ValueError("A name cannot have a '/', which ends it in a URI.")
        self._named = named

    def descriptor(
        self,
        name: str,
        client_ids: Iterable[str] | None = None,
        *,
        workers: Sequence[int | None] | None = None,
    ) -> DataDescriptor:
        """The argument that stands for the data `name`, at all of its clients or at these.

        `workers` ties each client to a worker, as for a `DataDescriptor`.
        """
        clients = None if client_ids is None else naming.as_list(client_ids)
        data = self._find(name, clients or [])
        uris = {label: f"{name}/{label}" for label in (data if clients is None else clients)}
        if clients and len(uris) < len(clients):
            raise ValueError("client_ids names a client twice, but each runs once in a call.")
        return CreateDataDescriptor(uris, SequenceType(data.element_type), workers=workers)

    async def materialize(self, data: computation_pb2.Data, type_spec: Type) -> Any:
        name, _, client = data.uri.partition("/")
        return self._find(name, [client])[client]

    def _find(self, name: str, clients: list[str]) -> ClientData:
        if name not in self._named:
            raise ValueError(f"This backend serves {naming.listed(self._named)}, not {name!r}.")
        data = self._named[name]
        if unknown := [client for client in clients if client not in data]:
            raise ValueError(
                f"{name!r} has no {name_clients(unknown)}, only {name_clients(data.client_ids)}."
            )
        return data
