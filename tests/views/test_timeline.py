import dataclasses
import re
import types

import pytest

from fedlab.records.model import Event, ExecutorRecord, Run, Span
from fedlab.views.analysis import activity
from fedlab.views.explorer.events import describe_events
from fedlab.views.pictures.timeline import brief_svg, timeline


def crowd(events, processes, threads):
    executors = {
        name: ExecutorRecord(name, "Kind", None, f"worker {name}", 1, "", None, range(0))
        for name in map(str, range(processes))
    }
    made = [
        Event(
            *(at, None, "compute", str(at % processes), None, "clients", (), range(0)),
            *(f"thread {at // processes % threads}", at, at + 0.5, None),
        )
        for at in range(events)
    ]
    return Run("crowd", end=events, executors=executors, events=made)


def test_each_thread_of_each_process_has_a_row(call, seen):
    run = call("workers")
    shown = seen(timeline(run))
    pairs = {(run.executors[event.executor].process, event.thread) for event in run.events}
    assert sorted(t for t in shown.texts if t.startswith("fedlab-")) == sorted(t for _, t in pairs)
    assert {"driver", "worker 0", "worker 1"} <= set(shown.texts)
    assert "invoke" in shown.text and "compile" in shown.text


def test_the_explorers_form_has_a_row_for_the_steps_and_then_one_for_each_thread(call, seen):
    run = call("workers")
    texts = seen(types.SimpleNamespace(svg=brief_svg(run))).texts
    names = [text for text in texts if re.match(r"(driver|worker \d) · ", text)]
    threads = describe_events(run)["threads"]
    assert [f"fedlab-{name.split(' · ')[1]}" for name in names] == threads
    assert texts.index("steps") < texts.index(names[0])


def test_a_failure_is_named_and_marked_on_its_thread(call, seen):
    picture = timeline(call("failed"))
    assert "train failed" in seen(picture).text
    assert re.search("<title>train · client bo\n.*\n.*a &lt;negative&gt; reading", picture.svg)
    marked = [line for line in picture.text.splitlines() if "✗ 1 failed" in line]
    assert len(marked) == 1 and "fedlab-clients-1" in marked[0]


def test_a_failed_attempt_and_its_retry_are_labelled(seen):
    spans = [Span("compile", 0, 1), Span("invoke", 1, 5, "lost worker 1"), Span("invoke", 5, 9)]
    text = seen(timeline(Run("again", end=9, spans=spans))).text
    assert "attempt 1 failed\n4.0 s" in text and "attempt 2\n4.0 s" in text
    assert "began again: lost worker 1" in text and "8 s" in text


def test_a_wait_is_not_hidden_by_its_attempt_nor_taken_for_one(seen):
    spans = [Span("invoke", 0, 9, "Interrupted"), Span("late", 1, 8)]
    text = seen(timeline(Run("slow", end=9, spans=spans))).text
    assert "late\n7.0 s" in text and "began again" not in text


def test_waiting_for_another_thread_is_not_being_busy():
    run = crowd(3, 1, 3)
    for event, times in zip(run.events, [(0, 10, None), (1, 6, 0), (4, 8, 0)], strict=True):
        event.start, event.end, event.parent = times
    assert [row.busy for row in activity.rows_of(run)] == [3, 5, 4]
    del run.events[2]  # Now the first only hands over, and the rest of its time is in a queue.
    assert [row.busy for row in activity.rows_of(run)] == [0, 5]


@pytest.mark.parametrize(("events", "processes", "threads"), [(4000, 1, 40), (500, 100, 5)])
def test_a_crowd_fits_and_its_one_failure_shows(events, processes, threads, seen):
    run = crowd(events, processes, threads)
    run.events[-1].error = "boom"
    picture = timeline(run)
    assert len(picture.svg) < 500_000 and seen(picture).height < 1300
    assert "share a row" in picture.text and picture.text.count("✗ 1 failed") == 1


def test_it_says_why_rows_are_missing(call):
    assert "No executor ran" in timeline(call("reference")).text
    assert "max_bytes" in timeline(dataclasses.replace(call("three"), events=[])).text
