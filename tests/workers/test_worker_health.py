"""Who is waited for, with stubs that answer only when they are told to."""

import _thread
import threading

import pytest

import fedlab as fl
from fedlab.runtime.stacks.worker_health import WorkerHealth
from tests.support.programs import total


class Stub:
    name = "worker 0"

    def __init__(self, answer=lambda: True):
        self.answer, self.asked = answer, 0

    @property
    def is_ready(self):
        self.asked += 1
        return self.answer()


@pytest.fixture
def thaw():
    event = threading.Event()
    yield event
    event.set()


def test_workers_are_asked_side_by_side():
    together = threading.Barrier(3, timeout=30)
    stubs = [Stub(lambda: together.wait() >= 0) for _ in range(3)]
    assert WorkerHealth(stubs).check() == set(stubs)


def test_a_worker_known_to_be_frozen_holds_up_no_later_call_and_rejoins(thaw):
    healthy, frozen = Stub(), Stub(thaw.wait)
    health = WorkerHealth([healthy, frozen])
    assert health.check(quick=True) == {healthy}
    assert [health.check() for _ in range(5)] == [{healthy}] * 5
    assert frozen.asked == 1
    thaw.set()
    health.reset(frozen)
    assert health.check() == {healthy, frozen}


def test_waiting_for_workers_blocks_neither_an_interrupt_nor_the_loop(thaw):
    stub = Stub(lambda: _thread.interrupt_main() or thaw.wait())
    factory = fl.framework.remote_executor_factory_from_stubs([stub])
    with fl.framework.ExecutionContext(factory) as context:
        with pytest.raises(KeyboardInterrupt):
            total([1])

        async def answer():
            return "free"

        assert context.engine._thread.submit(answer()).result(30) == "free"
