"""This process's connection to Ray, which its Ray contexts share."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import ray

from fedlab.language.errors import WorkerError
from fedlab.workers import addresses
from fedlab.workers.process import search_path

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR}


class _Connection:
    def __init__(self) -> None:
        self._users = 0
        self._address: str | None = None
        self._ours: contextlib.ExitStack | None = None
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def shared(self, address: str | None) -> Iterator[None]:
        """The last to leave disconnects, unless it was the user who connected."""
        with self._lock:
            if not ray.is_initialized():
                self._disconnect()
                with contextlib.ExitStack() as ours:
                    with _without_uv_hook():
                        ours.enter_context(_private() if address is None else _joined(address))
                    self._ours, self._address = ours.pop_all(), address
            elif address not in (None, "auto", self._address) and address != _current_address():
                raise ValueError(
                    f"This process is connected to another Ray, not to {address!r}. Close the "
                    "contexts that use it, as with %fedlab local, or call ray.shutdown()."
                )
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._disconnect()

    def _disconnect(self) -> None:
        ours, self._ours, self._address = self._ours, None, None
        if ours:
            ours.close()


connection = _Connection()


def _current_address() -> str:
    return ray.get_runtime_context().gcs_address


@contextlib.contextmanager
def _private() -> Iterator[None]:
    """An instance that listens on loopback, wants a token, and contacts nothing outside.

    Ray has no options for some of this. Should its names change, this fails before it starts.
    """
    guards = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": addresses.new_token()}
    inherited = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # See `_on_loopback`. It holds on Linux too.
        "PYTHONPATH": search_path(),
        **_breakpoint_setting(),
    }
    with contextlib.ExitStack() as running:
        running.callback(_read_token_again)
        running.enter_context(_environment(guards))
        _read_token_again()
        running.callback(ray.shutdown, wait_for_processes=True)
        with (
            _environment(inherited),
            _on_loopback(),
            # With the dashboard and usage reports off, this process would still start, and ask
            # the metadata servers of three clouds which one it is in.
            mock.patch("ray._private.node.Node.start_api_server"),
        ):
            # On a TPU host, Ray would ask a metadata server about that.
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **_QUIET)
        yield


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    is_local = addresses.is_loopback(address.rpartition(":")[0])
    try:
        with (
            _environment(_breakpoint_setting()),
            _on_loopback() if is_local else contextlib.nullcontext(),
        ):
            ray.init(address, **_QUIET)
    except ConnectionError as error:
        raise WorkerError(f"Could not reach Ray at {address!r}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _breakpoint_setting() -> dict[str, str]:
    """`ray.init` sets it to its own hook, with which `breakpoint()` fails once Ray has ended."""
    return {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}


def _on_loopback() -> contextlib.AbstractContextManager[Any]:
    """Otherwise Ray swaps 127.0.0.1 for the address that routes to 8.8.8.8, and listens on all."""
    return mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


def _without_uv_hook() -> contextlib.AbstractContextManager[Any]:
    """Under `uv run`, Ray would upload the current folder and build an environment from it.

    That fails in a subfolder of the project, and the folder may hold the clients' data.
    """
    name = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
    if name in os.environ:  # The user has chosen.
        return contextlib.nullcontext()
    return mock.patch(f"ray._private.ray_constants.{name}", False)


def _read_token_again() -> None:
    ray._raylet.Config.initialize("")  # First, or a thread of Ray's could look for the old token.
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
