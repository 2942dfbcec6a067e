"""The report: what it holds and leaves out, and that it steps from a file with no network."""

import base64
import dataclasses
import gzip
import html
import json
import os
import re

import pytest
import tensorflow as tf
from playwright.sync_api import expect, sync_playwright

import fedlab as fl
from benchmarks.explorer import find_chromium
from fedlab.language.source import SourceLine
from fedlab.records.files import without_values
from fedlab.records.log import RunLog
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
            sentences.push(root.querySelector(".fedlab-sentence").textContent);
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
