"""The explorer in a real JupyterLab. The tests share one server, kernel and page."""

import contextlib
import os
import re

import pytest
from playwright.sync_api import expect

from benchmarks.explorer import find_chromium, jupyter_lab

MARKUP = "<img src=x>"
SETUP = """
import asyncio, contextlib, dataclasses, os, time
import numpy as np
import tensorflow as tf
import fedlab as fl
from fedlab.records.log import RunLog

@fl.tf_computation(tf.float32)
def root(x):
    tf.debugging.assert_greater(x, -10.0, "<img src=y> is too small")
    return {"<img src=z>": tf.sqrt(x), "word": tf.constant("<img src=w>")}

@fl.tf_computation(tf.float32)
def tell(x):
    tf.print("<img src=p> saw", x)
    return x

@fl.federated_computation(fl.type_at_clients(tf.float32))
def mean_root(readings):
    roots = fl.federated_map(root, readings)
    return fl.federated_mean(roots[0])

def record(context, *rounds):
    with context, fl.trace() as trace:
        for readings in rounds:
            with contextlib.suppress(fl.ClientError):
                mean_root(readings)
    return trace

rounds = ({"ann": 4.0, "<img src=x>": x} for x in (9.0, -99.0, -1.0, -1.0, 16.0))
trace = record(fl.contexts.local(), *rounds)
# In round n the one client reads n, so a pane tells which round it shows.
numbered = record(fl.contexts.local(), *([float(n)] for n in range(1, 14)))
"""

# The numbers that take more than one line.
BROKEN_NUMBERS = """table => {
    const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode())
        for (const number of texts.currentNode.data.matchAll(/-?\\d[\\d.]*(e[-+]\\d+)?|NaN/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, number.index);
            range.setEnd(texts.currentNode, number.index + number[0].length);
            const lines = new Set([...range.getClientRects()].map(box => box.top));
            if (lines.size > 1) broken.push(number[0]);
        }
    return broken;
}"""


@pytest.fixture(scope="module")
def lab():
    chromium = find_chromium()
    if chromium is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The explorer's browser tests need chromium on the PATH.")
    with jupyter_lab(chromium) as lab:
        expect.set_options(timeout=30_000)
        lab.run(SETUP)
        yield lab


class Shown:
    def __init__(self, lab, code):
        self.root, self.keyboard = lab.show(code), lab.page.keyboard

    def __getitem__(self, selector):
        """`"tree lit"` is the lit part of that picture, and other words are classes."""
        names = selector.split()
        views = ("tree", "placements", "calls")
        parts = [f".fedlab-paper[data-view={n}]" if n in views else f".fedlab-{n}" for n in names]
        return self.root.locator(" ".join(parts))

    def click(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def click_text(self, view, text):
        self[view].locator("text").get_by_text(text, exact=True).first.click()

    def field(self, label):
        return self.root.get_by_label(label, exact=True)

    def press(self, *keys):
        self.root.focus()
        self.press_here(*keys)

    def press_here(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def type_round(self, digits):
        self.field("Round").click()
        self.field("Round").select_text()
        self.keyboard.type(digits)

    def expect_round(self, number):
        expect(self.field("Round")).to_have_value(str(number))
        expect(self["row"].locator("td").first).to_have_text(str(number))

    def expect_blank(self, reason):
        expect(self["sentence"]).to_contain_text(reason)
        parts = ("facts", "position", "sheets", "listing", "inner", "values scroller", "lanes")
        assert {part: self[part].text_content() for part in parts} == dict.fromkeys(parts, "")

    def row(self, name):
        return self["row"].filter(has=self.root.page.locator("th", has_text=name))


@pytest.fixture
def show(lab):
    yield lambda code="trace.explore()": Shown(lab, code)
    assert lab.page.locator(".fedlab-fault").all_text_contents() == [""]


@pytest.fixture
def busy(lab, tmp_path):
    """Runs `code`, and keeps the kernel busy until the block ends.

    In the block, what it yields makes the kernel run `later`.
    """

    @contextlib.contextmanager
    def run(code, later="pass"):
        signals = [tmp_path / name for name in ("later", "end")]
        waits = [f"while not os.path.exists({str(path)!r}): time.sleep(0.02)" for path in signals]
        lab.start("\n".join([code, waits[0], later, waits[1]]))
        try:
            yield signals[0].touch
        finally:
            for path in signals:
                path.touch()
            lab.finish()

    return run


@pytest.fixture
def live(lab, show):
    """An explorer that follows `live`, a trace that is still recording."""
    lab.run("block = fl.trace(); live = block.__enter__()")
    yield show("live.explore()")
    lab.run("block.__exit__(None, None, None)")


def test_one_cursor_drives_every_pane(show):
    it = show()
    it.click("All three")
    it.click("Next (→)")
    expect(it["position"]).to_have_text("step 2 of 5")
    expect(it["sentence"]).to_contain_text("root runs on each client")
    expect(it["placements lit"].first).to_contain_text("root")
    expect(it["calls lit"]).to_contain_text("root")
    expect(it["tree lit"].filter(has_text="EagerTFExecutor")).to_have_count(2)
    expect(it["listing lit"]).to_contain_text("roots = fl.federated_map(root, readings)")
    expect(it["listing"]).to_contain_text("def mean_root(readings):")
    expect(it.row("ann").locator("td")).to_contain_text(["4", "<img src=z> 2"])
    bar = it["steps"].locator("rect", has_text=re.compile("^root$"))
    expect(it["steps mark"]).to_have_attribute("x", bar.get_attribute("x"))
    expect(it["threads"]).to_contain_text("fedlab-clients-1")
    assert it.root.bounding_box()["height"] <= 700


def test_keys_slider_and_play_move_the_cursor_and_stop_at_the_ends(show):
    it = show()
    it.press("ArrowLeft", "ArrowRight", "ArrowRight")
    expect(it["position"]).to_have_text("step 3 of 5")
    it.press("End", "ArrowRight")
    expect(it["position"]).to_have_text("step 5 of 5")
    it["slider"].fill("3")
    expect(it["position"]).to_have_text("step 4 of 5")
    it.click("Play")
    expect(it["position"]).to_have_text("step 5 of 5")
    expect(it["play"]).to_have_text("Play")


def test_python_and_the_page_share_the_cursor(lab, show):
    it = show()
    lab.run("widget.round, widget.cursor, widget.client = 1, 1, 'ann'")
    expect(it.field("Round")).to_have_value("1")
    expect(it.field("Client")).to_have_value("ann")
    expect(it["sentence"]).to_contain_text("root runs")
    it.press("PageDown", "Escape", "Home")
    expect(it["sentence"]).to_contain_text("argument readings")
    expect(it["notice"]).to_contain_text("ClientError")
    state = "print(widget.round, widget.cursor, widget.client, widget.follow)"
    assert any(lab.run(state) == "2 0 None False" for _ in range(50))


def test_a_click_on_any_node_moves_the_cursor(show):
    it = show()
    it.click("All three")
    it.click_text("calls", "federated_mean")
    expect(it["sentence"]).to_contain_text("values at the server")
    it.click_text("placements", "root")
    expect(it["sentence"]).to_contain_text("root runs")
    expect(it.field("Client")).to_have_value("ann")
    it.click_text("tree", "FederatingExecutor")
    expect(it["sentence"]).to_contain_text("For step root: FederatingExecutor")
    it["steps"].locator("rect", has_text="federated_mean").click(force=True)
    expect(it["position"]).to_have_text("step 4 of 5")
    it["listing"].get_by_text("roots = ").click()
    expect(it["position"]).to_have_text("step 2 of 5")


def test_filters_leave_one_operation_and_its_bar_can_be_clicked(show):
    it = show()
    it.press("ArrowRight")
    it.field("Executor").select_option(label="EagerTFExecutor")
    it.field("Operation").select_option("create_call")
    it.field("Client").fill(MARKUP)
    sentence = f"EagerTFExecutor of client {MARKUP} calls root"
    expect(it["sentence"]).to_contain_text(sentence)
    expect(it["position"]).to_have_text("operation 1 of 1")
    expect(it["tree lit"]).to_have_count(1)
    bar = it["event"].bounding_box()
    it.press("Escape", "Home")
    expect(it["sentence"]).to_contain_text("For the whole call")
    it.root.page.mouse.click(bar["x"] + 0.8, bar["y"] + bar["height"] / 2)
    expect(it["sentence"]).to_contain_text(f"EagerTFExecutor of client {MARKUP}")


def test_it_jumps_to_an_error_and_to_each_nan_and_markup_stays_text(show):
    it = show()
    it.click("✗ Error")
    expect(it.field("Round")).to_have_value("2")
    expect(it["error"]).to_contain_text("<img src=y> is too small")
    expect(it["inner"]).to_contain_text("tf.debugging.assert_greater")
    it.press("n")
    expect(it.field("Round")).to_have_value("3")
    expect(it.field("Client")).to_have_value(MARKUP)
    expect(it["inner"]).to_contain_text("NaN made by Sqrt")
    expect(it.row(MARKUP)).to_contain_text("<img src=z> NaNword '<img src=w>'")
    expect(it.root.locator("img")).to_have_count(0)
    it.press("n")
    expect(it.field("Round")).to_have_value("4")


def test_printed_lines_are_under_their_client(lab, show):
    lab.run("""
floats = fl.type_at_clients(tf.float32)
mapped = fl.federated_computation(lambda x: fl.federated_map(tell, x), floats)
with fl.contexts.local(), fl.trace() as printing:
    mapped([1.0, 2.0])
""")
    it = show("printing.explore()")
    it.press("ArrowRight")
    expect(it["printed"]).to_have_text(["<img src=p> saw 1", "<img src=p> saw 2"])


def test_pictures_and_the_timeline_zoom_and_pan(show):
    it = show()
    width = it["placements"].locator("svg").bounding_box()["width"]
    it.click("Zoom into the picture")
    it.click("Zoom into the picture")
    before = it["placements"].locator("svg").bounding_box()
    assert before["width"] == pytest.approx(2.25 * width, rel=0.01)
    ends = {"source_position": {"x": 200, "y": 100}, "target_position": {"x": 150, "y": 100}}
    it["placements"].drag_to(it["placements"], **ends)
    assert it["placements"].locator("svg").bounding_box()["x"] == pytest.approx(
        before["x"] - 50, abs=1
    )
    expect(it["position"]).to_have_text("step 1 of 5")
    it.click("Zoom into the timeline")
    expect(it["timeline extent"]).to_contain_text(" from ")
    window = it["timeline extent"].text_content()
    ends = {"source_position": {"x": 600, "y": 9}, "target_position": {"x": 300, "y": 9}}
    it["lanes"].drag_to(it["lanes"], **ends)
    expect(it["timeline extent"]).not_to_have_text(window)


def test_a_range_of_clients_unfolds(show):
    it = show(
        "record(fl.contexts.local(clients_per_thread=1), [*map(float, range(220))]).explore()"
    )
    it.click("100…199")
    it.click("140…159")
    expect(it["row"]).to_have_count(20)
    expect(it.row("151").locator("td")).to_have_text("151")
    it.click("Executors")
    expect(it["tree"]).to_contain_text("client 145")
    it.click("‹ all 220 clients")
    expect(it["tree"]).not_to_contain_text("client 145")
    members = it["tree"].get_by_text(re.compile(r"client \d+ · on"))
    folded = members.count()
    it.click_text("tree", re.compile(r"… \d+ more"))
    expect(members.nth(folded + 5)).to_be_attached()


def test_the_panes_follow_each_key_that_is_typed_in_the_round_box(show):
    it = show("numbered.explore(round=2)")
    it.type_round("1")
    it.expect_round(1)
    it.press_here("2", "Enter")
    it.expect_round(12)
    it.type_round("99")
    it.expect_blank("This trace has no round 99. The first is 1, and the last is 13.")
    it.press_here("Enter")
    it.expect_round(13)
    it.press_here("Backspace", "Backspace")
    it.expect_blank("Type the number of the round.")
    it.press("PageDown")
    it.expect_round(2)


def test_a_round_that_a_busy_kernel_has_not_sent_is_blank_until_it_comes(show, busy):
    it = show("numbered.explore()")
    with busy("pass"):
        for number in (12, 11):
            it.press("PageUp")
            it.expect_blank(f"Waiting for the kernel to send round {number}.")
        it.press("PageDown", "PageDown")
        it.expect_round(13)
        it.type_round("7")
        it.expect_blank("Waiting for the kernel to send round 7.")
    it.expect_round(7)


def test_a_new_round_leaves_alone_what_is_being_typed(live, busy):
    it, rounds = live, "for n in range({}): mean_root([float(n)])".format
    with busy(rounds("1, 3"), later=rounds("3, 15")) as go_on:
        it.expect_round(2)
        it.field("Round").focus()
        expect(it["follow"]).to_have_attribute("aria-pressed", "false")
        it.type_round("14")
        it.expect_blank("This trace has no round 14.")
        go_on()
        expect(it["total"]).to_have_text("of 14")
        it.expect_round(14)
        it.press_here("Backspace", "3")
        expect(it.field("Round")).to_have_value("13")
    it.expect_round(13)


def test_the_nan_and_error_buttons_work_during_a_loop(live, busy):
    it = live
    loop = """
for reading in (4.0, -1.0, -99.0, np.nan, 9.0):
    with contextlib.suppress(fl.ClientError):
        mean_root({"ann": 1.0, "bo": reading})"""
    with busy(loop):
        expect(it["total"]).to_have_text("of 5")
        it.click("✗ Error")
        expect(it["error"]).to_contain_text("too small")
        it.click("▲ NaN")
        expect(it.field("Round")).to_have_value("2")
        expect(it["notice"]).to_contain_text("NaN in round 2 of mean_root, on client 'bo'")
        expect(it["inner"]).to_contain_text("The line is not known yet. Waiting for the kernel")
    expect(it["inner"]).to_contain_text("NaN made by Sqrt")


def test_it_follows_a_loop_and_steps_while_the_kernel_is_busy(lab, show, live, busy):
    it = live
    expect(it["sentence"]).to_contain_text("Each call appears here")
    with busy("for n in range(1, 21): mean_root([float(n)])", later="mean_root([1.0])"):
        expect(it.field("Round")).to_have_value("20")
        it.press("ArrowRight")
        it.expect_round(20)
    expect(it["total"]).to_have_text("of 21")
    expect(it.field("Round")).to_have_value("20")
    it.click("Follow")
    expect(it.field("Round")).to_have_value("21")
    show()
    assert any(
        lab.run("print(live._log._watchers[0].__self__.is_wanted)") == "False" for _ in range(50)
    )


def test_the_reference_context_has_steps_alone(show):
    it = show("record(fl.contexts.reference(), [4.0]).explore()")
    it.press("ArrowRight")
    expect(it["row"]).to_contain_text("<img src=z> 2")
    expect(it.root.get_by_role("button", name="Operations")).to_be_disabled()


def test_a_loaded_trace_steps_and_has_its_values(lab, show, tmp_path):
    lab.run(f"trace.save(path := {str(tmp_path / 'run.fedtrace')!r})")
    it = show("fl.load_trace(path).explore()")
    it.press("n")
    expect(it["inner"]).to_contain_text("NaN made by Sqrt")
    expect(it["listing lit"]).to_contain_text("roots = ")
    expect(it.row("ann")).to_contain_text("<img src=z> 2")


def test_executors_driven_by_hand_have_operations_alone(lab, show):
    lab.run("""
with fl.trace() as by_hand:
    value = await fl.framework.EagerTFExecutor().create_value(1.0, tf.float32)
    await value.compute()
""")
    it = show("by_hand.explore()")
    it.press("End")
    expect(it["sentence"]).to_contain_text("EagerTFExecutor hands back")
    expect(it["tree lit"]).to_have_count(1)


def test_a_call_whose_events_were_dropped_still_steps(show):
    it = show("fl.Trace(RunLog.of([dataclasses.replace(trace.runs[0], events=[])])).explore()")
    it.press("ArrowRight")
    it.click("Executors")
    expect(it["notice"]).to_contain_text("dropped")
    expect(it["tree lit"]).to_have_count(6)


def test_a_static_picture_loads_and_brings_no_noise(lab, show):
    show()
    lab.run("trace.tree()")
    output = lab.page.locator(".jp-Notebook .jp-Cell").nth(1).locator(".jp-OutputArea")
    assert output.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)")
    expect(output.locator(".jp-OutputArea-child")).to_have_count(1)


@pytest.mark.parametrize("sidebar", ["collapseLeft", "expandLeft"])
def test_at_1024_pixels_nothing_is_cut_off_or_squeezed(lab, show, sidebar):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1024, "height": 768})
    lab.page.evaluate(f"jupyterapp.shell.{sidebar}()")
    lab.run("""
names = [f"The University Hospital of Somewhere, site {n}" for n in range(3)]
rounds = (dict(zip(names, [1.2345e-9, x, x])) for x in (-1.0, -99.0))
hospitals = record(fl.contexts.local(), *rounds)
""")
    it = show("hospitals.explore()")
    try:
        it.press("n")
        expect(it["notice"]).to_contain_text("this step made it")
        for part in ("story", "notice", "values scroller"):
            assert it[part].evaluate("part => part.scrollWidth <= part.clientWidth"), part
        assert it["story"].evaluate("part => part.scrollHeight <= part.clientHeight")
        expect(it["table"]).to_contain_text("1.2345e-09")
        assert it["table"].evaluate(BROKEN_NUMBERS) == []
        it.press("e")
        expect(it["error"].first).to_contain_text("too small")
        assert (
            it["error"].first.bounding_box()["width"] > 0.9 * it["values"].bounding_box()["width"]
        )
    finally:
        lab.page.set_viewport_size(size)


def test_a_report_says_to_trust_it_and_then_steps(lab):
    lab.run("numbered.save('report.html')")
    lab.page.evaluate("jupyterapp.commands.execute('docmanager:open', {path: 'report.html'}) && 0")
    try:
        report = lab.page.frame_locator(".jp-HTMLViewer iframe")
        # Playwright takes the text of a <noscript> for hidden, so the browser is asked.
        told = report.locator("noscript p").nth(1)
        assert "press Trust HTML" in told.evaluate("p => p.checkVisibility() && p.innerText")
        lab.page.get_by_text("Trust HTML", exact=True).click()
        expect(report.locator(".fedlab-row td").first).to_have_text("13")
    finally:
        lab.page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        lab.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext !== undefined")


def test_the_pictures_turn_dark_with_the_theme(lab, show):
    paper = show()["placements"].locator("polygon").first
    expect(paper).to_have_css("fill", "rgb(255, 255, 255)")
    lab.page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(paper).to_have_css("fill", "rgb(20, 23, 27)")


def test_widgets_say_so_once_their_kernel_has_gone(lab, show):
    """It ends the kernel, so it comes last."""
    session = "jupyterapp.shell.currentWidget.sessionContext"
    lab.run("numbered.save('numbered.fedtrace'); workers = fl.contexts.localhost(workers=1)")
    it = show("numbered.explore()")
    lab.run("workers.monitor()")
    monitor = lab.page.locator(".fedlab-monitor")
    expect(monitor).to_contain_text("running")
    lab.page.evaluate(f"{session}.restartKernel()")
    expect(monitor).to_contain_text("The kernel was restarted or shut down")
    expect(monitor.locator(".fedlab-state")).to_have_text("? unknown")
    expect(monitor.locator("button:enabled")).to_have_count(0)
    expect(it["notice"]).to_contain_text("The kernel was restarted or shut down")
    it.press("PageUp")
    it.expect_blank("Run the cells again to get a new explorer.")
    it.press("PageDown")
    it.expect_round(13)

    lab.run("import time, fedlab as fl")
    it = show("fl.load_trace('numbered.fedtrace').explore()")
    lab.start("time.sleep(600)")
    it.press("PageUp")
    it.expect_blank("Waiting for the kernel")
    lab.page.evaluate(f"{session}.shutdown()")
    it.expect_blank("The kernel was restarted or shut down")
