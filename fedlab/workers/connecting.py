"""A driver's connection to a worker, which never shows a token to the network."""

import os
import socket
import ssl
from pathlib import Path
from typing import Any

import grpc

from fedlab.remote import stubs
from fedlab.workers import addresses

TlsRoots = str | os.PathLike[str] | bytes | bool | None

_KNOCK_SECONDS = 0.2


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
        **options: Any,
    ) -> None:
        self._endpoint = addresses.split(address)
        self._hint = ""
        if credentials is not None:
            self._hint = (
                " (if it is running, check that tls_roots and its name fit its certificate)"
            )
        elif is_foreign:
            self._hint = " (if it is running with TLS, pass tls_roots)"
        self._is_near = is_near = addresses.is_loopback(self._endpoint[0])
        if token and not credentials and not is_near:
            raise ValueError(
                f"The token would travel to {address} in clear. Pass tls_roots, the certificate "
                "of the authority that signed the worker's, or reach it through an SSH tunnel."
            )
        # An HTTP proxy from the environment would be sent the token, and cannot reach loopback.
        settings = [*stubs.CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not is_near))]
        target = f"dns:///{address}"  # Or a host called `unix` would be read as a scheme.
        self._own_channel = (
            grpc.secure_channel(target, credentials, settings)
            if credentials
            else grpc.insecure_channel(target, settings)
        )
        self._was_ready, self._trouble = True, ""
        try:
            super().__init__(self._own_channel, token=token, **options)
        except BaseException:
            self._own_channel.close()
            raise

    @property
    def is_ready(self) -> bool:
        # gRPC waits a moment for a dead worker to come back, which every call would pay for.
        self._was_ready = (self._was_ready or not self._is_shut()) and super().is_ready
        is_puzzling = self._hint and not (self._was_ready or self._watch.is_frozen())
        self._trouble = self._hint if is_puzzling and not self._is_shut() else ""
        return self._was_ready

    def _is_shut(self) -> bool:
        """Whether its port refuses connections. Behind a proxy, a far one may do so regardless."""
        try:
            if self._is_near:
                socket.create_connection(self._endpoint, _KNOCK_SECONDS).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
        return False

    def close(self) -> None:
        super().close()
        self._own_channel.close()


def stub_on_channel(
    channel: grpc.Channel, token: str | None, **options: Any
) -> stubs.RemoteExecutorGrpcStub:
    """A channel does not tell whether it has TLS, so only one to loopback is given a token."""
    if token and not _leads_to_loopback(channel):
        raise ValueError(
            "A token goes on a channel of your own only if that leads to loopback. Pass the "
            "address and tls_roots, or give the channel grpc.access_token_call_credentials(token)."
        )
    return stubs.RemoteExecutorGrpcStub(channel, token=token, **options)


def _leads_to_loopback(channel: Any) -> bool:
    try:  # gRPC has no public way to ask.
        target = channel._channel.target().decode().removeprefix("dns:///")
        return addresses.is_loopback(addresses.split(target)[0])
    except (AttributeError, ValueError):
        return False


def channel_credentials(roots: TlsRoots) -> grpc.ChannelCredentials | None:
    if roots is None or isinstance(roots, bool):
        return grpc.ssl_channel_credentials() if roots else None
    pem = roots if isinstance(roots, bytes) else Path(roots).expanduser().read_bytes()
    try:  # gRPC would take anything, and then merely fail to connect.
        checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        checker.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise ValueError("tls_roots holds no certificate in PEM form.") from None
    return grpc.ssl_channel_credentials(pem)
