"""A driver's connection to a worker. A token never leaves the machine unencrypted."""

import functools
import os
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from fedlab.remote import stubs
from fedlab.workers import addresses, proxies

TlsRoots = str | os.PathLike[str] | bytes | bool | None

_CONNECT_SECONDS = 0.2


class AddressedStub(stubs.RemoteExecutorGrpcStub):
    """A stub with a channel of its own. `options` are those of its base.

    `is_foreign` says that someone else started the worker, so it may want TLS.
    """

    def __init__(
        self,
        address: str,
        token: str | None,
        credentials: grpc.ChannelCredentials | None = None,
        is_foreign: bool = False,
        takes_code: bool = False,
        **options: Any,
    ) -> None:
        self.takes_code = takes_code
        self._endpoint = addresses.split(address)
        self._hint = ""
        if credentials is not None:
            self._hint = (
                " (if it is running, check that tls_roots and its name fit its certificate)"
            )
        elif is_foreign:
            self._hint = " (if it is running with TLS, pass tls_roots)"
        self._is_loopback = is_local = addresses.is_loopback(self._endpoint[0])
        if token and not credentials and not is_local:
            raise ValueError(
                f"The token would travel to {address} unencrypted. Pass `tls_roots` (the "
                "certificate of the authority that signed the worker's), or use an SSH tunnel."
            )
        # A far worker may be reachable only through a proxy. TLS hides the token from that.
        settings = [
            *(dict(stubs.CHANNEL_OPTIONS) | {stubs.PROXY_OPTION: int(not is_local)}).items()
        ]
        target = f"dns:///{address}"  # Or a host called `unix` would be read as a scheme.
        self._new_channel = (
            functools.partial(grpc.secure_channel, target, credentials, settings)
            if credentials
            else functools.partial(grpc.insecure_channel, target, settings)
        )
        self._own_channel = self._new_channel()
        self._was_ready, self.connection_hint = True, ""
        try:
            super().__init__(self._own_channel, token=token, **options)
        except BaseException:
            self._own_channel.close()
            raise

    @property
    def is_ready(self) -> bool:
        # gRPC waits a moment for a dead worker to come back, which every call would pay for.
        self._was_ready = (self._was_ready or not self._port_is_closed()) and super().is_ready
        needs_hint = self._hint and not (self._was_ready or self.heartbeat.is_frozen())
        self.connection_hint = self._hint if needs_hint and not self._port_is_closed() else ""
        return self._was_ready

    def _channel_opener(self, channel: grpc.Channel) -> Callable[[], grpc.Channel]:
        return self._new_channel

    def _port_is_closed(self) -> bool:
        """Whether its port refuses connections. Behind a proxy, a far one may do so regardless."""
        try:
            if self._is_loopback:
                socket.create_connection(self._endpoint, _CONNECT_SECONDS).close()
        except OSError as error:
            # Windows tries for 2 s before it reports a refusal. An open port answers at once.
            return isinstance(error, ConnectionRefusedError | TimeoutError)
        return False

    def close(self) -> None:
        super().close()
        self._own_channel.close()


class ChannelStub(stubs.RemoteExecutorGrpcStub):
    """A stub on the user's channel. `options` are those of its base.

    A channel does not tell whether it has TLS, so it is given a token only if it leads straight
    to loopback.
    """

    def __init__(self, channel: grpc.Channel, token: str | None, **options: Any) -> None:
        host = _host_of(channel)
        is_local, proxy = addresses.is_loopback(host), host and proxies.variable_for(host)
        is_direct = not proxy or proxies.is_turned_off(channel)
        if token and not is_local:
            raise ValueError(
                "`token` works with your own channel only for a loopback address. Pass the "
                "worker's address and `tls_roots`, or give the channel "
                "grpc.access_token_call_credentials(token)."
            )
        if token and not is_direct:
            raise ValueError(
                f"The environment variable {proxy} is set, so this channel would send the token "
                "to that proxy. Make the channel with options=fl.framework.CHANNEL_OPTIONS, or "
                "pass the worker's address in place of the channel."
            )
        self.connection_hint = ""
        if proxy and is_direct and not is_local:
            self.connection_hint = (
                f" (its channel ignores {proxy}; to use that proxy, pass the address)"
            )
        elif is_local and not is_direct:
            self.connection_hint = f" (its channel goes through {proxy}; pass the address instead)"
        super().__init__(channel, token=token, **options)


def _host_of(channel: grpc.Channel) -> str:
    """Empty if it is not known."""
    try:
        return addresses.split(stubs.target_of(channel).removeprefix("dns:///"))[0]
    except ValueError:
        return ""


def channel_credentials(roots: TlsRoots) -> grpc.ChannelCredentials | None:
    if roots is None or isinstance(roots, bool):
        return grpc.ssl_channel_credentials() if roots else None
    pem = roots if isinstance(roots, bytes) else Path(roots).expanduser().read_bytes()
    try:  # gRPC would take anything, and then merely fail to connect.
        checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        checker.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise ValueError("`tls_roots` holds no certificate in PEM format.") from None
    return grpc.ssl_channel_credentials(pem)
