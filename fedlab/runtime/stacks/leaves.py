"""The executors at the bottom of a stack, and the threads that they share."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.executors.factory import Cardinalities, ExecutorFactory
from fedlab.executors.loop_thread import LoopThread
from fedlab.executors.sequence import SequenceExecutor
from fedlab.executors.thread_delegating import ThreadDelegatingExecutor
from fedlab.graphs import tf
from fedlab.graphs.running import devices
from fedlab.kernel.base import Executor
from fedlab.kernel.resolving import ReferenceResolvingExecutor
from fedlab.language.placements import CLIENTS, Placement
from fedlab.runtime.stacks.layout import CLIENT_THREADS

LeafFn = Callable[..., Executor]


def _taking_a_device(make: LeafFn) -> Callable[[Any], Executor]:
    """TFF passes the device by keyword; a function may also take it by position."""
    if not callable(make):
        raise TypeError(
            f"`leaf_executor_fn` must be a function that makes executors, got {make!r}."
        )
    try:
        inspect.signature(make).bind(None)
    except TypeError:
        return lambda device: make(device=device)
    return make


class UnplacedExecutorFactory(ExecutorFactory):
    """Makes the executor of a server or of some clients: a leaf, on one of a pool of threads.

    Args:
        support_sequence_ops: Puts a `SequenceExecutor` above each leaf.
        can_resolve_references: Puts a `ReferenceResolvingExecutor` above each client's leaf.
        server_device: The logical device of the server.
        client_devices: The logical devices that the clients' leaves take in turn.
        leaf_executor_fn: Makes each leaf from its device.
        threaded: Whether the leaves run on the pool's threads.
    """

    def __init__(
        self,
        *,
        support_sequence_ops: bool = False,
        can_resolve_references: bool = True,
        server_device: tf.config.LogicalDevice | str | None = None,
        client_devices: Sequence[tf.config.LogicalDevice | str] | None = (),
        leaf_executor_fn: LeafFn = EagerTFExecutor,
        threaded: bool = True,
    ) -> None:
        self._support_sequence_ops = support_sequence_ops
        self._can_resolve_references = can_resolve_references
        self._server_device = devices.checked(server_device)
        self._client_devices = [devices.checked(device) for device in client_devices or [None]]
        self._leaf_fn = _taking_a_device(leaf_executor_fn)
        self._threaded = threaded
        self._server_thread = LoopThread("fedlab-server")
        self._client_threads = [LoopThread(f"fedlab-clients-{i}") for i in range(CLIENT_THREADS)]
        self._ranges = itertools.count()

    def create_executor(
        self, cardinalities: Cardinalities | None = None, placement: Placement | None = None
    ) -> Executor:
        if cardinalities:
            raise ValueError(f"An unplaced executor takes no cardinalities, got {cardinalities}.")
        if placement is CLIENTS:
            return self._for_range(next(self._ranges))
        return self._make(self._server_device, self._server_thread, resolving=True)

    def _for_range(self, index: int) -> Executor:
        device = self._client_devices[index % len(self._client_devices)]
        thread = self._client_threads[index % len(self._client_threads)]
        return self._make(device, thread, self._can_resolve_references)

    def _make(self, device: Any, thread: LoopThread, resolving: bool) -> Executor:
        leaf = self._leaf_fn(device)
        if not isinstance(leaf, Executor):
            raise TypeError(f"leaf_executor_fn must return an Executor, got {leaf!r}.")
        if self._support_sequence_ops:
            leaf = SequenceExecutor(leaf)
        if self._threaded:
            leaf = ThreadDelegatingExecutor(leaf, _thread=thread)
        return ReferenceResolvingExecutor(leaf) if resolving else leaf

    def clean_up_executor(self, cardinalities: Cardinalities) -> None:
        """It keeps none of its executors, so there is nothing to forget."""

    def close(self) -> None:
        for thread in (self._server_thread, *self._client_threads):
            thread.close()


class BareLeaves(UnplacedExecutorFactory):
    """Makes leaves with nothing above them, which run on the thread that asks them."""

    def _make(self, device: Any, thread: LoopThread, resolving: bool) -> Executor:
        return self._leaf_fn(device)
