"""A file of each version of the format opens, and says the same, in every later release."""

from pathlib import Path

import numpy as np
import pytest

import fedlab as fl

SITE = ("site", 2)
HERE = Path(__file__).parent


@pytest.fixture(params=["version_1", "version_2"])
def trace(request):
    return fl.load_trace(HERE / request.param / "story.fedtrace")


def test_its_calls_and_workers(trace):
    assert [(run.name, run.round) for run in trace.runs] == [("one_round", n) for n in (1, 2, 3)]
    assert trace.runs[0].clients == ("bo", 7, SITE)
    assert trace.steps == [
        "federated_broadcast",
        "federated_zip",
        "train",
        "select_delta",
        "federated_mean",
    ]
    assert {e.process for e in trace.executors.values()} == {"driver", "worker 0", "worker 1"}
    assert trace.counts.total() == len(trace.events) > 100
    assert trace.traffic(round=1)[["bytes_down", "bytes_up"]].values.tolist() == [[4, 8]] * 3


def test_its_values(trace):
    outputs = trace.client_values("train", round=1)
    assert {label: value["delta"].tolist() for label, value in outputs.items()} == {
        "bo": [2, 2],
        7: [2, 3],
        SITE: [8, 4],
    }
    assert type(outputs[7]) is dict and outputs[7]["note"] == b"done"
    np.testing.assert_allclose(trace.server_value("federated_mean", round=1), [4, 3])
    assert repr(trace.client_values("data")["bo"]) == "<dataset>"


def test_its_nan(trace):
    found = trace.first_nonfinite()
    assert (found.round, found.client, found.step, found.field) == (2, "bo", "train", "delta")
    assert (found.source.file, found.source.text) == ("story.py", "root = tf.sqrt(scale)")


def test_its_failure_and_printed_lines(trace):
    first, _, last = (next(s for s in run.steps if s.name == "train") for run in trace.runs)
    assert [(line.position, line.text.strip()) for line in first.printed] == [
        (0, "total 3"),
        (1, "total 3"),
        (2, "total 9"),
    ]
    assert last.failed_clients == (7,) and "scale is too large" in last.failures[0].message
    assert "assert_less" in last.error_source.text
    assert list(trace.client_values("train")) == ["bo", SITE]


def test_a_training_that_was_killed():
    with pytest.warns(UserWarning, match="is not finished.*6 whole calls"):
        trace = fl.load_trace(HERE / "version_2/killed_training.fedtrace")
    first = trace.metrics().query("round == 1").set_index("client")
    assert first[["loss", "mae", "update_norm"]].values.tolist() == [[4, 4, 1], [16, 16, 2]]
    assert first.test_loss["ann"] == 0.25
    assert trace.client_values("train_client", round=2)["bo"]["update"][0].item() == 1.25
    assert trace.statistics("train_client", field="dense/kernel").nonfinite.sum() == 1
    (finding,) = trace.diagnose()
    assert (finding.kind, finding.round, list(finding.clients)) == ("nonfinite", 3, ["cy"])
    assert "in batch 0" in str(trace.first_nonfinite())
    assert "sqrt(y)" in trace.first_nonfinite().source.text


def test_an_absent_field_takes_its_default_and_an_unknown_one_is_skipped(edited):
    def change(members):
        members["notes.txt"] = b"from a later release"
        for step in members["records.json"]["runs"][0]["steps"]:
            del step["printed"]
            step["mood"] = "fine"

    steps = fl.load_trace(edited(change)).runs[0].steps
    assert {step.printed for step in steps} == {()}
