import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedlab.records.model import Event, ExecutorRecord, Run
from fedlab.views.analysis.lanes import lanes


def run_of(spans, processes=("driver",)):
    """`spans` has the start, the end and the parent of each event."""
    executors = {
        name: ExecutorRecord(name, "Kind", None, name, 1, "t", None, range(0)) for name in processes
    }
    first = Event(0, None, "compute", "", None, None, (), range(0), "t", 0, 0, None)
    events = [
        dataclasses.replace(first, id=at, parent=parent, executor=name, start=start, end=end)
        for name in processes
        for at, (start, end, parent) in enumerate(spans)
    ]
    return Run("made_up", executors=executors, events=events)


def check_nesting(run):
    packed = lanes(run)
    assert sorted(id(e) for lane in packed for e in lane.events) == sorted(map(id, run.events))
    for lane in packed:
        around = []
        for event, depth in zip(lane.events, lane.depths, strict=True):
            assert all(earlier.end <= event.start for earlier in around[depth:])
            around[depth:] = [event]
            assert len(around) == depth + 1
            if depth:
                outer = around[-2]
                assert outer.id == event.parent
                assert outer.start <= event.start and event.end <= outer.end
            assert (lane.process, lane.thread) == (
                run.executors[event.executor].process,
                event.thread,
            )


@pytest.mark.parametrize("name", ["three", "workers", "failed", "reference"])
def test_the_spans_of_real_calls_nest(call, name):
    check_nesting(call(name))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 6), st.integers(-1, 8)), max_size=14))
def test_any_spans_nest(spans):
    check_nesting(run_of([(start, start + length, parent) for start, length, parent in spans]))


def test_only_overlapping_siblings_take_another_lane():
    packed = lanes(run_of([(0, 10, None), (1, 5, 0), (2, 6, 0), (7, 8, 0), (10, 11, None)]))
    assert [[event.id for event in lane.events] for lane in packed] == [[0, 1, 3, 4], [2]]
    assert [(lane.index, lane.depths) for lane in packed] == [(0, [0, 1, 1, 0]), (1, [0])]


def test_the_driver_comes_first_and_workers_count_up():
    packed = lanes(run_of([(0, 1, None)], ["worker 10", "worker 2", "driver", "aggregator 0"]))
    assert [lane.process for lane in packed] == ["driver", "aggregator 0", "worker 2", "worker 10"]


def test_lanes_are_used_again():
    spans = [(at, at + 1000, None) for at in range(20_000)]
    assert len(lanes(run_of(spans))) == 1000
