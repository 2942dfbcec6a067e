"""The waiting thread shows a slow step's prints from time to time."""

import threading

import pytest

import fedlab as fl
from fedlab.framework import EagerTFExecutor
from fedlab.kernel import caller_thread
from fedlab.tracing import print_capture
from tests.remote.hosts import hosted, over
from tests.remote.test_service import told


@pytest.fixture
def slow_factory(monkeypatch):
    """Its client 0 prints only after the waiting thread has had a chance to show another's line."""
    monkeypatch.setattr(caller_thread, "_IDLE_SECONDS", 0.01)
    monkeypatch.setattr(print_capture, "_SLOW_SECONDS", 0)
    had_chance, show_if_slow = threading.Event(), print_capture.PrintBuffer.show_if_slow

    def watched(buffer):
        has_line = bool(buffer._waiting)
        show_if_slow(buffer)
        if has_line:
            had_chance.set()

    class Slow(EagerTFExecutor):
        async def create_call(self, fn, arg=None):
            assert print_capture.current_client() != 0 or had_chance.wait(60)
            return await super().create_call(fn, arg)

    monkeypatch.setattr(print_capture.PrintBuffer, "show_if_slow", watched)
    return fl.framework.local_executor_factory(leaf_executor_fn=Slow)


def test_a_fast_workers_prints_wait_for_a_slow_workers(slow_factory, worker, capsys):
    with hosted(slow_factory) as slow, over(slow.stub(), worker.stub(name="worker 1")):
        told([1.0, 2.0])
    assert capsys.readouterr().err == "[client 0] secret 1\n[client 1] secret 2\n"


def test_a_slow_local_step_shows_its_progress(slow_factory, capsys):
    with fl.framework.ExecutionContext(slow_factory):
        told([1.0, 2.0])
    assert capsys.readouterr().err == "[client 1] secret 2\n[client 0] secret 1\n"
