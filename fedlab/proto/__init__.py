"""The messages and the service, generated from `protos/` by `make stubs`."""

import importlib
from typing import TYPE_CHECKING

from fedlab.proto import computation_pb2, executor_pb2

__all__ = ["computation_pb2", "executor_pb2", "executor_pb2_grpc"]

if TYPE_CHECKING:
    from fedlab.proto import executor_pb2_grpc
else:

    def __getattr__(name: str) -> object:
        """The service imports gRPC, which a local context does not need."""
        if name != "executor_pb2_grpc":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
