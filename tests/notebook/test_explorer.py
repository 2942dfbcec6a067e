"""The kernel's half of the explorer: what it pushes, what it answers, and how it follows a loop."""

import contextlib
import dataclasses
import gc
import json
import queue
import threading
import time
import weakref

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.records.log import RunLog
from fedlab.records.model import Run, Span
from fedlab.views.explorer import widget as explorer
from tests.views.trained import a_round, a_test, log_of


@fl.tf_computation(tf.float32)
def root(x):
    tf.debugging.assert_greater(x, -10.0, "far too small")
    return tf.sqrt(x)


@fl.tf_computation(tf.float32)
def less_two(x):
    return tf.sqrt(x) - 2


@fl.tf_computation(tf.float32)
def scaled(x):
    return tf.abs(x) * x**0.5


@fl.federated_computation(fl.type_at_clients(tf.float32))
def mean_root(readings):
    return fl.federated_mean(fl.federated_map(root, readings))


@pytest.fixture(scope="module")
def trace():
    with fl.contexts.local(), fl.trace() as trace:
        mean_root({"ann": 4.0, "bo": 9.0})
        mean_root({"ann": 4.0, "bo": -1.0})
        with pytest.raises(fl.ClientError):
            mean_root({"ann": 4.0, "bo": -99.0})
        mean_root([-1.0 if client == 777 else 4.0 for client in range(1000)])
    return trace


@pytest.fixture
def explore():
    with contextlib.ExitStack() as stack:
        yield lambda trace, **which: stack.enter_context(contextlib.closing(trace.explore(**which)))


def pushed(widget):
    return json.loads(widget._pushed)


def ask(widget, what, **details):
    replies = []
    widget.send = lambda content, buffers: replies.append(json.loads(buffers[0]))
    widget._reply(widget, {"id": "a", "what": what, "key": widget._call, **details}, [])
    return replies[0]


def texts(scene, page, step, side, position):
    cells = [page["cells"][str(field["series"])] for field in scene["steps"][step][side]["fields"]]
    return [cell.get(str(position), cell.get("-1")) for cell in cells]


def pushes_of(widget):
    pushes = queue.Queue()
    widget.observe(lambda change: pushes.put(json.loads(change.new)), "_pushed")
    return pushes


def test_it_follows_unless_a_round_is_asked_for(trace, explore):
    latest, second = explore(trace), explore(trace, round=2)
    assert (latest.round, latest.follow, latest.by, latest.cursor) == (4, True, "step", 0)
    assert (second.round, second.follow) == (2, False)
    assert "round 2" in repr(second) and len(repr(second)) < 200


def test_a_round_or_client_that_is_not_there_is_refused(trace, explore):
    widget = explore(trace, round=1)
    with pytest.raises(ValueError, match="rounds 1 to 4"):
        widget.round = 9
    with pytest.raises(ValueError, match="Did you mean 'ann'"):
        widget.client = "anne"
    widget.round, widget.client = 4, 12
    assert (widget.round, widget.client) == (4, 12)


def test_the_catalog_marks_errors_and_nans(trace, explore):
    calls = pushed(explore(trace))["catalog"]["calls"]
    assert [(round, trouble) for _, trouble, _, round in calls] == [(1, 0), (2, 2), (3, 1), (4, 2)]


def test_a_failed_call_opens_at_its_failure(trace, explore):
    widget = explore(trace, round=3)
    scene = pushed(widget)["scene"]
    step = scene["steps"][widget.cursor]
    assert (step["name"], step["failed"]) == ("root", [[1, 2]])
    assert "assert_greater" in step["errorLine"]
    assert "far too small" in scene["values"]["remarks"]["1"]["1"]["error"]
    assert texts(scene, scene["values"], 1, "input", 1)[0][0] == "-99"


def test_a_push_has_the_first_clients_and_the_troubled_and_the_rest_are_asked_for(trace, explore):
    widget = explore(trace)
    scene = pushed(widget)["scene"]
    assert scene["values"]["clients"] == [[0, 20], [777, 778]]
    assert texts(scene, scene["values"], 1, "output", 777) == [["NaN", "", "NaN", ""]]
    page = ask(widget, "values", step=1, clients=[500])["answer"]
    assert texts(scene, page, 1, "output", 500)[0][0] == "2"
    assert len(widget._pushed) < 150_000


def test_the_line_of_a_nan_is_looked_for_only_on_request(explore):
    with fl.contexts.local(), fl.trace() as trace:
        mean_root([4.0, -1.0])
    widget = explore(trace)
    assert pushed(widget)["scene"]["flaw"]["line"] == ""
    assert "return tf.sqrt(x)" in ask(widget, "finding")["answer"]["line"]


def test_each_client_that_makes_a_nan_has_a_finding_and_one_that_is_given_it_has_none(explore):
    twice = fl.federated_computation(
        lambda x: fl.federated_map(scaled, fl.federated_map(less_two, x)),
        fl.type_at_clients(tf.float32),
    )
    with fl.contexts.local(), fl.trace() as trace:
        twice([9.0, -1.0, 1.0, -4.0])
    widget = explore(trace)
    scene = pushed(widget)["scene"]
    places = [(flaw["step"], flaw["client"]) for flaw in [scene["flaw"], *scene["laterFlaws"]]]
    assert places == [(1, 1), (1, 3), (2, 2)]
    assert "return tf.sqrt(x) - 2" in ask(widget, "finding", number=1)["answer"]["line"]
    assert ask(widget, "finding", number=2)["answer"]["line"].endswith("return tf.abs(x) * x**0.5")


def test_the_first_failure_and_the_first_nan_are_pushed_once(trace, explore):
    widget = explore(trace)
    troubled = [scene for _, scene in pushed(widget)["earlier"]]
    assert "far too small" in troubled[0]["error"] and "round 2" in troubled[1]["flaw"]["text"]
    widget.round = 1
    assert pushed(widget)["earlier"] == []


def test_the_source_is_the_whole_federated_function(trace, explore):
    scene = pushed(explore(trace))["scene"]
    lines = [row["text"] for row in scene["listing"]]
    assert lines[scene["steps"][1]["row"] - 1] == "def mean_root(readings):"


def test_unfolded_clients_get_rows_and_a_column_of_their_own(explore):
    with fl.contexts.local(clients_per_thread=1), fl.trace() as trace:
        mean_root({f"site{number}": 1.0 for number in range(32)})
    widget = explore(trace)
    folded = pushed(widget)["scene"]["pictures"]
    unfolded = ask(widget, "pictures", unfolded=[20, 30])["answer"]
    for name, client in [("tree", "site25"), ("placements", "site20")]:
        assert client in unfolded[name]["svg"] and client not in folded[name]["svg"]


@pytest.mark.filterwarnings("ignore:The trace dropped")
def test_dropped_values_show_their_norms_and_dropped_calls_say_so(explore):
    total = fl.federated_computation(
        lambda x: fl.federated_sum(x), fl.type_at_clients((tf.float32, [40_000]))
    )
    with fl.contexts.local(), fl.trace(max_bytes=2**20) as trace:
        for _ in range(5):
            total([np.ones(40_000, np.float32)] * 2)
    widget = explore(trace, round=1)
    scene = pushed(widget)["scene"]
    assert texts(scene, scene["values"], 0, "output", 0) == [["dropped", "norm 200", "", "dropped"]]
    assert "dropped this call" in ask(widget, "scene", key=-1)["fault"]


def test_a_retried_call_shows_its_last_attempt_and_keeps_the_events_of_both(trace, explore):
    lost, good = trace.runs[2:]
    retried = dataclasses.replace(
        good,
        steps=lost.steps + good.steps,
        events=lost.events + good.events,
        executors=lost.executors | good.executors,
        spans=[Span("invoke", lost.start, lost.end, "a lost worker"), *good.spans],
    )
    scene = pushed(explore(fl.Trace(RunLog.of([retried]))))["scene"]
    assert len(scene["steps"]) == len(good.steps) and "a lost worker" in scene["notes"][0]
    assert set(scene["events"]["step"][: len(lost.events)]) == {-1, -2}


def test_clients_that_dropped_out_are_named(trace, explore):
    log = RunLog.of([dataclasses.replace(trace.runs[0], dropped_out=("cy",))])
    assert pushed(explore(fl.Trace(log)))["scene"]["notes"] == ["Dropped out: client 'cy'."]


def test_a_loop_is_pushed_with_charts_only_on_its_own_thread_and_its_last_round_arrives(explore):
    with fl.contexts.local(), fl.trace() as trace:
        widget = explore(trace)
        assert widget.round is None and pushed(widget)["catalog"]["calls"] == []
        pushes, threads = pushes_of(widget), []
        widget.observe(lambda _: threads.append(threading.current_thread()), "_pushed")
        widget._follower._due = 0
        mean_root([1.0])
        assert "<svg" in pushes.get_nowait()["scene"]["timeline"]["svg"]
        widget._follower._due = time.monotonic() + 0.5
        for _ in range(9):
            mean_root([1.0])
    while len((push := pushes.get(timeout=30))["catalog"]["calls"]) < 10:
        pass
    assert push["key"] == push["catalog"]["calls"][-1][0] and len(threads) < 10
    assert threads[0] is threading.current_thread()
    assert ("timeline" in push["scene"]) == (widget._follower._lacks_charts is False)


def test_it_stays_on_a_training_and_sends_each_round_about_once(explore):
    log = log_of(*(a_round(number, ["ann", "bo"]) for number in range(1, 9)), a_test(8, 1.0))
    widget = explore(fl.Trace(log))
    assert (widget.view, widget.round, len(json.loads(widget._rounds))) == ("training", 8, 8)
    widget._view_count = 1
    widget._view_count = 0
    for run in (a_round(9, ["ann"]), a_test(9, 0.5), Run("initialize", computation=3)):
        log.add(run)
    widget._view_count = 1
    assert widget.round == 9 and len(json.loads(widget._rounds)) == 8
    (recent,) = pushed(widget)["training"]["rounds"].values()
    assert recent["scores"] == ["loss 0.5556", "test loss 0.5"]
    assert "9 rounds · 2 clients" in widget._still_bundle()["text/html"]
    widget._view_count = 0
    log.add(Run("another", computation=4))
    assert widget.round == 1


def test_a_fault_in_the_view_is_shown_and_breaks_no_call(explore, monkeypatch):
    with fl.contexts.local(), fl.trace() as trace:
        pushes = pushes_of(explore(trace))
        with monkeypatch.context() as patch:
            patch.setattr(explorer, "describe_scene", lambda *_: 1 / 0)
            assert mean_root([4.0]) == 2.0
            assert "ZeroDivisionError" in pushes.get(timeout=30)["fault"]
        assert mean_root([9.0]) == 3.0
        assert "scene" in pushes.get(timeout=30)


def test_a_widget_that_is_off_the_page_rests_until_it_is_back(explore):
    with fl.contexts.local(), fl.trace() as trace:
        widget = explore(trace)
        pushes = pushes_of(widget)
        widget._view_count = 1
        widget._view_count = 0
        mean_root([1.0])
    assert widget._follower._timer is None and pushes.empty()
    widget._view_count = 1
    assert len(pushes.get(timeout=30)["catalog"]["calls"]) == 1


@pytest.mark.filterwarnings("ignore:The trace dropped")
def test_it_keeps_alive_neither_dropped_events_nor_itself_once_closed(trace):
    class Events(list):
        """A list to which there can be a weak reference."""

    log = RunLog(2**20)
    first = log.add(dataclasses.replace(trace.runs[0], events=Events(trace.runs[0].events)))
    events, widget = weakref.ref(first.events), fl.Trace(log).explore()
    widget._follower.is_wanted = False
    del first
    for _ in range(50):
        log.add(trace.runs[0])
    gc.collect()
    assert events() is None
    widget.close()
    widget = weakref.ref(widget)
    gc.collect()
    assert widget() is None and not log._watchers
