"""The trace against a count that Python's profiler takes at the executors themselves."""

import collections
import os

import pytest

import fedlab as fl
from tests.support import census
from tests.support.programs import mean_root, one_round


def run_counted(make_context):
    """The trace of some calls, one of which fails, and the profiler's count in this process."""
    seen = []
    census.watch(lambda *operation: seen.append(operation))
    try:
        with make_context(), fl.trace() as trace:
            one_round(2.0, [1.0, 2.0, 3.0, 4.0, 5.0])
            one_round(2.0, [1.0] * 40)
            with pytest.raises(fl.ClientError):
                mean_root([1.0, -1.0, 1.0])
    finally:
        census.stop()
    return trace, collections.Counter(seen)


def traced_by_pid(trace):
    executors = trace.executors
    counts = collections.defaultdict(collections.Counter)
    for event in trace.events:
        executor = executors[event.executor]
        counts[executor.pid][executor.kind, event.op] += 1
    return dict(counts)


@pytest.mark.parametrize(
    "make_context",
    [fl.contexts.local, fl.contexts.thread_debug, lambda: fl.contexts.local(max_fanout=2)],
)
def test_every_operation_is_recorded_once(make_context):
    trace, counted = run_counted(make_context)
    assert {op for _, op in counted} == census.OPS
    assert traced_by_pid(trace) == {os.getpid(): counted}
    assert trace.counts.total() == counted.total()


def test_every_operation_in_workers_is_recorded_once(tmp_path, monkeypatch, forker):
    counted_worker = forker.command(census.__name__)
    monkeypatch.setattr("fedlab.workers.process.python_command", lambda _: counted_worker)
    monkeypatch.setenv("CENSUS_FOLDER", str(tmp_path))
    trace, in_driver = run_counted(fl.contexts.localhost)
    in_workers = {int(path.name): census.read_file(path) for path in tmp_path.iterdir()}
    assert len(in_workers) == 2
    assert traced_by_pid(trace) == {os.getpid(): in_driver, **in_workers}


def test_parents_enclose_their_children_and_follow_the_tree(every_stack):
    with fl.trace() as trace:
        one_round(2.0, dict.fromkeys("abcde", 1.0))
    events, executors = {event.id: event for event in trace.events}, trace.executors
    assert len(events) == len(trace.events)
    roots = [event for event in events.values() if event.parent is None]
    assert [event.op for event in roots] == [
        *["create_value"] * 3,
        *("create_struct", "create_call", "compute"),
    ]
    for event in events.values():
        if event.parent is not None:
            parent = events[event.parent]
            assert parent.start <= event.start <= event.end <= parent.end
            assert parent.executor in (event.executor, executors[event.executor].parent)
            assert not parent.clients or set(event.clients) <= set(parent.clients)
            assert parent.step in (None, event.step)
