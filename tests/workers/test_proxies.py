"""A token must not go through the proxy that the environment names."""

import contextlib
import socket
import socketserver
import threading

import grpc
import pytest

import fedlab as fl
from fedlab.framework import CHANNEL_OPTIONS
from tests.support.programs import total
from tests.workers.support import eventually, view

VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
WITH_PROXY = [("grpc.enable_http_proxy", 1)]


@pytest.fixture
def asked(monkeypatch):
    """Where a proxy on loopback was asked to connect to. It connects nowhere."""
    targets = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            targets.extend(self.rfile.readline().decode().split()[1:2])

    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name in (*VARIABLES, "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_address[1]}")
        yield targets
        server.shutdown()


def test_an_address_and_a_channel_with_our_options_avoid_the_proxy(localhost, asked):
    worker = localhost.workers[0]
    with view([worker], timeout=5):
        assert total([1, 2]) == 3
    with (
        grpc.insecure_channel(worker.address, CHANNEL_OPTIONS) as channel,
        fl.contexts.remote(channel, token=worker._token, timeout=5),
    ):
        assert total([3, 4]) == 7
    assert not asked


@pytest.mark.parametrize("options", [[], [*WITH_PROXY, *CHANNEL_OPTIONS]])
def test_a_channel_that_uses_the_proxy_is_given_no_token(asked, options):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with grpc.insecure_channel(address, options) as channel:
            with pytest.raises(ValueError, match=r"http_proxy is set.*CHANNEL_OPTIONS"):
                fl.contexts.remote(channel, token="secret")
            with contextlib.suppress(grpc.RpcError):
                channel.unary_unary("/any/method")(b"", timeout=5)
            assert eventually(lambda: address in asked)  # So the refusal was right.


@pytest.mark.parametrize("exempt", ["127.0.0.1", "localhost, 127.0.0.1", "127.0.0.0/8"])
def test_no_proxy_lets_a_plain_channel_carry_the_token(localhost, asked, monkeypatch, exempt):
    monkeypatch.setenv("no_proxy", exempt)
    worker = localhost.workers[0]
    with (
        grpc.insecure_channel(worker.address) as channel,
        fl.contexts.remote(channel, token=worker._token, timeout=5),
    ):
        assert total([1, 2]) == 3
    assert not asked


@pytest.mark.filterwarnings("ignore:No worker can be reached")
def test_a_far_worker_with_tls_is_still_reached_through_the_proxy(asked):
    with (
        fl.contexts.remote("far.invalid:1", token="secret", tls_roots=True, timeout=0.2),
        pytest.raises(fl.WorkerError),
    ):
        total([1])
    assert eventually(lambda: "far.invalid:1" in asked)


@pytest.mark.filterwarnings("ignore:No worker can be reached")
@pytest.mark.parametrize(
    ("options", "is_local", "advice"),
    [([], True, "goes through http_proxy"), (CHANNEL_OPTIONS, False, "ignores http_proxy")],
)
def test_an_unreachable_channel_is_told_of_the_proxy(asked, monkeypatch, options, is_local, advice):
    monkeypatch.setattr("fedlab.workers.addresses.is_loopback", lambda host: is_local)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with (
            grpc.insecure_channel(f"127.0.0.1:{unused.getsockname()[1]}", options) as channel,
            fl.contexts.remote(channel, timeout=0.2),
            pytest.raises(fl.WorkerError, match=advice),
        ):
            total([1])
