"""`fedlab worker`, as a process on 127.0.0.1."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from IPython.core.error import UsageError

import fedlab as fl
from fedlab.cli.main import main
from fedlab.notebook import magics
from fedlab.remote.stubs import CHANNEL_OPTIONS
from fedlab.workers.addresses import find_token
from tests.support.programs import mean_root, total
from tests.workers.support import ROWS, sums

ROOT = Path(__file__).parents[2]
RUN = "import sys; from fedlab.cli.main import main; sys.exit(main())"
if sys.platform == "win32":  # Ctrl-Break is the one signal that can be sent to a single group.
    OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    TERMINATE = INTERRUPT = signal.CTRL_BREAK_EVENT
else:
    OWN_GROUP, TERMINATE, INTERRUPT = {}, signal.SIGTERM, signal.SIGINT


@contextlib.contextmanager
def started(*flags, python=(sys.executable,)):
    """The process, its address, and the token if it printed one."""
    command = [*python, "-c", RUN, "worker", "--port", "0", *map(str, flags)]
    left_out = ("FEDLAB_TOKEN", "TF_CPP_MIN_LOG_LEVEL")
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["stdin"] = subprocess.PIPE  # Never the terminal of whoever runs the tests.
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes, **OWN_GROUP) as worker:
        try:
            line, token = worker.stdout.readline().strip(), None
            if line.startswith("FEDLAB_TOKEN="):
                token, line = line.partition("=")[2], worker.stdout.readline().strip()
            assert line.startswith("fedlab worker is listening on 127.0.0.1:"), worker.stderr.read()
            yield worker, line.split()[-1], token
        finally:
            worker.kill()


def by_magic(line):
    parser = magics._parser()
    options = vars(parser.parse_args(line.split()))
    return magics._make(options.pop("context"), options, parser)


def test_an_open_worker_keeps_its_values_and_saves_its_trace_on_sigterm(tmp_path):
    file = tmp_path / "worker.fedtrace"
    with started("--no-token", "--save-trace", file) as (worker, address, token):
        assert token is None
        with by_magic(f"remote --address {address} {address}"), fl.trace() as trace:
            assert mean_root([4.0, 16.0]) == 3.0
            worker.send_signal(TERMINATE)  # With a driver still connected.
            assert worker.wait(60) == 0
        assert worker.stderr.read() == ""
    with pytest.raises(fl.MissingValueError, match="--share-values"):
        trace.client_values("root")
    assert "create_call" in {event.op for event in fl.load_trace(file).events}


@pytest.mark.filterwarnings("ignore:No worker can be reached")
def test_a_worker_with_tls_a_token_and_data_stops_on_ctrl_c(tmp_path, forker):
    authority, roots, pem = trustme.CA(), tmp_path / "roots.pem", tmp_path / "worker.pem"
    authority.cert_pem.write_to_path(roots)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    flags = ["--tls-cert", pem, "--tls-key", pem, "--data-backend", "tests.workers.backends:first"]
    with started(*flags, "--share-values", python=forker.python()) as (worker, address, token):
        (tmp_path / "token").write_text(f"{token}\n")
        line = f"remote --address {address} --tls-roots {roots} --token-file {tmp_path}/token"
        with by_magic(f"{line} --rpc-mode streaming"), fl.trace() as trace:
            assert sums(fl.framework.CreateDataDescriptor(["rows"], ROWS)) == [3]
            with pytest.raises(ValueError, match=rf"{address}\): Could not load 'lost'\."):
                sums(fl.framework.CreateDataDescriptor(["lost"], ROWS))
            assert mean_root([9.0]) == 3.0
        assert trace.client_values("root") == {0: 3.0}

        with (
            fl.contexts.remote(address, timeout=1),
            pytest.raises(fl.WorkerError, match="with TLS, pass tls_roots"),
        ):
            total([1])
        with (
            fl.contexts.remote(address, tls_roots=roots),
            pytest.raises(fl.WorkerError, match="needs a token"),
        ):
            total([1])
        others = trustme.CA().cert_pem.bytes()
        with (
            fl.contexts.remote(address, token=token, tls_roots=others, timeout=0.5),
            pytest.raises(fl.WorkerError, match="check that tls_roots"),
        ):
            total([1])
        credentials = grpc.ssl_channel_credentials(roots.read_bytes())
        with grpc.secure_channel(address, credentials, CHANNEL_OPTIONS) as channel:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert answer.status == health_pb2.HealthCheckResponse.SERVING
        worker.send_signal(INTERRUPT)
        assert worker.wait(60) == 0


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, where it can neither bind a port nor take the signals."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delattr("grpc.server")
    monkeypatch.setattr("fedlab.cli.worker._free_port", lambda host, port: 1)
    monkeypatch.setattr("fedlab.cli.worker._catch_stop_signals", list)
    (tmp_path / "empty").touch()

    def run(flags):
        assert main(["worker", "--port", "0", *flags.split()]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--host 0.0.0.0 --no-token", "--no-token is for loopback only"),
        ("--host= --no-token", "--no-token is for loopback only"),
        ("--host :: --no-token --tls-cert empty --tls-key empty", "for loopback only"),
        ("--host far.invalid", "needs --tls-cert and --tls-key"),
        ("--tls-cert empty", "needs both"),
        ("--tls-cert empty --tls-key empty", "are not a PEM certificate"),
        ("--tls-cert missing --tls-key empty", "'missing': No such file"),
        ("--token-file empty", "The token in 'empty' must be one word"),
        ("--save-trace no/where.fedtrace", "Cannot write a trace"),
        ("--save-trace picture.png", "needs a file name that ends in .fedtrace"),
        ("--data-backend backend.py", "named as module:object"),
        ("--data-backend missing:it", "No module named 'missing'"),
        ("--data-backend __main__:B", "in an importable file"),
        ("--data-backend os:sep", "must be a DataBackend"),
    ],
)
def test_a_refusal_is_one_line(refusal, flags, message):
    assert message in refusal(flags)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_token_file_may_come_from_notepad_or_powershell(tmp_path, encoding):
    (tmp_path / "token").write_bytes("secret\r\n".encode(encoding))
    assert find_token(tmp_path / "token") == "secret"


@pytest.mark.parametrize(("separator", "path"), [("\\", r"C:\my keys\t"), ("/", "/my keys/t")])
def test_the_magic_keeps_a_path_whole(separator, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", separator)
        words = magics._split(f'--token-file "{path}" {path.replace(" ", "_")}  # why')
    assert words == ["--token-file", path, path.replace(" ", "_")]


def test_help_bad_flags_and_a_port_in_use_need_no_tensorflow():
    code = """
import sys
from fedlab.cli.main import main
for line in ("--help", "worker --port 0 --token x", f"worker --port {sys.argv[1]}"):
    try:
        print("status", main(line.split()))
    except SystemExit as stop:
        print("status", stop.code)
assert not {"tensorflow", "grpc"} & set(sys.modules)
"""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-c", code, str(port)]
        ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert ran.stdout.endswith("status 0\nstatus 2\nstatus 1\n")
    bad_flag, in_use = ran.stderr.splitlines()
    assert "unrecognized arguments: --token" in bad_flag
    assert in_use.startswith(f"fedlab: Cannot listen on 127.0.0.1:{port}: ")
    assert sys.platform == "win32" or in_use.endswith(": Address already in use.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("remote --address 127.0.0.1:1 --workers 2", "--workers is not an option of remote --addr"),
        ("remote --token-file token", "--token-file is not an option of remote"),
        ("remote --address 127.0.0.1:1 --token-file no/where", "No such file"),
        ("remote --workers 1 --aggregators 2", "`aggregators` must be at most 1"),
        ("localhost --workers 1 --aggregators 2", "`aggregators` must be at most 1"),
        ("localhost --address 127.0.0.1:1", "--address is not an option of localhost"),
        ("ray --rpc-mode streaming", "--rpc-mode is not an option of ray"),
        ("ray", r'pip install "\.\[ray\]"'),
    ],
)
def test_the_magic_refuses(line, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=message):
        by_magic(line)
