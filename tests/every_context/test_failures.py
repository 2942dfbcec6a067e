import threading

import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS, mean_root, root, spin_on_clients
from tests.support.systems import interrupt_main_thread

pytestmark = pytest.mark.usefixtures("every_stack")


def test_one_error_names_every_client_that_failed():
    readings = {f"c{i}": -1.0 if i in (7, 31, 58) else 4.0 for i in range(60)}
    with fl.trace() as trace, pytest.raises(fl.ClientError) as caught:
        mean_root(readings)
    error = caught.value
    assert (error.clients, error.step) == (["c7", "c31", "c58"], "root")
    first, _, second = str(error).splitlines()
    assert (
        first == "root failed on clients 'c7', 'c31', 'c58': assertion failed: [negative reading]"
    )
    assert second.endswith("return fl.federated_mean(fl.federated_map(root, readings))")
    assert len(caught.traceback) == 1

    (run,) = trace.runs
    assert "negative reading" in run.error
    assert run.steps[-1].failed_clients == ("c7", "c31", "c58")
    leaves = [e for e in run.events if run.executors[e.executor].kind == "EagerTFExecutor"]
    blamed = [set(event.clients) for event in leaves if event.error]
    assert all(clients & {"c7", "c31", "c58"} for clients in blamed)
    assert set().union(*blamed) >= {"c7", "c31", "c58"}
    assert mean_root([4.0] * 60) == 2.0


def test_an_assert_runs_though_nothing_is_returned():
    @fl.tf_computation(tf.float32)
    def check(x):
        tf.debugging.assert_positive(x)
        return ()

    program = fl.federated_computation(lambda v: fl.federated_map(check, v), FLOATS)
    assert program([1.0, 2.0]) == [(), ()]
    with pytest.raises(fl.ClientError) as caught:
        program([1.0, 0.0])
    assert caught.value.clients == [1]


def test_a_failure_at_the_server_blames_no_client():
    program = fl.federated_computation(
        lambda v: fl.federated_map(root, fl.federated_sum(v)), FLOATS
    )
    with pytest.raises(fl.ComputationError, match="root failed at the server") as caught:
        program([1.0, -2.0])
    assert not isinstance(caught.value, fl.ClientError)


def test_an_interrupt_stops_an_endless_graph_and_the_next_call_works():
    assert spin_on_clients([0, 0, 0]) == [0, 0, 0]
    timer = threading.Timer(0.2, interrupt_main_thread)
    with fl.trace() as trace, pytest.raises(KeyboardInterrupt):
        timer.start()
        spin_on_clients([1, 1, 1])
    assert trace.runs[0].error == "Interrupted"
    assert spin_on_clients([0, 0, 0]) == [0, 0, 0]  # On the threads that were spinning.
