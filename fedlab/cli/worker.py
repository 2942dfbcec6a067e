"""`fedlab worker`: serves drivers until it is stopped. It checks its flags first."""

import argparse
import os
import signal
import socket
import ssl
import sys
import time
from pathlib import Path

from fedlab.records.log import RunLog
from fedlab.views import export
from fedlab.workers import addresses, hosting

NAME = "worker"
HELP = "Run clients for drivers that connect over gRPC. Anyone who can connect can run any code."

_DRAIN_SECONDS = 1.0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"must be a port from 0 to 65535, got {text!r}")
    return int(text)


def _size(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a positive number of bytes, got {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False  # Or `--token SECRET` would be read as `--token-file`.
    add = parser.add_argument
    add(
        "--port",
        metavar="N",
        type=_port,
        required=True,
        help="the port to listen on; 0 picks a free one",
    )
    add(
        "--host",
        default="127.0.0.1",
        help="where to listen (default: %(default)s); all but loopback need a token and TLS",
    )
    guard = parser.add_mutually_exclusive_group()
    guard.add_argument(
        "--token-file",
        metavar="FILE",
        help=f"holds the token (default: ${addresses.TOKEN_VARIABLE}, or a new one, printed)",
    )
    guard.add_argument(
        "--no-token", action="store_true", help="allow every user of this machine (loopback only)"
    )
    add("--tls-cert", metavar="FILE", type=Path, help="this worker's certificate chain, in PEM")
    add("--tls-key", metavar="FILE", type=Path, help="its private key, in PEM")
    add("--data-backend", metavar="MODULE:OBJECT", help="the DataBackend that loads URIs here")
    add(
        "--import",
        dest="modules",
        metavar="MODULE",
        action="append",
        default=[],
        help="a module whose Python steps may run here; repeat it for more",
    )
    add("--share-values", action="store_true", help="let a driver's trace hold clients' values")
    add("--save-trace", metavar="FILE", type=Path, help="where to save its own trace when it stops")
    add(
        "--max-value-bytes", metavar="N", type=_size, help="the size of the largest value to accept"
    )
    add("--name", help="a name for this worker in its error messages")


def run(arguments: argparse.Namespace) -> None:
    host = arguments.host.strip("[]")
    _check_guards(arguments, host)
    key_and_chain = _read_certificate(arguments.tls_key, arguments.tls_cert)
    given = None if arguments.no_token else addresses.find_token(arguments.token_file)
    token = None if arguments.no_token else given or addresses.new_token()
    if arguments.data_backend is not None:
        hosting.check_backend_name(arguments.data_backend)
    if arguments.data_backend is not None or arguments.modules:
        sys.path.append(os.getcwd())
    trace_file = arguments.save_trace and _writable(arguments.save_trace.expanduser())
    address = addresses.join(host, _free_port(host, arguments.port))

    if not os.isatty(0):
        hosting.pass_over_breakpoints()
    stops = _catch_stop_signals()
    settings = hosting.Settings(
        arguments.name or f"the worker at {address}",
        arguments.max_value_bytes,
        data_backend=arguments.data_backend,
        share_values=arguments.share_values,
        alias=arguments.name,
        step_modules=arguments.modules,
        needs_tensorflow=not arguments.modules,
    )
    log = RunLog() if trace_file else None
    service = hosting.make_service(settings, log)
    import grpc

    from fedlab.workers.server import start_server

    credentials = grpc.ssl_server_credentials([key_and_chain]) if key_and_chain else None
    server, _ = start_server(service, token, address, credentials=credentials)
    if token and not given:
        print(f"{addresses.TOKEN_VARIABLE}={token}")
    print(f"fedlab worker is listening on {address}", flush=True)
    while not stops:
        time.sleep(0.1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait.
    server.stop(_DRAIN_SECONDS).wait()
    service.close()
    if log is not None:
        export.save(log, trace_file)
        print(f"Its trace is in {trace_file}")


def _catch_stop_signals() -> list[int]:
    stops: list[int] = []  # A handler that took a lock could find it held by the line it broke.
    numbers = [signal.SIGTERM, signal.SIGINT]
    if sys.platform == "win32":  # No program can send SIGTERM there. Ctrl-Break takes its place.
        numbers.append(signal.SIGBREAK)
    for number in numbers:
        signal.signal(number, lambda number, _: stops.append(number))
    return stops


def _check_guards(arguments: argparse.Namespace, host: str) -> None:
    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise ValueError("TLS needs both --tls-cert and --tls-key.")
    if addresses.is_loopback(host):
        return
    if arguments.no_token:
        raise ValueError(
            f"--no-token is for loopback only: on {host!r}, anyone could run code as you."
        )
    if not arguments.tls_cert:
        raise ValueError(
            f"Listening on {host!r} needs --tls-cert and --tls-key, or the token and the data "
            "would travel unencrypted."
        )


def _read_certificate(key: Path | None, chain: Path | None) -> tuple[bytes, bytes] | None:
    if key is None or chain is None:
        return None
    key, chain = key.expanduser(), chain.expanduser()
    contents = key.read_bytes(), chain.read_bytes()
    try:  # gRPC would say only that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
    except ssl.SSLError:
        raise ValueError(
            f"{str(chain)!r} and {str(key)!r} are not a PEM certificate and its unencrypted key."
        ) from None
    return contents


def _writable(file: Path) -> Path:
    """Now, since the trace would be lost if this were found out at the end."""
    if file.suffix.lower() not in (".fedtrace", ".html", ".json"):
        raise ValueError(
            f"--save-trace needs a file name that ends in .fedtrace, .html or .json; "
            f"got {str(file)!r}."
        )
    if file.is_dir() or not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise ValueError(f"Cannot write a trace to {str(file)!r}.")
    return file.absolute()


def _free_port(host: str, port: int) -> int:
    try:
        family, _, _, _, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as trial:
            if sys.platform != "win32":  # There, it would let us bind a port that is in use.
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(where)
            return trial.getsockname()[1]
    except OSError as error:
        raise OSError(f"Cannot listen on {addresses.join(host, port)}: {error.strerror}.") from None
