import collections
import dataclasses
import io
import json

import pytest

from fedlab.views import chrome


def exported(*runs):
    chrome.write(runs, stream := io.BytesIO())
    by_phase = collections.defaultdict(list)
    for entry in json.loads(stream.getvalue())["traceEvents"]:
        by_phase[entry["ph"]].append(entry)
    return by_phase


def check_nesting(spans):
    open_ends = collections.defaultdict(list)
    for span in sorted(spans, key=lambda span: span["ts"]):
        ends, end = open_ends[span["pid"], span["tid"]], span["ts"] + span["dur"]
        while ends and ends[-1] <= span["ts"]:
            ends.pop()
        assert span["dur"] >= 0 and (not ends or end <= ends[-1])
        ends.append(end)


@pytest.mark.parametrize("name", ["workers", "failed", "nested", "reference"])
def test_every_record_is_one_nested_span_on_a_named_track(call, name):
    run = call(name)
    found = exported(run)
    assert len(found["X"]) == 1 + len(run.spans) + len(run.steps) + len(run.events)
    check_nesting(found["X"])
    named = {(e["pid"], e["tid"]) for e in found["M"] if e["name"] == "thread_name"}
    assert named == {(span["pid"], span["tid"]) for span in found["X"]}


def test_calls_share_tracks_unless_they_overlap(call):
    def program_tracks(*runs):
        spans = exported(*runs)["X"]
        check_nesting(spans)
        return len({span["tid"] for span in spans if span["cat"] == "call"})

    run = call("three")
    assert program_tracks(run, call("failed")) == 1
    assert program_tracks(run, dataclasses.replace(run, start=run.start - 1)) == 2


def test_an_arrow_leads_from_each_request_to_its_worker(call):
    run = call("workers")
    found = exported(run)
    names = {e["pid"]: e["args"]["name"] for e in found["M"] if e["name"] == "process_name"}
    starts = {(span["tid"], span["ts"]) for span in found["X"]}
    for tail, head in zip(found["s"], found["f"], strict=True):
        assert tail["id"] == head["id"] and tail["ts"] <= head["ts"]
        assert {(tail["tid"], tail["ts"]), (head["tid"], head["ts"])} <= starts
    crossings = {
        (names[s["pid"]], names[f["pid"]]) for s, f in zip(found["s"], found["f"], strict=True)
    }
    assert crossings == {("driver", "worker 0"), ("driver", "worker 1")}


def test_a_failed_step_names_its_clients(call):
    [step] = [span for span in exported(call("failed"))["X"] if span["name"] == "✗ train"]
    assert step["args"]["failed on"] == "client 'bo'" and "negative" in step["args"]["error"]


def test_no_calls():
    assert not exported()["X"]
