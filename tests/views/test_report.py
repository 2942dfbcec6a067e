"""The report: what it holds and leaves out, and that it steps from a file with no network."""

import asyncio
import base64
import contextlib
import dataclasses
import functools
import gzip
import html
import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from playwright.sync_api import expect

import fedlab as fl
from fedlab.language.source import SourceLine
from fedlab.records.log import RunLog
from fedlab.records.model import INTERRUPTED
from fedlab.records.tracefile.files import without_values
from fedlab.views.explorer import assets, report
from fedlab.views.explorer.report import report_html
from tests.notebook.page import HOSPITALS, Shown
from tests.support.programs import FLOATS

MARKUP = "</script><img src=x>"
LABEL = "<img src=x>"
PRIVATE = 1234.5


@fl.tf_computation(tf.float32)
def root(x):
    return tf.sqrt(x) * tf.ones([2, 3])


@fl.federated_computation(FLOATS)
def total_root(readings):
    roots = fl.federated_map(root, readings)
    return fl.federated_sum(roots)


@pytest.fixture(scope="module")
def trace():
    with fl.contexts.local(), fl.trace() as trace:
        for reading in (1.0, -1.0, 1.0, 1.0, 1.0, 9.0):
            total_root({"ann": PRIVATE, MARKUP: reading})
    return trace


@fl.tf_computation(tf.float32)
def root_or_log(x):
    if x > -5.0:
        return tf.sqrt(x)
    return tf.math.log(x)


@fl.federated_computation(FLOATS)
def total_either(readings):
    return fl.federated_sum(fl.federated_map(root_or_log, readings))


@pytest.fixture(scope="module")
def nans():
    """Rounds 1 and 3 each make a NaN at a line of their own, and round 4 makes both."""
    with fl.contexts.local(), fl.trace() as trace:
        for ann, bo in [(-1.0, 1.0), (1.0, 1.0), (1.0, -9.0), (-1.0, -9.0), (1.0, float("nan"))]:
            total_either({"ann": ann, "bo": bo})
    return trace


@functools.lru_cache(maxsize=1)
def report_of(trace):
    return report_html(trace._log, "t")


def saved(trace, folder):
    trace.save(path := folder / "saved.html")
    return path


def contents(page):
    packed = re.search(r'<script id="trace"[^>]*>(.*?)</script>', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@fl.tf_computation(tf.float32)
def checked_root(x):
    tf.debugging.assert_greater(x, -10.0, "<img src=y> is too small")
    return {"<img src=z>": tf.sqrt(x), "word": tf.constant("<img src=w>")}


@fl.federated_computation(FLOATS)
def mean_root(readings):
    roots = fl.federated_map(checked_root, readings)
    return fl.federated_mean(roots[0])


def record(context, *rounds):
    with context, fl.trace() as trace:
        for readings in rounds:
            with contextlib.suppress(fl.ClientError):
                mean_root(readings)
    return trace


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A trace from a file. Round 2 fails, and rounds 3 and 4 have a NaN."""
    rounds = ({"ann": 4.0, LABEL: x} for x in (9.0, -99.0, -1.0, -1.0, 16.0))
    record(fl.contexts.local(), *rounds).save(path := tmp_path_factory.mktemp("story") / "saved")
    return fl.load_trace(path)


@pytest.fixture
def show(view):
    def show_trace(trace, **options):
        return Shown(view(report_of(trace), **options).locator(".fedlab-explorer"))

    return show_trace


def test_one_cursor_drives_every_pane(show, story):
    it = show(story)
    it.click("All three")
    it.click("Next (→)")
    expect(it["position"]).to_have_text("step 2 of 5")
    expect(it["sentence"]).to_contain_text("checked_root runs on each client")
    expect(it["placements lit"].first).to_contain_text("root")
    expect(it["calls lit"]).to_contain_text("root")
    expect(it["tree lit"].filter(has_text="EagerTFExecutor")).to_have_count(2)
    expect(it["listing lit"]).to_contain_text("roots = fl.federated_map(checked_root, readings)")
    expect(it["listing"]).to_contain_text("def mean_root(readings):")
    expect(it.row("ann").locator("td")).to_contain_text(["4", "<img src=z> 2"])
    for _ in range(2):
        bar, mark = it.bar("checked_root").bounding_box(), it["step"].bounding_box()
        assert mark == pytest.approx(bar, abs=3)
        it.click("Zoom into the timeline")
    expect(it["names"]).to_contain_text("fedlab-clients-1")


def test_keys_slider_and_play_move_the_cursor_and_stop_at_the_ends(show, story):
    it = show(story)
    it.press("ArrowLeft", "ArrowRight", "ArrowRight")
    expect(it["position"]).to_have_text("step 3 of 5")
    it.press("End", "ArrowRight")
    expect(it["position"]).to_have_text("step 5 of 5")
    it["slider"].fill("3")
    expect(it["position"]).to_have_text("step 4 of 5")
    it.click("Play")
    expect(it["position"]).to_have_text("step 5 of 5")
    expect(it["play"]).to_have_text("Play")


def test_a_click_on_any_node_moves_the_cursor(show, story):
    it = show(story)
    it.click("All three")
    it.click_text("calls", "federated_mean")
    expect(it["sentence"]).to_contain_text("values at the server")
    it.click_text("placements", "checked_root")
    expect(it["sentence"]).to_contain_text("checked_root runs")
    expect(it.field("Client")).to_have_value("ann")
    it.click_text("tree", "FederatingExecutor")
    expect(it["sentence"]).to_contain_text("For step checked_root: FederatingExecutor")
    it.bar("federated_mean").click(force=True)
    expect(it["position"]).to_have_text("step 4 of 5")
    it["listing"].get_by_text("roots = ").click()
    expect(it["position"]).to_have_text("step 2 of 5")


def test_filters_leave_one_operation_and_its_bar_can_be_clicked(show, story):
    it = show(story)
    it.press("ArrowRight")
    it.field("Executor").select_option(label="EagerTFExecutor")
    it.field("Operation").select_option("create_call")
    it.field("Client").fill(LABEL)
    sentence = f"EagerTFExecutor of client {LABEL} calls checked_root"
    expect(it["sentence"]).to_contain_text(sentence)
    expect(it["position"]).to_have_text("operation 1 of 1")
    expect(it["tree lit"]).to_have_count(1)
    assert it["fade"].get_attribute("d").count("M") == 2  # The cover, and one hole in it.
    bar = it["event"].bounding_box()
    it.press("Escape", "Home")
    expect(it["sentence"]).to_contain_text("For the whole call")
    it.root.page.mouse.click(bar["x"] + 0.8, bar["y"] + bar["height"] / 2)
    expect(it["sentence"]).to_contain_text(f"EagerTFExecutor of client {LABEL}")


def test_it_jumps_to_an_error_and_to_each_nan_and_markup_stays_text(show, story):
    it = show(story)
    it.click("✗ Error")
    expect(it.field("Round")).to_have_value("2")
    expect(it["error"]).to_contain_text("<img src=y> is too small")
    expect(it["inner"]).to_contain_text("tf.debugging.assert_greater")
    it.press("n")
    expect(it.field("Round")).to_have_value("3")
    expect(it.field("Client")).to_have_value(LABEL)
    expect(it["inner"]).to_contain_text("NaN made by Sqrt")
    expect(it.row(LABEL)).to_contain_text("<img src=z> NaNword '<img src=w>'")
    expect(it.root.locator("img")).to_have_count(0)
    it.press("n")
    expect(it.field("Round")).to_have_value("4")


def test_pictures_and_the_timeline_zoom_and_pan(show, story):
    it = show(story)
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


def test_the_panes_follow_each_key_that_is_typed_in_the_round_box(show):
    it = show(record(fl.contexts.reference(), *([float(n)] for n in range(1, 14))))
    it.type_round("1")
    it.expect_round(1)
    it.press_here("2", "Enter")
    it.expect_round(12)
    it.type_round("99")
    it.expect_blank("This report has no round 99. The first is 1, and the last is 13.")
    it.press_here("Enter")
    it.expect_round(13)
    it.press_here("Backspace", "Backspace")
    it.expect_blank("Type the number of the round.")
    it.press("PageDown")
    it.expect_round(2)


def test_printed_lines_are_under_their_client(show):
    tell = fl.tf_computation(lambda x: (tf.print("<img src=p> saw", x), x)[1], tf.float32)
    with fl.contexts.local(), fl.trace() as trace:
        fl.federated_computation(lambda x: fl.federated_map(tell, x), FLOATS)([1.0, 2.0])
    it = show(trace)
    it.press("ArrowRight")
    expect(it["printed"]).to_have_text(["<img src=p> saw 1", "<img src=p> saw 2"])


def test_ranges_of_clients_unfold_into_smaller_ones(show):
    it = show(record(fl.contexts.local(), [*map(float, range(220))]))
    it.click("100…199")
    it.click("140…159")
    expect(it["row"]).to_have_count(20)
    expect(it.row("151").locator("td")).to_have_text("151")


def test_a_call_with_only_steps_or_only_operations_still_steps(show, story):
    it = show(record(fl.contexts.reference(), [4.0]))
    it.press("ArrowRight")
    expect(it["row"]).to_contain_text("<img src=z> 2")
    expect(it.root.get_by_role("button", name="Operations")).to_be_disabled()

    it = show(fl.Trace(RunLog.of([dataclasses.replace(story.runs[0], events=[])])))
    it.press("ArrowRight")
    it.click("Executors")
    expect(it["notice"]).to_contain_text("dropped")
    expect(it["tree lit"]).to_have_count(6)

    async def by_hand():
        await (await fl.framework.EagerTFExecutor().create_value(1.0, tf.float32)).compute()

    with fl.trace() as trace, ThreadPoolExecutor() as pool:  # Playwright has this thread's loop.
        pool.submit(asyncio.run, by_hand()).result()
    it = show(trace)
    it.press("End")
    expect(it["sentence"]).to_contain_text("EagerTFExecutor hands back")
    expect(it["tree lit"]).to_have_count(1)


def test_in_a_narrow_window_nothing_is_cut_off(show):
    rounds = (dict(zip(HOSPITALS, [1.2345e-9, x, x], strict=True)) for x in (-1.0, -99.0))
    show(record(fl.contexts.local(), *rounds), width=860).expect_nothing_cut_off()


def test_it_steps_and_finds_the_nan_and_markup_stays_text(trace, view):
    trace.first_nonfinite()
    page = view(report_html(trace._log, MARKUP))
    page.keyboard.press("ArrowRight")
    expect(page.locator(".fedlab-row").last).to_contain_text(
        "[3, 3, 3, 3, …] 2×3 values, norm 7.348"
    )
    page.keyboard.press("n")
    expect(page.get_by_label("Round", exact=True)).to_have_value("2")
    expect(page.locator(".fedlab-row").first).to_contain_text("6 of 6 not finite, first at [0, 0]")
    expect(page.locator(".fedlab-inner")).to_contain_text("tf.sqrt(x)")
    page.get_by_role("button", name="Operations").click()
    expect(page.locator(".fedlab-sentence")).to_contain_text("For step root")
    assert page.title() == MARKUP and page.locator("img").count() == 0


def test_each_nan_has_its_line_or_the_reason_that_it_has_none(nans, view, tmp_path):
    page = view(saved(nans, tmp_path).read_text("utf-8"))
    inner = page.locator(".fedlab-inner")
    for line in ["tf.sqrt(x)", "tf.math.log(x)", "tf.sqrt(x)"]:
        page.keyboard.press("n")
        expect(inner).to_contain_text(line)
    page.get_by_role("button", name="▲ bo").click()
    expect(page.locator(".fedlab-notice")).to_contain_text(
        "round 4 of total_either, on client 'bo'"
    )
    expect(inner).to_contain_text("only for the first NaN or Inf of a call")
    page.keyboard.press("ArrowRight")
    expect(inner).to_contain_text("the input of this step already has a NaN")
    page.keyboard.press("n")
    page.get_by_label("Round", exact=True).fill("5")
    page.locator(".fedlab-explorer").press("Home")
    expect(inner).to_contain_text("was already in the data that the call was given")


def test_a_line_that_was_never_looked_for_says_how_to_get_it(view):
    with fl.contexts.local(), fl.trace() as trace:
        total_either([-1.0])
    page = view(report_html(trace._log, "t"))
    page.keyboard.press("n")
    expect(page.locator(".fedlab-inner")).to_contain_text(
        "first_nonfinite(round=1) before you save"
    )


def test_it_works_in_firefox(nans, tmp_path):
    driver = pytest.importorskip("marionette_driver")
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("It needs firefox on the PATH.")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    log = str(tmp_path / "firefox.log")
    browser = driver.marionette.Marionette(port=port, bin=firefox, headless=True, gecko_log=log)

    def part(name):
        return browser.find_element("class name", f"fedlab-{name}")

    def shows(name, words):
        driver.Wait(browser, 30).until(lambda _: words in part(name).text, message=words)

    try:
        browser.start_session()
        browser.timeout.implicit = 30
        browser.navigate(saved(nans, tmp_path).as_uri())
        for line in ["tf.sqrt(x)", "tf.math.log(x)"]:
            part("explorer").send_keys("n")
            shows("inner", line)
        shows("paper", "root_or_log")
        part("round").send_keys(driver.keys.Keys.END, "0")
        shows("sentence", "This report has no round 30.")
        assert not part("listing").text
        part("round").send_keys(driver.keys.Keys.BACK_SPACE * 2, "4")
        shows("notice", "NaN in round 4")
        assert not part("fault").get_property("textContent")
    finally:
        browser.cleanup()


def test_resumed_rounds_evaluations_and_an_interrupt_read_as_in_the_history(trace, view):
    sound = trace.runs[0]
    stopped = dataclasses.replace(sound.steps[1], error=INTERRUPTED)
    calls = [
        {"round": 1, "after_round": 3, "name": "evaluate", "computation": -1},
        {"round": 2, "after_round": 6, "name": "evaluate", "computation": -1},
        {"round": 3},
        {"round": 4, "error": INTERRUPTED, "steps": [sound.steps[0], stopped]},
        {"round": 4},
    ]
    runs = [dataclasses.replace(sound, start=at, **call) for at, call in enumerate(calls)]
    page = view(report_html(RunLog.of(runs), "t"))
    box, remark = page.get_by_label("Round", exact=True), page.locator(".fedlab-remark")
    expect(page.get_by_role("button", name="Error")).to_be_disabled()
    page.keyboard.press("PageUp")
    page.keyboard.press("End")
    expect(remark).to_have_text("interrupted, run again later")
    expect(page.locator(".fedlab-story")).to_contain_text("was interrupted")
    assert "fail" not in page.locator(".fedlab-explorer").inner_text().lower()
    box.fill("1")
    expect(page.locator(".fedlab-sentence")).to_contain_text("The first is 3, and the last is 4.")
    page.get_by_label("Computation").select_option(label="evaluate")
    expect(box).to_have_value("2")
    expect(page.locator(".fedlab-noun")).to_have_text("evaluation")
    expect(remark).to_have_text("after round 6")


def test_its_policy_allows_no_source_but_itself(trace):
    policy = re.search(r'Security-Policy" content="(.*?)"', report_html(trace._log, "t"))[1]
    rules = dict(rule.split(" ", 1) for rule in html.unescape(policy).split("; "))
    assert rules.pop("script-src").startswith("'sha256-")
    assert rules.pop("img-src") == "data:"
    assert rules.pop("style-src") == "'unsafe-inline'"
    assert rules["default-src"] == "'none'" and set(rules.values()) == {"'none'"}


def test_like_rounds_share_their_pictures(trace):
    page = report_html(trace._log, "t")
    assert len(contents(page)["pictures"]) == 4 and "To stay small" not in page  # One has a NaN.


def test_past_its_budgets_it_keeps_the_ends_and_the_first_nan_and_says_so(trace, view, monkeypatch):
    limits = {"STEPS": 20, "EVENTS": len(trace.runs[1].events), "CELLS": 0, "PICTURES": 2}
    limits["TIMELINES"] = 1
    for name, limit in limits.items():
        monkeypatch.setattr(report, f"MAX_{name}", limit)
    text = report_html(trace._log, "t")
    assert [call[-1] for call in contents(text)["catalog"]["calls"]] == [1, 2, 5, 6]
    page = view(text)
    expect(page.locator("header")).to_contain_text(
        "leaves out all of 2 calls; the executor operations of 3 calls; some clients' values in "
        "1 call; some pictures of 4 calls."
    )
    page.keyboard.press("PageUp")
    expect(page.locator(".fedlab-row").first).to_contain_text("The report leaves out these values")
    expect(page.locator(".fedlab-timeline")).to_contain_text("leaves out this timeline")


def test_an_empty_trace_says_so(view):
    page = view(report_html(RunLog(), "t"))
    expect(page.locator(".fedlab-sentence")).to_have_text("This trace is empty.")


def test_every_kind_of_call_can_be_stepped_to_its_end(call, view):
    names = ["failed_among_many", "nested", "no_clients", "plain", "mixed", "select", "sequence"]
    names += ["reference", "fanout_4_failed", "many_tensors", "thousand"]
    runs = [
        dataclasses.replace(call(name), computation=0, name="f", round=at + 1)
        for at, name in enumerate(names)
    ]
    page = view(report_html(RunLog.of(runs), "t"))
    page.get_by_role("button", name="All three").click()
    walk = """async (root, stops) => {
        const press = async key => root.dispatchEvent(new KeyboardEvent("keydown", {key}));
        const sentences = [];
        await press("Home");
        for (let stop = 0; stop < stops; stop++) {
            const parts = root.querySelectorAll(".fedlab-sentence, .fedlab-values .fedlab-extent");
            sentences.push([...parts].map(part => part.textContent).join());
            await press("ArrowRight");
        }
        await press("PageUp");
        return [...new Set(sentences)];
    }"""
    for run in reversed(runs):
        sentences = page.locator(".fedlab-explorer").evaluate(walk, len(run.steps) + 1)
        assert len(sentences) == len(run.steps), sentences


def test_a_large_model_unfolds_field_by_field(call, view):
    page = view(report_html(RunLog.of([call("many_tensors")]), "t"))
    page.get_by_role("button", name="… 98 more").click()
    expect(page.locator(".fedlab-field")).to_have_count(16)
    expect(page.locator(".fedlab-row")).to_contain_text("… 84 more, in trace.client_values")


def test_the_largest_tensors_are_never_behind_the_fold(view):
    model = {f"layer_{at}": [1.0] * (50 if at == 20 else 2) for at in range(30)}
    model["layer_25"] = [100.0, 0.0]
    spec = fl.type_at_clients({name: (tf.float32, [len(row)]) for name, row in model.items()})
    with fl.contexts.reference(), fl.trace() as trace:
        fl.federated_computation(lambda x: fl.federated_sum(x), spec)([model])
    paths = view(report_of(trace)).locator(".fedlab-path")
    expect(paths).to_have_text(["layer_20", "layer_25"])


def test_without_values_it_holds_no_number_and_says_why(trace, view):
    text = report_html(without_values(trace._log), "t")
    assert str(PRIVATE) in str(contents(report_html(trace._log, "t")))
    assert str(PRIVATE) not in str(contents(text))
    expect(view(text).locator(".fedlab-reason")).to_contain_text("saved without its values")


def test_it_reads_no_file_that_a_trace_names(trace, tmp_path):
    private = tmp_path / "private.py"
    private.write_text("def f():\n    known = 1\n    password = 2\n")
    source = SourceLine(str(private), 2, "known = 1")
    steps = [dataclasses.replace(step, source=source) for step in trace.runs[0].steps]
    log = RunLog.of([dataclasses.replace(trace.runs[0], steps=steps)])
    (scene,) = contents(report_html(log, "t"))["scenes"].values()
    assert [row["text"] for row in scene["listing"]] == ["known = 1"]


def test_the_script_cannot_end_its_own_element():
    assert not re.search(r"</script|<!--|^import ", assets.script("report"), re.I | re.M)
