"""The explorer in a real JupyterLab. The tests share one server, kernel and page.

What needs no kernel is tested on a report, which is the same page: see test_report.py.
"""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from benchmarks.explorer import jupyter_lab
from tests.notebook.page import HOSPITALS, Shown, chromium

NOTEBOOK = "jupyterapp.shell.currentWidget"
SETUP = """
import contextlib, os, time
import numpy as np
import tensorflow as tf
import fedlab as fl

@fl.tf_computation(tf.float32)
def root(x):
    tf.debugging.assert_greater(x, -10.0, "<img src=y> is too small")
    return {"<img src=z>": tf.sqrt(x), "word": tf.constant("<img src=w>")}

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

rounds = ({"ann": 4.0, "<img src=x>": x} for x in (9.0, -99.0, -1.0))
trace = record(fl.contexts.local(), *rounds)
# In round n the one client reads n, so a pane tells which round it shows.
numbered = record(fl.contexts.local(), *([float(n)] for n in range(1, 14)))
"""


@pytest.fixture(scope="module")
def lab(forker):
    with jupyter_lab(chromium(), python=forker.python()) as lab:
        lab.run(SETUP)
        yield lab


@pytest.fixture
def show(lab):
    yield lambda code="trace.explore()": Shown(lab.show(code))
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


def test_python_and_the_page_share_the_cursor(lab, show):
    it = show()
    assert it.root.bounding_box()["height"] <= 700
    lab.run("widget.round, widget.cursor, widget.client = 1, 1, 'ann'")
    expect(it.field("Round")).to_have_value("1")
    expect(it.field("Client")).to_have_value("ann")
    expect(it["sentence"]).to_contain_text("root runs")
    it.press("PageDown", "Escape", "Home")
    expect(it["sentence"]).to_contain_text("argument readings")
    expect(it["notice"]).to_contain_text("ClientError")
    state = "print(widget.round, widget.cursor, widget.client, widget.follow)"
    assert any(lab.run(state) == "2 0 None False" for _ in range(50))


def test_a_range_of_clients_unfolds_with_the_kernels_help(show):
    it = show("record(fl.contexts.local(clients_per_thread=1), [*map(float, range(45))]).explore()")
    it.click("20…39")
    expect(it.row("31").locator("td")).to_have_text("31")
    it.click("Executors")
    expect(it["tree"]).to_contain_text("client 25")
    it.click("‹ all 45 clients")
    expect(it["tree"]).not_to_contain_text("client 25")
    members = it["tree"].get_by_text(re.compile(r"client \d+ · on"))
    folded = members.count()
    it.click_text("tree", re.compile(r"… \d+ more"))
    expect(members.nth(folded + 5)).to_be_attached()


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
    with busy("for n in range(1, 6): mean_root([float(n)])", later="mean_root([1.0])"):
        expect(it.field("Round")).to_have_value("5")
        it.press("ArrowRight")
        it.expect_round(5)
    expect(it["total"]).to_have_text("of 6")
    expect(it.field("Round")).to_have_value("5")
    it.click("Follow")
    expect(it.field("Round")).to_have_value("6")
    show()
    assert any(
        lab.run("print(live._log._watchers[0].__self__.is_wanted)") == "False" for _ in range(50)
    )


TRAINING = """
import keras
data = {name: tf.data.Dataset.from_tensor_slices(([[1.0], [2.0]], [y, y])).batch(1)
        for name, y in [("ann", 1.0), ("bo", 2.0)]}
model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros", name="dense")])
fed_avg = fl.learning.fed_avg(model, data, loss="mse")
def train(rounds):
    fl.learning.train(fed_avg, data, rounds=rounds, test_data=data, progress=False)
"""


def test_a_training_is_followed_opened_while_it_runs_and_saved_as_a_picture(lab, live, busy):
    it = live
    with busy(TRAINING + "train(4)", later="train(2)") as go_on:
        expect(it["cohort caption"]).to_contain_text(re.compile("Round 4.*test loss"))
        expect(it.field("Round")).to_have_value("4")
        go_on()
        expect(it["cohort caption"]).to_contain_text("Round 6")
        it.type_round("2")
        it["cohort"].get_by_role("button", name="bo").click()
        expect(it.names("member")).to_have_text([re.compile("kernel"), re.compile("bias")])
        it.click("Runtime")
        expect(it["sentence"]).to_contain_text("The call takes the argument")
        it.click("Training")
        it.click("Batches")
        expect(it["member"]).to_contain_text("Waiting for the kernel")
        assert lab.page.evaluate(f"{NOTEBOOK}.sessionContext.session.kernel.status") == "busy"
    expect(it["map"]).to_contain_text("train 2")
    expect(it.names("member")).to_have_text(["0", "1"])
    lab.run("widget.round, widget.cursor = 3, 2")
    expect(it["position"]).to_contain_text("step 3 of")

    picture = 'img[alt^="The loss of fed_avg"]'
    expect(lab.page.locator(picture)).to_be_hidden()
    # A copy of the saved file has no kernel, is not trusted, and is not the live widget's to hide.
    lab.page.evaluate(f"{NOTEBOOK}.context.save()")
    lab.run("open('c.ipynb', 'w').write(open('explore.ipynb').read().replace('-still', '-copy'))")
    opening = "{path: 'c.ipynb', kernelPreference: {shouldStart: false, canStart: false}}"
    lab.page.evaluate(f"jupyterapp.commands.execute('docmanager:open', {opening}).then(() => 0)")
    try:
        shown = lab.page.locator(f"{picture}:visible")
        assert shown.evaluate("image => image.decode().then(() => image.naturalWidth)")
        expect(shown.locator("..")).to_contain_text("6 rounds · 2 clients")
    finally:
        lab.page.evaluate(f"{NOTEBOOK}.dispose()")
        lab.page.wait_for_function(f"{NOTEBOOK}?.context.path === 'explore.ipynb'")


def test_beside_the_sidebar_at_1024_pixels_nothing_is_cut_off_and_the_theme_applies(lab, show):
    rounds = [dict(zip(HOSPITALS, [1.2345e-9, x, x], strict=True)) for x in (-1.0, -99.0)]
    it = show(f"record(fl.contexts.local(), *{rounds}).explore()")
    lab.page.set_viewport_size({"width": 1024, "height": 768})
    lab.page.evaluate("jupyterapp.shell.expandLeft()")
    it.expect_nothing_cut_off()
    paper = it["placements"].locator("polygon").first
    expect(paper).to_have_css("fill", "rgb(255, 255, 255)")
    lab.page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(paper).to_have_css("fill", "rgb(20, 23, 27)")


def test_a_graph_and_a_chart_load_as_images_and_bring_no_noise(lab):
    lab.run("display(trace.tree(), trace.timeline())")
    output = lab.page.locator(".jp-Notebook .jp-Cell").nth(1).locator(".jp-OutputArea")
    expect(output.locator("img")).to_have_count(2)
    for image in output.locator("img").all():
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)")
    expect(output.locator(".jp-OutputArea-child")).to_have_count(2)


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


def test_widgets_say_so_once_their_kernel_has_gone(lab, show, forker):
    """It ends the kernel, so it comes last."""
    session = "jupyterapp.shell.currentWidget.sessionContext"
    lab.run(forker.for_a_kernel())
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
