"""Three workers hold [1, 2], [10, 20] and [100, 200] under one URI, and the driver has nothing."""

import contextlib
import sys

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import CreateDataDescriptor
from fedlab.remote.requests import Request
from fedlab.workers import hosting, server
from tests.support.programs import INTS, total
from tests.workers.backends import PLANTED
from tests.workers.support import ROWS, processes, sums, view


def rows(count, workers=None):
    return CreateDataDescriptor(["rows"] * count, ROWS, workers=workers)


def test_each_worker_loads_its_own_rows(pool):
    grand_total = fl.federated_computation(
        lambda data: fl.federated_sum(sums(data)), fl.type_at_clients(ROWS)
    )
    assert grand_total(rows(2)) == 33


def test_an_unknown_uri_is_reported_with_the_workers_name(pool):
    with pytest.raises(ValueError, match=r"^On worker 1: Could not load 'lost'\. .*no URI 'lost'"):
        sums(CreateDataDescriptor(["rows", "lost"], ROWS))


def test_clients_are_tied_to_workers_in_any_order(pool):
    with fl.trace() as trace:
        assert sums(rows(5, [2, 0, 0, 2, None])) == [300, 3, 3, 300, 3]
    assert processes(trace) == {"worker 0", "worker 2"}


@pytest.mark.parametrize("workers", [None, [0, 1, 2]])
def test_a_client_stays_with_its_data_when_another_drops_out(pool, workers):
    with fl.faults(dropout=[0]):
        assert sums(rows(3, workers)) == [None, 30, 300]


@pytest.mark.parametrize(("workers", "wanted"), [(None, [300, 33, 30]), ([1, 2, 0], [3, 330, 300])])
def test_a_client_stays_with_its_data_in_every_cohort_of_a_training(pool, workers, wanted):
    @fl.federated_computation(fl.type_at_server(tf.int32), fl.type_at_clients(ROWS))
    def add_up(state, data):
        return {"state": state, "metrics": fl.federated_sum(sums(data))}

    start = fl.federated_computation(lambda: fl.federated_value(0, fl.SERVER))
    process, cohorts = fl.templates.IterativeProcess(start, add_up), [[2], [1, 0], [1]]
    training = fl.learning.train(process, rows(3, workers), cohorts=cohorts, progress=False)
    assert list(training.history.metrics) == wanted


@pytest.mark.filterwarnings("ignore:Cannot reach")
def test_a_lost_workers_data_is_not_swapped_for_anothers(pool):
    in_program = fl.federated_computation(
        lambda _: fl.federated_eval(
            fl.federated_computation(lambda: fl.sequence_sum(fl.data("rows", ROWS))), fl.CLIENTS
        ),
        INTS,
    )
    pool.workers[1].pause()
    with view(pool.workers[:2], timeout=2) as context:
        assert sums(rows(2, [0, 0])) == [3, 3]
        context.engine.timeout = 0.1
        for program, data in [(sums, rows(2)), (sums, rows(2, [0, 1])), (in_program, [0, 0])]:
            with pytest.raises(fl.WorkerError, match=r"reach worker 1.*the data of client 1"):
                program(data)
    with view(pool.workers[:2], timeout=2, same_data=True):
        assert sums(rows(2)) == [3, 3]


@pytest.mark.parametrize(
    ("uri", "member"), [("planted rows", ROWS), ("planted", fl.TensorType(tf.int32, [8]))]
)
def test_rows_reach_neither_the_drivers_traffic_nor_its_trace(pool, uri, member, monkeypatch):
    received, take = [], Request.take

    async def overheard(request):
        reply, error = await take(request)
        received.extend([reply.response.SerializeToString(), *map(bytes, reply.blocks)])
        return reply, error

    @fl.tf_computation(tf.int32, member)
    def count(start, data):
        return data.reduce(start, lambda n, _: n + 1) if member is ROWS else start + tf.size(data)

    @fl.federated_computation(fl.type_at_clients(member))
    def program(data):
        return fl.federated_sum(fl.federated_map(count, (fl.federated_value(0, fl.CLIENTS), data)))

    monkeypatch.setattr(Request, "take", overheard)
    with fl.trace() as trace:
        assert program(CreateDataDescriptor([uri], member)) == 8
    assert trace.client_values("count") == {0: 8}
    assert len(received) > 5
    assert not any(row.tobytes() in b"".join(received) for row in PLANTED)


@pytest.mark.parametrize(
    ("workers", "message"),
    [
        ([0], "an entry for each of 2 clients, got 1"),
        ([0, -1], "must be 0 or more"),
        ("01", "a list with a worker's index"),
        ([0, 3], "ties client 1 to worker 3, but this context has 3 workers"),
    ],
)
def test_bad_ties_are_refused(pool, workers, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sums(rows(2, workers))


def test_ties_that_cannot_hold_are_refused():
    both = fl.federated_computation(lambda a, b: sums(a), *[fl.type_at_clients(ROWS)] * 2)
    with pytest.raises(fl.CardinalityError, match="A client can run on only one"):
        both(rows(1, [0]), rows(1, [1]))
    with fl.contexts.local(), pytest.raises(ValueError, match="this context has none"):
        sums(rows(1, [0]))


class Exiting(fl.framework.DataBackend):
    async def materialize(self, data, type_spec):
        sys.exit("no such file")


@contextlib.contextmanager
def served(backend, **options):
    """A context over a worker in this process."""
    service = hosting.make_service(hosting.Settings("unnamed", data_backend=backend))
    running, port = server.start_server(service, "token", "127.0.0.1:0")
    try:
        with fl.contexts.remote(f"127.0.0.1:{port}", token="token", **options) as context:
            yield context
    finally:
        running.stop(0).wait()
        service.close()


def test_a_backend_that_exits_leaves_its_worker_serving():
    with served(f"{__name__}:Exiting"):
        with pytest.raises(ValueError, match=r"On worker 0.*SystemExit: no such file"):
            sums(rows(2))
        assert total([1, 2]) == 3


def test_a_dict_gives_labels_and_uris(pool):
    labelled = CreateDataDescriptor({"ann": "rows", "bo": "rows"}, ROWS, workers=[2, 0])
    assert sums(labelled) == {"ann": 300, "bo": 3}


def test_the_size_limit_is_for_a_workers_share():
    message = r"share of the clients' values, for 3 clients, takes 12 .*localhost\(max_value_bytes="
    with served(None, max_value_bytes=10), pytest.raises(fl.framework.TooLargeError, match=message):
        fl.federated_computation(lambda values: values, INTS)([1, 2, 3])


def test_a_worker_says_what_it_cannot_do():
    with served(None) as context:
        with pytest.raises(TypeError, match=r"On worker 0.*data_backend=.*--data-backend"):
            sums(rows(1))
        for action in ("kill", "restart", "pause", "resume"):
            with pytest.raises(NotImplementedError, match=f"Cannot {action} worker 0"):
                getattr(context.workers[0], action)()
