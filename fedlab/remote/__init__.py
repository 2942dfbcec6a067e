"""Executors in other processes: the remote executor, its transport, and the service."""

import os

# Otherwise gRPC starts threads in a forked child, which can abort before its `exec` when their
# descriptors are closed. Ray starts its processes in that way. gRPC reads this at its first use.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
