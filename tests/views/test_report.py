"""The report: what it holds and leaves out, and that it steps from a file with no network."""

import base64
import dataclasses
import gzip
import html
import json
import os
import re
import shutil
import socket

import pytest
import tensorflow as tf
from playwright.sync_api import expect, sync_playwright

import fedlab as fl
from benchmarks.explorer import find_chromium
from fedlab.language.source import SourceLine
from fedlab.records.log import RunLog
from fedlab.records.model import INTERRUPTED
from fedlab.records.tracefile.files import without_values
from fedlab.views.explorer import assets, report
from fedlab.views.explorer.report import report_html

MARKUP = "</script><img src=x>"
PRIVATE = 1234.5


@fl.tf_computation(tf.float32)
def root(x):
    return tf.sqrt(x) * tf.ones([2, 3])


@fl.federated_computation(fl.type_at_clients(tf.float32))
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


@fl.federated_computation(fl.type_at_clients(tf.float32))
def total_either(readings):
    return fl.federated_sum(fl.federated_map(root_or_log, readings))


@pytest.fixture(scope="module")
def nans():
    """Rounds 1 and 3 each make a NaN at a line of their own, and round 4 makes both."""
    with fl.contexts.local(), fl.trace() as trace:
        for ann, bo in [(-1.0, 1.0), (1.0, 1.0), (1.0, -9.0), (-1.0, -9.0), (1.0, float("nan"))]:
            total_either({"ann": ann, "bo": bo})
    return trace


def saved(trace, folder):
    trace.save(path := folder / "saved.html")
    return path


def contents(page):
    packed = re.search(r'<script id="trace"[^>]*>(.*?)</script>', page)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture(scope="module")
def browser():
    if (chromium := find_chromium()) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The report's browser tests need chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@pytest.fixture
def view(browser, tmp_path):
    """Opens a report, and checks at the end that it asked for nothing and had no fault."""
    page, path, heard = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: heard.append(request.url))
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", lambda error: heard.append(str(error)))

    def open_report(text):
        path.write_text(text, "utf-8")
        page.goto(path.as_uri())
        page.wait_for_selector(".fedlab-sentence:not(:empty)")
        return page

    yield open_report
    page.close()
    assert set(heard) == {path.as_uri()}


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
    assert rules.pop("style-src") == "'unsafe-inline'"
    assert rules["default-src"] == "'none'" and set(rules.values()) == {"'none'"}


def test_like_rounds_share_their_pictures(trace):
    page = report_html(trace._log, "t")
    assert len(contents(page)["pictures"]) == 4 and "To stay small" not in page  # One has a NaN.


def test_past_its_budgets_it_keeps_the_ends_and_the_first_nan_and_says_so(trace, view, monkeypatch):
    limits = {"STEPS": 20, "EVENTS": len(trace.runs[1].events), "CELLS": 0, "PICTURES": 2}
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
    expect(page.locator(".fedlab-timeline")).to_contain_text("leaves out this call's operations")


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
    walk = """async root => {
        const press = async key => root.dispatchEvent(new KeyboardEvent("keydown", {key}));
        const sentences = [];
        await press("Home");
        for (let stop = 0; stop < 30; stop++) {
            const parts = root.querySelectorAll(".fedlab-sentence, .fedlab-values .fedlab-extent");
            sentences.push([...parts].map(part => part.textContent).join());
            await press("ArrowRight");
        }
        await press("PageUp");
        return [...new Set(sentences)];
    }"""
    for run in reversed(runs):
        sentences = page.locator(".fedlab-explorer").evaluate(walk)
        assert len(sentences) == min(30, len(run.steps)), sentences


def test_a_large_model_unfolds_field_by_field(call, view):
    page = view(report_html(RunLog.of([call("many_tensors")]), "t"))
    page.get_by_role("button", name="… 98 more").click()
    expect(page.locator(".fedlab-field")).to_have_count(16)
    expect(page.locator(".fedlab-row")).to_contain_text("… 84 more, in trace.client_values")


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
