import threading
import types

from IPython.core.events import EventManager, available_events

from fedlab.workers import ticker
from tests.workers.support import eventually, view


def press(monitor, action, name):
    monitor._handle_custom_msg({"action": action, "name": name}, [])


def shows(monitor, index, state):
    monitor.refresh()
    return monitor.rows[index]["state"] == state


def test_it_lists_each_aggregator_above_its_workers(pool):
    monitor = pool.monitor()
    assert eventually(lambda: all(shows(monitor, index, "running") for index in range(5)))
    assert [(row["name"], row["is_below"]) for row in monitor.rows] == [
        *(("aggregator 0", False), ("worker 0", True), ("worker 1", True)),
        *(("aggregator 1", False), ("worker 2", True)),
    ]
    assert monitor.rows[1]["pid"] == pool.workers[0].pid
    assert "aggregator 1" in pool._repr_html_()


def test_its_buttons_pause_and_resume_and_it_keeps_no_thread(pool):
    monitor = pool.monitor()
    press(monitor, "pause", "worker 0")
    assert eventually(lambda: shows(monitor, 1, "paused"))
    assert monitor.rows[1]["actions"] == {
        "kill": True, "pause": False, "resume": True, "restart": True,
    }  # fmt: skip
    press(monitor, "_close", "worker 0")  # No button does this.
    press(monitor, "resume", "worker 0")
    assert eventually(lambda: shows(monitor, 1, "running"))
    assert eventually(lambda: all(t.name != "fedlab-background" for t in threading.enumerate()))


def test_workers_of_others_have_no_buttons_and_a_closed_context_says_so(pool):
    with view(pool.workers[:1]) as context:
        monitor = context.monitor()
        assert eventually(lambda: shows(monitor, 0, "running"))
        assert monitor.rows[0]["actions"] == {}
        assert f"{monitor.rows[0]['name']} running: run this cell" in repr(monitor)
    assert shows(monitor, 0, "closed")


def test_it_ticks_only_during_cells_and_only_while_the_page_is_there(monkeypatch):
    events, ticks = EventManager(None, available_events), []

    def is_ticking():
        return any(thread.name == "fedlab-monitor" for thread in threading.enumerate())

    ticker.CellTicker(types.SimpleNamespace(events=events), lambda: ticks.append(1) or True)
    assert eventually(lambda: ticks)
    for event, during in [("post", False), ("pre", True), ("post", False)]:
        events.trigger(f"{event}_run_cell", None)
        assert is_ticking() == during
    monkeypatch.setattr(ticker, "_ABANDONED_SECONDS", -1)
    events.trigger("pre_run_cell", None)
    assert not is_ticking()
    assert not any(events.callbacks.values())
