"""What the other workers do when one is lost, and what the traces say of it."""

import concurrent.futures
import contextlib
import threading

import pytest

import fedlab as fl
from fedlab.executors.eager_tf import EagerTFExecutor
from fedlab.kernel import interrupts
from fedlab.records.log import RunLog
from fedlab.traces import Trace
from tests.remote.hosts import Host, eventually, hosted, over
from tests.support.programs import spin_on_clients, total
from tests.workers.support import attempts


class Jam:
    """Until it is cleared, a leaf's call ends only if it is interrupted."""

    def __init__(self):
        self.stops, self.is_cleared = [], False

    def wait(self):
        if not self.is_cleared:
            self.stops.append(stop := threading.Event())
            with interrupts.on_interrupt(stop.set):
                assert stop.wait(60)
            interrupts.check()

    def clear_at(self, count, then):
        eventually(lambda: len(self.stops) == count)
        self.is_cleared = True
        then()


@pytest.fixture
def jam(monkeypatch):
    jam, call = Jam(), EagerTFExecutor._call
    monkeypatch.setattr(EagerTFExecutor, "_call", lambda *args: jam.wait() or call(*args))
    return jam


@pytest.mark.parametrize("aggregated", [False, True])
def test_a_loss_stops_the_other_workers_and_the_call_begins_again(mode, aggregated, jam):
    before = set(threading.enumerate())
    with contextlib.ExitStack() as resources, contextlib.ExitStack() as doomed:
        lost = Host(doomed.enter_context(hosted()).port, resources)
        others = [resources.enter_context(hosted()) for _ in range(1 + aggregated)]
        stubs = [host.stub(mode, f"worker {at}") for at, host in enumerate([lost, *others])]
        clients = [0] * len(stubs)
        if aggregated:
            factories = map(fl.framework.remote_executor_factory_from_stubs, (stubs[:2], stubs[2:]))
            uppers = [resources.enter_context(hosted(factory)) for factory in factories]
            stubs = [host.stub(mode, f"aggregator {at}") for at, host in enumerate(uppers)]
        with (
            concurrent.futures.ThreadPoolExecutor(1) as thread,
            over(*stubs),
            fl.trace() as trace,
            pytest.warns() as said,
        ):
            thread.submit(jam.clear_at, len(clients), doomed.close)
            assert spin_on_clients(clients) == clients
        assert all(stop.is_set() for stop in jam.stops)
        for host in others:
            eventually(lambda host=host: not host.service._sessions.all())
    eventually(lambda: set(threading.enumerate()) <= before)
    assert "Trying the call again" in str(said[0].message)
    first, *_, last = attempts(trace)
    assert first.startswith("RetryableError") and last is trace.runs[0].error is None
    tree = trace.tree().text
    assert tree.count("top level") == 1 and "The one before ended in RetryableError" in tree


@pytest.mark.parametrize("given", [True, False])
def test_a_call_that_reaches_no_worker_still_has_its_clients(given):
    with contextlib.ExitStack() as resources:
        with hosted() as gone:
            stubs = [Host(gone.port, resources).stub()]
        factory = fl.framework.remote_executor_factory_from_stubs(stubs, default_num_clients=4)
        context = fl.framework.ExecutionContext(factory)
        context.engine.timeout = 0.01
        ones = fl.federated_computation(lambda: fl.federated_value(1, fl.CLIENTS))
        with context, fl.trace() as trace, pytest.warns(), pytest.raises(fl.WorkerError):
            total([1, 2, 3, 4]) if given else ones()
    assert "4 clients" in trace.tree().text
    assert "placed nothing" not in trace.server_view().text


def test_a_workers_own_trace_says_that_it_has_no_values():
    trace = Trace(log := RunLog())
    with hosted(log=log) as worker, over(worker.stub()):
        total([1, 2])
    assert [run.error for run in trace.runs] == [None]
    assert "recorded no values" in trace.server_view().text
    assert repr(trace).endswith(".tree(), .calls(), .timeline(), .events")
    for question in (trace.first_nonfinite, lambda: trace.diff(trace)):
        with pytest.warns(UserWarning, match="recorded no values"):
            question()
    with pytest.warns(UserWarning, match="recorded no values"):
        table = trace.traffic()
    assert len(table) == 2 and table.filter(like="bytes").isna().all(axis=None)


def test_work_that_is_cut_off_is_in_a_workers_own_trace(mode, jam):
    log = RunLog()
    with contextlib.ExitStack() as resources, contextlib.ExitStack() as doomed:
        hosts = [doomed.enter_context(hosted(log=log)), resources.enter_context(hosted())]
        stubs = [Host(host.port, resources).stub(mode, str(host.port)) for host in hosts]
        with concurrent.futures.ThreadPoolExecutor(1) as thread, over(*stubs), pytest.warns():
            thread.submit(jam.clear_at, 2, doomed.close)
            spin_on_clients([0, 0])
    (run,) = log.runs
    assert run.error == "Interrupted"
    assert any(event.op == "create_call" and event.error == "Interrupted" for event in run.events)
