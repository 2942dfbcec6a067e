import contextlib
import gzip
import io
import os
import pickle
import random
import warnings
import zipfile

import numpy as np
import pytest

import fedlab as fl
from fedlab.records.tracefile.files import TraceFileError
from fedlab.views import chrome


def refusal(path, **options):
    with pytest.raises(TraceFileError) as caught:
        fl.load_trace(path, **options)
    message = str(caught.value)
    assert isinstance(caught.value, ValueError) and message.isprintable() and path.name in message
    return message


def other_zip():
    np.savez(buffer := io.BytesIO(), weights=np.zeros(3))
    return buffer.getvalue()


FOREIGN = {
    "empty": b"",
    "pickle": pickle.dumps({"runs": []}),
    "HTML report": b"<!DOCTYPE html><html>",
    "Chrome trace": chrome.MARK,
    "gzip": gzip.compress(b"PK"),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1",
    "zip archive of something else": other_zip(),
    "not a .fedtrace file": b"round,loss\n",
}


@pytest.mark.parametrize("cause", FOREIGN)
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, cause):
    (tmp_path / "a").write_bytes(FOREIGN[cause])
    assert cause in refusal(tmp_path / "a").replace(str(tmp_path), "")


def test_what_is_no_file(tmp_path):
    assert "is a folder" in refusal(tmp_path)
    if hasattr(os, "mkfifo"):  # Windows has none.
        os.mkfifo(tmp_path / "a")
        assert "is a pipe" in refusal(tmp_path / "a")
    with pytest.raises(FileNotFoundError):
        fl.load_trace(tmp_path / "b")


@pytest.mark.parametrize("length", [1, 30, 5000, -1])
def test_a_file_that_is_cut_short(kept_file, tmp_path, length):
    (tmp_path / "a").write_bytes(kept_file.read_bytes()[:length])
    assert "is truncated" in refusal(tmp_path / "a")


def test_a_newer_version_is_refused_whatever_else_has_changed(edited):
    def change(members):
        members["fedtrace.json"]["version"] = 3
        del members["records.json"]

    assert "version 3" in refusal(edited(change))


def test_an_oversized_file_is_refused_before_it_is_inflated(edited, monkeypatch):
    path = edited(
        lambda m: m.update({"values.bin": m["values.bin"] + bytes(2**23)}), zipfile.ZIP_DEFLATED
    )
    assert len(fl.load_trace(path).runs) == 3
    opened, really_open = [], zipfile.ZipFile.open

    def open_member(archive, member):
        opened.append(member.filename)
        return really_open(archive, member)

    monkeypatch.setattr(zipfile.ZipFile, "open", open_member)
    assert "raise max_bytes" in refusal(path, max_bytes=2**23)
    assert opened == ["fedtrace.json"]


def test_a_few_bytes_cannot_claim_millions_of_clients(edited):
    run = {"name": "f", "clients": {"count": 10**8}}
    assert "too large" in refusal(edited(lambda m: m["records.json"].update(runs=[run])))


@pytest.mark.parametrize(
    ("cap", "error"), [("1G", TypeError), (0, ValueError), (np.nan, ValueError)]
)
def test_a_bad_cap(kept_file, cap, error):
    with pytest.raises(error, match=r"^`max_bytes`"):
        fl.load_trace(kept_file, max_bytes=cap)


def first(members, plural):
    return members["records.json"]["runs"][0][plural][0]


DAMAGE = {
    "'values.bin' is missing": lambda m: m.pop("values.bin"),
    "expected a whole number": lambda m: m.update({"values.bin": b""}),
    "recursion": lambda m: m.update({"records.json": b"[" * 100_000}),
    "steps: start: expected a number": lambda m: first(m, "steps").update(start=float("nan")),
    "steps: name: expected": lambda m: first(m, "steps").update(name=["\x1b"]),
    "not an earlier call": lambda m: first(m, "steps").update(parent=first(m, "steps")["id"]),
    "not an earlier event": lambda m: first(m, "events").update(parent=first(m, "events")["id"]),
    "unknown step": lambda m: first(m, "events").update(step=-5),
    "an index into": lambda m: first(m, "events").update(thread=-1),
    "a row for each client": lambda m: m["records.json"]["runs"][0].update(clients={"count": 9}),
    "has an unknown format": lambda m: m["records.json"]["pools"]["types"].insert(
        0, {"struct": [], "container": "os.system"}
    ),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named(edited, cause):
    message = refusal(edited(DAMAGE[cause]))
    assert "is damaged" in message and cause in message


SEEDS = range(int(os.environ.get("FEDLAB_FUZZ", 24)))


def test_a_changed_byte_is_refused_or_changes_nothing(kept_file, tmp_path):
    whole, original = kept_file.read_bytes(), fl.load_trace(kept_file)
    refused = 0
    for seed in SEEDS:
        content, choose = bytearray(whole), random.Random(seed)
        # Most of what is not under a checksum is in the directory, at the end.
        content[choose.randrange(-250 if seed % 2 else -len(whole), 0)] ^= choose.randrange(1, 256)
        (tmp_path / "a").write_bytes(content)
        try:
            assert fl.load_trace(tmp_path / "a").diff(original) is None
        except TraceFileError:
            refused += 1
    assert refused > len(SEEDS) / 3


def mutate(node, choose):
    """Walks down at random, and there deletes a value or puts another in its place."""
    while True:
        key = choose.choice(list(node) if isinstance(node, dict) else range(len(node)))
        value = node[key]
        if not (value and isinstance(value, dict | list) and choose.random() < 0.93):
            break
        node = value
    alike = {int: [0, 1, 2, 5, -1, 2**40], float: [0.0, 9e10], bool: [not value]}
    alike[str] = ["", "<\ud800", "call", "aggregate", "clients", "server", "string", "failed"]
    node[key] = choose.choice([*alike.get(type(value), []) * 3, None, [], {}])
    if choose.random() < 0.1:
        del node[key]


def ask_everything(trace):
    for run in trace.runs:
        for view in (trace.tree, trace.placements, trace.calls, trace.timeline, trace.server_view):
            assert view(round=run.round).text
    assert repr(trace) and repr(trace.first_nonfinite()) and list(chrome.entries(trace.runs))
    trace.traffic()
    assert trace.diff(trace) is None
    for ask in (trace.client_values, trace.client_table, trace.outliers, trace.heatmap):
        try:
            ask("train")
        except (ValueError, fl.MissingValueError) as error:
            assert "train" in str(error) or "empty" in str(error)  # One of our own refusals.


def test_a_changed_record_is_refused_or_breaks_nothing(edited):
    opened = 0
    for seed in SEEDS:
        choose = random.Random(seed)

        def change(members, choose=choose):
            records = members["records.json"]
            for run in records["runs"]:
                del run["events"][20:]  # They would take most of the time.
            mutate(records[choose.choice(["runs", "runs", "pools"])], choose)

        with contextlib.suppress(TraceFileError), warnings.catch_warnings(action="ignore"):
            ask_everything(fl.load_trace(edited(change)))
            opened += 1
    assert 0 < opened < len(SEEDS)
