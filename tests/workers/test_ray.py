"""One Ray instance on loopback serves all these tests, and the last one closes it."""

import _thread
import os
from pathlib import Path

import psutil
import pytest

import fedlab as fl
from fedlab.workers.lifetime import has_ended
from tests.support.conformance import named, run_case
from tests.support.programs import mean_root, total
from tests.workers.support import attempts, eventually, held_up, installed, processes

ray = pytest.importorskip("ray")


@pytest.fixture(scope="module")
def _on_ray():
    others = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:  # As if by `uv run jupyter lab` in notebooks/.
        hook = "ray._private.runtime_env.uv_runtime_env_hook"
        patch.setattr(f"{hook}._get_uv_run_cmdline", lambda: ["uv", "run", "jupyter", "lab"])
        patch.chdir(Path(__file__).parents[2] / "notebooks")
        context = fl.contexts.ray(workers=2, timeout=8)
    context.processes = lambda: set(psutil.Process().children(recursive=True)) - others
    yield context
    context.close()


@pytest.fixture
def on_ray(_on_ray):
    with installed(_on_ray):
        yield _on_ray


def test_ray_stays_on_loopback_with_a_token_and_no_dashboard(on_ray):
    listening, commands = set(), ""
    for process in [psutil.Process(), *on_ray.processes()]:
        if not has_ended(process):
            commands += " ".join(process.cmdline())
            sockets = process.net_connections()
            listening |= {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    assert "raylet" in commands and "dashboard.py" not in commands
    assert ray._raylet.get_authentication_mode() == ray._raylet.AuthenticationMode.TOKEN


def test_a_python_step_goes_to_the_actors(on_ray):
    batches = fl.SequenceType((int, [None]))
    step = fl.python_computation(
        lambda rows: (sum(map(sum, rows)), os.getpid()), batches, returns=(int, int)
    )
    program = fl.federated_computation(
        lambda x: fl.federated_map(step, x), fl.type_at_clients(batches)
    )
    sums, pids = zip(*program([[[1, 2], [3]], [[4]]]), strict=True)
    assert sums == (6, 4) and set(pids) == {worker.pid for worker in on_ray.workers}


def test_under_uv_run_the_current_folder_is_not_uploaded(on_ray):
    assert not {"working_dir", "py_executable"} & set(ray.get_runtime_context().runtime_env)


def test_strings_datasets_and_errors_cross_to_the_actors(on_ray):
    """The whole kit runs over the same messages in every_context/test_conformance.py."""
    for case in named(
        "strings_keep_every_byte",
        "a_map_over_an_endless_sequence_is_lazy",
        "one_error_names_every_client_that_failed",
    ):
        run_case(case)


def test_the_trace_has_the_actors_and_their_values(on_ray):
    with fl.trace() as trace:
        assert mean_root({"ann": 4.0, "bo": 16.0}) == 3.0
    assert trace.client_values("root") == {"ann": 2.0, "bo": 4.0}
    for worker in on_ray.workers:
        assert f"{worker.name} · pid {worker.pid}" in trace.tree().text
        assert eventually(lambda: worker.live_values == 0, 10)  # noqa: B023


def test_an_interrupt_stops_the_work_in_the_actor(on_ray, tmp_path):
    def interrupt():
        _thread.interrupt_main()
        assert eventually(lambda: on_ray.workers[0]._stub.status().executors == 0)

    with held_up(tmp_path, interrupt) as program, pytest.raises(KeyboardInterrupt):
        program([1])
    assert total([1, 2]) == 3


def test_a_frozen_actor_is_dropped_and_rejoins(on_ray, tmp_path):
    actor = psutil.Process(on_ray.workers[0].pid)
    try:
        with held_up(tmp_path, actor.suspend) as program, pytest.warns() as said:
            assert program([1, 2]) == 3
    finally:
        actor.resume()
    assert "worker 0 is frozen" in str(said[0].message)
    assert eventually(lambda: on_ray.workers[0].pid)


def test_breakpoint_is_left_to_python(on_ray):
    assert "ray" not in os.environ.get("PYTHONBREAKPOINT", "")


def test_ray_restarts_an_actor_that_is_killed_during_a_call(on_ray, tmp_path):
    worker, pid = on_ray.workers[1], on_ray.workers[1].pid
    with held_up(tmp_path, worker.kill) as program, fl.trace() as trace, pytest.warns():
        assert program([2, 1]) == 3
    assert "worker 1" in attempts(trace)[0]
    assert eventually(lambda: worker.pid, 120) != pid

    def both_take_part():
        with fl.trace() as trace:
            assert total([1, 2]) == 3
        return processes(trace) == {"worker 0", "worker 1"}

    assert eventually(both_take_part)


def test_a_context_that_cannot_start_says_why_and_leaves_the_first_alone(on_ray, monkeypatch):
    monkeypatch.setattr("fedlab.workers.context.has_tensorflow", lambda: False)  # It starts sooner.
    with pytest.raises(fl.WorkerError, match=r"start worker 0.*No module named 'missing'"):
        fl.contexts.ray(workers=1, data_backend="missing:backend")
    assert total([1, 2]) == 3


def test_another_cluster_is_refused_while_this_one_is_in_use(on_ray, monkeypatch):
    monkeypatch.delattr("ray.init")
    with pytest.raises(ValueError, match="connected to another Ray"):
        fl.contexts.ray(address="127.0.0.1:1")


def test_closing_leaves_nothing_of_ray_behind(_on_ray):
    started = _on_ray.processes()
    _on_ray.close()
    assert started and eventually(lambda: all(map(has_ended, started)))
    assert not ray.is_initialized()
    assert "RAY_AUTH_TOKEN" not in os.environ
    assert _on_ray.workers[0].pid is None
