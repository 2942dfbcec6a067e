import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedlab.records.model import Event, ExecutorRecord, Run
from fedlab.views.analysis.activity import rows_of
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


def lanes_of(run):
    return [lane for row in rows_of(run) for lane in lanes(row.events)]


def check_nesting(run):
    packed = lanes_of(run)
    assert sorted(id(e) for lane in packed for e in lane) == sorted(map(id, run.events))
    for lane in packed:
        around = []
        for event in lane:
            while around and around[-1].end <= event.start and around[-1].id != event.parent:
                around.pop()
            if around and around[-1].end > event.start:
                outer = around[-1]
                assert outer.id == event.parent
                assert outer.start <= event.start and event.end <= outer.end
            around.append(event)
        assert len({(run.executors[e.executor].process, e.thread) for e in lane}) == 1


@pytest.mark.parametrize("name", ["three", "workers", "failed", "reference"])
def test_the_spans_of_real_calls_nest(call, name):
    check_nesting(call(name))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 6), st.integers(-1, 8)), max_size=14))
def test_any_spans_nest(spans):
    check_nesting(run_of([(start, start + length, parent) for start, length, parent in spans]))


def test_only_overlapping_siblings_take_another_lane():
    packed = lanes_of(run_of([(0, 10, None), (1, 5, 0), (2, 6, 0), (7, 8, 0), (10, 11, None)]))
    assert [[event.id for event in lane] for lane in packed] == [[0, 1, 3, 4], [2]]


def test_the_driver_comes_first_and_workers_count_up():
    rows = rows_of(run_of([(0, 1, None)], ["worker 10", "worker 2", "driver", "aggregator 0"]))
    assert [row.process for row in rows] == ["driver", "aggregator 0", "worker 2", "worker 10"]


def test_lanes_are_used_again():
    spans = [(at, at + 1000, None) for at in range(20_000)]
    assert len(lanes_of(run_of(spans))) == 1000
