"""The training screen, in a report. What needs a kernel is in tests/notebook."""

import dataclasses
import re
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from playwright.sync_api import expect

import fedlab as fl
from fedlab.cli.main import main
from fedlab.records.queries.training_rounds import by_computation
from fedlab.records.tracefile.files import without_values
from fedlab.views import export
from fedlab.views.analysis import overview
from fedlab.views.explorer import training
from fedlab.views.explorer.report import report_html
from fedlab.views.pictures.training import training_svg
from tests.notebook.page import Shown
from tests.views.test_report import contents
from tests.views.trained import a_round, a_test, log_of

CLIENTS = ["ann", "bo", "<img src=x>", 2**64 - 1, "eve"]


@pytest.fixture(scope="module")
def log():
    """Two trainings. In round 2 a client is gone, in 3 one fails, and in 6 one makes a NaN."""
    runs = [a_round(number, CLIENTS) for number in (1, 2, 3, 4, 1, 2)]
    runs[1] = dataclasses.replace(a_round(2, CLIENTS[:4]), dropped_out=("eve",))
    runs[2].summary.answered[0] = False
    runs[5].summary.norms[1, 3] = np.nan
    return log_of(*runs, a_test(2, 0.25))


@pytest.fixture(scope="module")
def page_text(log, tmp_path_factory):
    export.save(log, file := tmp_path_factory.mktemp("trained") / "run.fedtrace")
    main(["view", str(file), "--no-open"])
    return file.with_suffix(".html").read_text("utf-8")


@pytest.fixture
def screen(view):
    return lambda text, **options: Shown(view(text, **options).locator(".fedlab-explorer"))


def overview_of(log):
    return overview.Overview(by_computation(log.runs)[1], log.runs)


def test_it_opens_on_the_last_round_and_not_on_its_evaluation(screen, page_text):
    it = screen(page_text)
    expect(it.field("Round")).to_have_value("6")
    expect(it["cohort caption"]).to_have_text("Round 6loss 2.5test loss 0.25")
    expect(it["map"]).to_contain_text("train 2")
    it["cohort"].get_by_role("button", name="▲ bo").click()
    expect(it.names("member").first).to_have_text("block_3/kernel")
    expect(it.root.locator("img")).to_have_count(0)


def test_a_finding_leads_to_the_client_its_layers_and_its_batches(screen):
    rows = {"ann": [[1.0], [2.0]], "bo": [[1.0], [np.nan]]}
    data = {
        n: tf.data.Dataset.from_tensor_slices((x, [1.0, 2.0])).batch(1) for n, x in rows.items()
    }
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    fed_avg = fl.learning.fed_avg(model, data, loss="mse")
    with fl.trace() as trace, pytest.warns(UserWarning, match="NaN"):
        fl.learning.train(fed_avg, data, cohorts=[["ann"], ["ann", "bo"], ["ann"]], progress=False)
    it = screen(report_html(trace._log, "t"))
    marks = it["map"].locator("text[style*='700']").get_by_text("1", exact=True)
    expect(marks).to_have_count(2)  # On the curve and on the map.
    it.click("nonfinite in round 2: client 'bo'")
    expect(it["cohort lit"]).to_contain_text("▲ boNaN")
    expect(it.names("member").first).to_contain_text("kernel")
    it.click("Batches")
    expect(it["member"]).to_contain_text("It came from the data: row 1 of this client, column 0.")
    expect(it.names("member")).to_have_count(2)
    it["cohort"].get_by_role("button", name="ann").click()
    it.click("Batches")
    expect(it["member"]).to_contain_text("use trace.batches(")
    it.click("▲ NaN")
    expect(it["notice"]).to_contain_text("NaN in round 2")
    expect(
        it["path"].filter(has_text=re.compile(r"^update\.\S*dense\S*/kernel")).first
    ).to_be_visible()
    bare = contents(report_html(without_values(trace._log), "t"))
    assert (bare["trainings"], bare["batches"]) == ([], {})


@pytest.mark.parametrize("width", [1280, 500])
def test_a_click_on_the_map_opens_that_client_in_that_round(screen, page_text, width):
    it = screen(page_text, width=width)
    it.click_map(3.5 / 6, 3.5 / 5)
    expect(it.field("Round")).to_have_value("4")
    expect(it["cohort lit"].locator("> *")).to_have_text(
        [str(2**64 - 1), "32.8", "1.75", "123,456"]
    )
    expect(it.names("member")).to_have_count(14)
    first = it["member"].locator("tbody tr").first.locator("> *")
    expect(first).to_have_text(["block_13/kernel", "14.4", "1.01", "140"])
    it.click_map(1.5 / 6, 4.5 / 5)
    expect(it["member"]).to_contain_text("It dropped out of round 2.")
    it.click_map(2.5 / 6, 0.5 / 5)
    expect(it["cohort lit"].locator("> *")).to_have_text(["✗ ann", "–", "–", "–"])
    assert it["board"].evaluate("board => board.scrollWidth <= board.clientWidth")


def test_clients_sort_by_norm_and_by_loss_and_the_keys_follow_that_order(screen, page_text):
    it = screen(page_text)
    it.press("ArrowLeft")
    labels = [str(client) for client in CLIENTS]
    expect(it.names("cohort")).to_have_text(labels[::-1])
    it["cohort"].get_by_role("button", name="loss").click()
    expect(it.names("cohort")).to_have_text(labels)
    it.press("ArrowDown", "ArrowDown")
    expect(it["subject"]).to_have_text("Client bo")
    it["cohort"].get_by_role("button", name="loss").click()
    expect(it.names("cohort")).to_have_text(labels[::-1])
    it["overview"].get_by_role("button", name="loss").click()
    expect(it["map"].get_by_text("Each client's loss")).to_be_visible()
    expect(it["map"].get_by_text("Each client's update norm")).to_be_hidden()


def test_among_many_clients_the_map_and_a_click_keep_the_worst(screen, monkeypatch):
    runs = [a_round(number, list(range(1000))) for number in (1, 2, 3)]
    runs[2].summary.norms[501] *= 3
    log = log_of(*runs)
    made = overview_of(log).map
    assert made.largest["update norm"][501 // made.tall, 2] == runs[2].summary.update_norms[501]
    monkeypatch.setattr(training, "MAX_NUMBERS", 45_000)
    it = screen(report_html(log, "t"))
    it.click_map(2.5 / 3, 0.5)
    expect(it["subject"]).to_have_text("Client 501")
    expect(it["cohort"]).to_contain_text("800 more follow")
    it.press("Home")
    expect(it["cohort"]).to_contain_text("The report leaves out the clients of this round.")
    expect(it.root.page.locator("header")).to_contain_text("tables of 1 call")


def test_long_labels_that_differ_only_in_their_middle_stay_apart(screen):
    paths = [f"/{'folder/' * 12}site_{at}/train.csv" for at in range(3)]
    it = screen(report_html(log_of(a_round(1, paths), a_round(2, paths)), "t"))
    expect(it["map"]).to_contain_text("…site_1…")
    it.click_map(0.25, 1.5 / 3)
    expect(it["cohort lit"].locator("td").nth(1)).to_have_text("9")


def test_error_leads_to_a_client_that_failed_in_a_round_that_went_on(screen):
    builder = fl.TraceBuilder()
    for number in (1, 2):
        builder.begin_round([np.zeros(2)])
        builder.add_client("ann", weights=[np.ones(2)])
        if number == 1:
            builder.add_failure("bo", TimeoutError("too slow"))
        builder.end([np.ones(2)])
    it = screen(report_html(builder.trace._log, "t"))
    it.click("✗ Error")
    expect(it["error"]).to_contain_text("too slow")
    it.click("Training")
    expect(it["member"]).to_contain_text("too slow")


def test_an_empty_client_does_not_set_the_scale_of_the_colours():
    run = a_round(1, list(range(4)))
    run.summary.norms[:] = np.array([[0], [1], [2], [1000]]) / np.sqrt(14)
    svg = training_svg(overview_of(log_of(run)))
    assert ">≤ 1<" in svg and ">1,000, log<" in svg


def test_a_reported_loss_is_listed_once_and_two_kinds_of_test_are_told_apart():
    metrics = dict.fromkeys(["train_loss", "loss"], np.array([np.nan]))
    run = a_round(1, ["ann"], metrics=metrics, pooled={"train_loss": 2.0, "loss": 2.0})
    log = log_of(run, a_test(1, 3.0), dataclasses.replace(a_test(1, 4.0), name="at_server"))
    sent = training.describe_round(*by_computation(log.runs)[1])
    assert sent["columns"] == ["update norm", "loss", "examples"]
    assert sent["scores"] == ["loss 2", "evaluate loss 3", "at_server loss 4"]


def test_the_chart_marks_each_training_and_each_missing_or_bad_update(log, seen):
    made = overview_of(log)
    assert made.starts == [1, 5] and made.losses()["test"] == {6: 0.25}
    assert made.map.states[[4, 0, 1], [1, 2, 5]].tolist() == [2, 2, overview.NONFINITE]
    texts = seen(types.SimpleNamespace(svg=training_svg(made))).texts
    assert {"train 2", "■ NaN or Inf", "■ no answer", "— test", "<img src=x>"} <= set(texts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"metrics": {}, "pooled": {}, "layers": (), "norms": None}, "none was reported"),
        ({"metrics": {"loss": np.array([-1e308, 1e308])}, "pooled": {"loss": 1e308}}, "log scale"),
        ({"norms": np.zeros((2, 14)), "pooled": {"loss": np.inf}}, "no finite loss"),
    ],
)
def test_a_run_with_no_numbers_or_absurd_ones_is_drawn(changes, said):
    first = changes if "layers" in changes else {}
    log = log_of(a_round(1, ["a", "b"], **first), a_round(2, ["a", "b"], **changes))
    assert said in training_svg(overview_of(log))
