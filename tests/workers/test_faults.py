"""Real processes, killed and frozen."""

import sys
import threading
import time
import warnings

import pytest

import fedlab as fl
from tests.support.programs import total
from tests.workers.support import ROWS, attempts, eventually, held_up, processes, sums, view

EVERYONE = {
    *("aggregator 0", "aggregator 0/worker 0", "aggregator 0/worker 1"),
    *("aggregator 1", "aggregator 1/worker 2"),
}


def used_for(values):
    with fl.trace() as trace:
        assert total(values) == sum(values)
    assert attempts(trace) == [None]
    return processes(trace)


def test_a_worker_below_an_aggregator_is_killed_during_a_call(pool, tmp_path):
    worker, pid = pool.workers[0], pool.workers[0].pid
    with held_up(tmp_path, worker.kill) as program, fl.trace() as trace, pytest.warns() as said:
        assert program([1, 2, 3, 4]) == 10
    retry, move = (str(warning.message) for warning in said)
    assert "worker 0" in retry and "Trying the call again" in retry
    assert move == "Cannot reach worker 0; the clients go to worker 1, worker 2."
    assert {warning.filename for warning in said} == {__file__}
    assert [bool(error) for error in attempts(trace)] == [True, False]
    assert "the call began again" in trace.timeline().svg
    assert used_for([1, 2, 3]) == EVERYONE - {"aggregator 0/worker 0"}
    ending = "was killed" if sys.platform == "win32" else "ended by signal 9"
    with pytest.raises(fl.WorkerError, match=f"Cannot pause worker 0: it {ending}"):
        worker.pause()
    worker.restart()
    assert worker.pid != pid
    assert used_for([1, 2, 3]) == EVERYONE


def test_an_aggregator_is_killed_during_a_call_and_its_workers_go_on(pool, tmp_path):
    aggregator = pool.aggregators[0]
    with held_up(tmp_path, aggregator.kill) as program, pytest.warns() as said:
        assert program([1, 2, 3, 4]) == 10
    assert all("aggregator 0" in str(warning.message) for warning in said)
    assert used_for([1, 2, 3]) == {"worker 0", "worker 1", "aggregator 1", "aggregator 1/worker 2"}
    aggregator.restart()
    assert used_for([1, 2, 3]) == EVERYONE


def test_a_worker_below_an_aggregator_freezes_during_a_call(pool, tmp_path):
    with held_up(tmp_path, pool.workers[2].pause) as program, pytest.warns() as said:
        assert program([2, 3, 1]) == 6
    assert all("worker 2" in str(warning.message) for warning in said)
    assert used_for([1, 2, 3]) == {name for name in EVERYONE if name.startswith("aggregator 0")}
    pool.workers[2].resume()
    assert used_for([1, 2, 3]) == EVERYONE


@pytest.mark.parametrize("mode", ["REQUEST_REPLY", "STREAMING"])
def test_a_long_computation_is_not_cut_off(pool, mode, tmp_path):
    with (
        view(pool.workers[:1], timeout=2, rpc_mode=mode),
        held_up(tmp_path, lambda: time.sleep(2.2)) as program,
        fl.trace() as trace,
    ):
        assert program([1, 2]) == 3
    assert attempts(trace) == [None]


def test_with_none_left_the_error_names_them_and_a_restarted_one_is_used_at_once(pool):
    dead, frozen, _ = pool.workers
    tied = fl.framework.CreateDataDescriptor(["rows"], ROWS, workers=[0])
    with view([dead, frozen], timeout=2, rpc_mode="STREAMING"):
        assert total([1, 2]) == 3
        dead.kill()
        frozen.pause()
        with (
            pytest.warns(UserWarning, match="Trying the call again, for up to 2 s") as said,
            pytest.raises(fl.WorkerError, match=r"tried worker 0 \(.*worker 1 \(.*timeout of 2 s"),
        ):
            total([1, 2])
        assert len(said) == 1
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
            total([1, 2])
        with view([dead]), pytest.warns(UserWarning, match="hold the data of client 0") as said:

            def restart_after_the_warning():
                eventually(lambda: len(said))
                dead.restart()

            restarting = threading.Thread(target=restart_after_the_warning)
            restarting.start()
            assert sums(tied) == [3]  # It waits for its worker.
        restarting.join()
        with pytest.warns(UserWarning, match="Cannot reach worker 1"):
            assert used_for([1, 2]) == {f"worker 0 ({dead.address})"}
