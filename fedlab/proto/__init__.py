"""The messages and the service, generated from `protos/` by `make stubs`."""

from fedlab.proto import computation_pb2, executor_pb2, executor_pb2_grpc

__all__ = ["computation_pb2", "executor_pb2", "executor_pb2_grpc"]
