"""The kernel's half of the explorer."""

import dataclasses
import html

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.notebook.explorer import explore
from fedlab.records.model import Run


@pytest.fixture(scope="module")
def runs():
    total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(tf.int32))
    with fl.contexts.thread_debug(), fl.trace() as trace:
        total({"ann": 1, "bo": 2})
        total([1] * 5)
        total([1] * 1000)
    return trace.runs


def test_it_opens_on_the_call_that_it_is_given(runs):
    widget = explore(runs, runs[1])
    assert (widget.call, widget.cursor) == (1, 0)
    assert "round 2" in repr(widget) and len(repr(widget)) < 200


def test_the_cursor_picks_the_event_that_is_told(runs):
    widget = explore(runs, runs[0])
    for index, event in enumerate(runs[0].events):
        widget.cursor = index
        moment = widget.get_state()["_moment"]
        assert moment["facts"].startswith(event.op)
        assert ("client bo" in moment["sentence"]) == (event.clients == ("bo",))


def test_the_cursor_and_the_call_stay_in_range(runs):
    widget = explore(runs, runs[0])
    widget.cursor = 10**9
    assert widget.cursor == len(runs[0].events) - 1
    widget.cursor = -1
    assert widget.cursor == 0
    widget.cursor, widget.call = 5, 99
    assert (widget.call, widget.cursor) == (2, 0)


def test_what_is_sent_to_the_browser_does_not_grow_with_the_events(runs):
    few, many = (len(str(explore(runs, run).get_state())) for run in (runs[0], runs[2]))
    assert len(runs[2].events) > 100 * len(runs[0].events)
    assert many < 2 * few


def test_a_call_without_events_opens_and_says_why(runs):
    state = explore([], dataclasses.replace(runs[0], events=[])).get_state()
    assert "no events" in state["_moment"]["sentence"]
    assert "events dropped" in state["_scene"]["facts"]
    assert explore([], Run("nothing")).cursor == 0


def test_without_executors_it_steps_through_the_federated_steps():
    total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(tf.int32))
    with fl.contexts.reference(), fl.trace() as trace:
        total([1, 2])
    widget, sentences = trace.explore(), []
    scene = widget.get_state()["_scene"]
    assert (scene["unit"], scene["stops"]) == ("step", 3)
    for widget.cursor in range(3):
        moment = widget.get_state()["_moment"]
        sentences.append(moment["sentence"])
        for view in ("placements", "calls", "brief"):
            keys = moment["lit"][view]
            assert keys and all(f'{key}"' in html.unescape(scene["pictures"][view]) for key in keys)
    assert sentences == [
        "Argument x is handed in, as {int32}@CLIENTS.",
        "Step federated_sum: the clients' values are combined at the server, which gives "
        "int32@SERVER.",
        "The result is handed back, as int32@SERVER.",
    ]
