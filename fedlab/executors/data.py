"""Data that is named by a URI, and loaded where it is used."""

import abc
from collections.abc import Mapping
from typing import Any

from fedlab.executors.forwarding import ForwardedValue, ForwardingExecutor
from fedlab.graphs.data import conversion
from fedlab.kernel import base
from fedlab.kernel.base import Executor
from fedlab.language import ir, python_values, structure
from fedlab.language.structure import Struct
from fedlab.language.types import StructType, Type, TypeSpec
from fedlab.proto import computation_pb2


class DataBackend(abc.ABC):
    """Loads the data that a URI names. Subclass it, and write `materialize`."""

    @abc.abstractmethod
    async def materialize(self, data: computation_pb2.Data, type_spec: Type) -> object:
        """Loads one piece of data.

        Args:
            data: Its `uri` names the data.
            type_spec: The type that the program expects.

        Returns:
            The value, in any form that could be an argument of that type.
        """


class DataBackendExample(DataBackend):
    """A data backend that serves the values of a dict.

    Args:
        values: The value for each URI.
    """

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = dict(values)

    async def materialize(self, data: computation_pb2.Data, type_spec: Type) -> object:
        if not data.uri:
            raise ValueError("This Data block has no URI, so DataBackendExample cannot load it.")
        if data.uri not in self._values:
            known = ", ".join(map(repr, list(self._values)[:5]))
            more = ", ..." if len(self._values) > 5 else ""
            raise ValueError(f"DataBackendExample has no URI {data.uri!r}, only {known}{more}.")
        return self._values[data.uri]


class DataExecutor(ForwardingExecutor):
    """Loads the data that a URI names, and gives it to its target.

    Args:
        target_executor: The executor that gets the loaded data, usually a leaf.
        data_backend: Loads the data for each URI.
    """

    def __init__(self, target_executor: Executor, data_backend: DataBackend) -> None:
        super().__init__(target_executor)
        if not isinstance(data_backend, DataBackend):
            raise TypeError(f"`data_backend` must be a DataBackend, got {data_backend!r}.")
        self._backend = data_backend

    def describe(self) -> str:
        return type(self._backend).__name__

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> ForwardedValue:
        value, type_spec = base.typed(value, type_spec)
        given = conversion.convert(value, type_spec)
        made = await super().create_value(await self._load(given, type_spec), type_spec)
        made._given = given if python_values.data_blocks([given]) else None  # A trace gets the URI.
        return made

    async def _load(self, value: Any, type_spec: Type) -> Any:
        if isinstance(value, ir.Data):
            loaded = await self._backend.materialize(computation_pb2.Data(uri=value.uri), type_spec)
            subject = f"What {type(self._backend).__name__} loaded for {value.uri!r}"
            return conversion.convert_private(loaded, type_spec, subject)
        if isinstance(value, Struct) and isinstance(type_spec, StructType):
            pairs = zip(value, type_spec, strict=True)
            return structure.with_values(value, [await self._load(*pair) for pair in pairs])
        return value
