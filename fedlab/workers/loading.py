"""A worker's data backend: imported by its name, and failing with the URI."""

import asyncio
import pkgutil
from typing import Any

from fedlab.executors.data import DataBackend, DataExecutor
from fedlab.executors.eager_tf import EagerTFExecutor, own_leaf
from fedlab.language.types import Type
from fedlab.proto import computation_pb2
from fedlab.runtime.stacks.leaves import LeafFn
from fedlab.tracing.recorder import describe_error


class _OnWorker(DataBackend):
    def __init__(self, backend: DataBackend, worker: str | None) -> None:
        self._backend, self._where = backend, f" on {worker}" if worker else ""

    async def materialize(self, data: computation_pb2.Data, type_spec: Type) -> Any:
        try:
            return await self._backend.materialize(data, type_spec)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            reason = describe_error(error)
            raise ValueError(f"Could not load {data.uri!r}{self._where}. {reason}") from None


def leaf_with_backend(name: str | None, worker: str | None) -> LeafFn:
    if name is None:
        return EagerTFExecutor
    backend = _import_backend(name)
    # Traces and errors call a backend by the name of its class.
    named = type(type(backend).__name__, (_OnWorker,), {})(backend, worker)
    return lambda device: DataExecutor(own_leaf(device), named)


def _import_backend(name: str) -> DataBackend:
    try:
        found = pkgutil.resolve_name(name)
        backend = found() if callable(found) and not isinstance(found, DataBackend) else found
    except (Exception, SystemExit) as error:
        reason = describe_error(error)
        raise ValueError(f"Could not load the data backend {name!r}. {reason}") from None
    if not isinstance(backend, DataBackend):
        raise ValueError(
            f"{name!r} must be a DataBackend, or a class or function that makes one from no "
            f"arguments, but it gave a value of type {type(backend).__name__}."
        )
    return backend
