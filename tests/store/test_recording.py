"""`fl.trace(path=...)`."""

import contextlib
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import fedlab as fl
from fedlab.records.tracefile import archive, files
from tests.store.test_spill import MIB, anns, is_right
from tests.support.systems import full_disk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.fedtrace"


def unfinished(path):
    with pytest.warns(UserWarning, match="is not finished"):
        return fl.load_trace(path)


RECORDER = """
import sys, numpy as np
from fedlab.records.log import RunLog
from fedlab.traces import load_trace

log, [run] = RunLog(path=sys.argv[2]), load_trace(sys.argv[1]).runs
log.add(run)
print(flush=True)
input()
while True:
    log.add(run)
    print(flush=True)
"""


def test_another_process_reads_during_the_run_and_after_a_kill(spread, path, tmp_path):
    with fl.trace(path=tmp_path / "one"):
        spread(1)
    command = [sys.executable, "-c", RECORDER, tmp_path / "one", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert len(unfinished(path).runs) == 1
            process.stdin.write(b"\n")
            process.stdin.flush()
            for finished in range(2, 6):
                process.stdout.readline()
                assert len(unfinished(path).runs) >= finished
        finally:
            process.kill()
        finished += len(process.stdout.readlines())
    trace = unfinished(path)
    assert len(trace.runs) in (finished, finished + 1)
    assert all(is_right(anns(trace, run.round), 1) for run in trace.runs)


def test_a_file_that_ends_anywhere_has_every_call_that_ended_before(spread, path, tmp_path):
    ends = []
    with fl.trace(path=path):
        for round in (1, 2):
            spread(round)
            ends.append(path.stat().st_size)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as finished:
        assert finished.testzip() is None
        starts = [member.header_offset for member in finished.infolist()[1:]]
    for length in {start + step for start in starts for step in (0, 9, 35)} | {ends[1] - 1}:
        (tmp_path / "cut").write_bytes(whole[:length])
        assert len(unfinished(tmp_path / "cut").runs) == sum(end <= length for end in ends)


def test_a_file_that_ends_in_zeros_has_the_calls_before_them(spread, path, tmp_path):
    with fl.trace(path=path):
        spread(1)
        spread(2)
        content = path.read_bytes()
    for lost in (20, 2_000, 200_000):
        (tmp_path / "cut").write_bytes(content[:-lost] + bytes(lost))
        with pytest.warns(UserWarning, match="It has 1 whole call"):
            assert is_right(anns(fl.load_trace(tmp_path / "cut"), 1), 1)


def test_the_file_is_finished_when_the_block_fails_and_has_the_failure(spread, path):
    with pytest.raises(fl.ClientError), fl.trace(path=path) as live:
        spread(1, -1.0)
        spread(2, 13.0)
    loaded = fl.load_trace(path)
    assert loaded.diff(live) is None and loaded.events == live.events
    assert "unlucky" in loaded.runs[1].error and live.disk_bytes == path.stat().st_size


def test_the_file_has_the_line_of_the_first_nan(path):
    root = fl.tf_computation(lambda x: x**0.5, np.float32)
    with fl.trace(path=path):
        fl.federated_computation(lambda v: fl.federated_map(root, v), fl.type_at_clients(float))(
            [1.0, -1.0]
        )
        assert "x**0.5" in unfinished(path).first_nonfinite().source.text


def test_old_rounds_are_read_from_the_file_and_written_nowhere_else(spread, path):
    with fl.trace(path=path, max_bytes=4 * MIB) as live:
        for round in range(1, 11):
            spread(round)
    assert live.disk_bytes == path.stat().st_size and live.held_bytes <= 4 * MIB
    assert is_right(live.replay("train", "ann", round=2)["update"], 2)


def test_an_earlier_trace_is_renamed_and_any_other_file_is_refused(spread, path, tmp_path):
    path.touch()
    for round, aside in ((1, None), (2, "run.1.fedtrace"), (3, "run.2.fedtrace")):
        said = pytest.warns(UserWarning, match=aside) if aside else contextlib.nullcontext()
        with said, fl.trace(path=path):
            spread(round)
    for round, name in enumerate(["run.1.fedtrace", "run.2.fedtrace", "run.fedtrace"], 1):
        assert is_right(anns(fl.load_trace(tmp_path / name), 1), round)
    (tmp_path / "notes").write_bytes(b"mine")
    for given, error, text in [
        (tmp_path / "notes", FileExistsError, "not a trace"),
        (tmp_path, IsADirectoryError, "directory"),
        (tmp_path / "nowhere" / "run", FileNotFoundError, "nowhere"),
        (tmp_path / "run.html", ValueError, "trace.save"),
        (3, TypeError, "`path`"),
    ]:
        with pytest.raises(error, match=text), fl.trace(path=given):
            pass
    with pytest.raises(ValueError, match="max_disk_bytes"), fl.trace(path=path, max_disk_bytes=0):
        pass
    assert (tmp_path / "notes").read_bytes() == b"mine" and len(os.listdir(tmp_path)) == 4


def test_a_full_disk_ends_the_recording_and_not_the_run(spread, path):
    with (
        pytest.warns(
            UserWarning, match=r"ends before round 3 of one_round.*File too large"
        ) as said,
        full_disk(3 * 2**19),
        fl.trace(path=path) as live,
    ):
        for round in range(1, 6):
            spread(round)
    assert len(said) == 1 and is_right(anns(live, 4), 4)
    loaded = unfinished(path)
    assert len(loaded.runs) == 2 and is_right(anns(loaded, 2), 2)


def test_a_disk_that_is_full_from_the_start_lets_the_run_begin(spread, path):
    with (
        pytest.warns(UserWarning, match=r"Nothing is recorded to .*run\.fedtrace"),
        full_disk(10),
        fl.trace(path=path) as live,
    ):
        spread(1)
    assert is_right(anns(live, 1), 1)


def test_at_the_cap_the_file_goes_on_with_summaries_and_evidence(spread, path):
    with (
        pytest.warns(UserWarning, match="lacks the values of round 12 of.*max_disk_bytes"),
        fl.trace(path=path, max_disk_bytes=8 * MIB),
    ):
        for round in range(1, 15):
            spread(round, -1.0 if round == 13 else 4.0)
    loaded = fl.load_trace(path)
    assert path.stat().st_size <= 8 * MIB and is_right(anns(loaded, 2), 2)
    assert loaded.statistics("train", field="update", round=14)["min"].tolist() == [15, 16]
    assert loaded.client_values("train", inputs=True, round=13, clients=["bo"])["bo"]["x"] == -1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not delete an open file.")
def test_a_file_that_is_deleted_is_not_recorded_to_in_silence(spread, path):
    with fl.trace(path=path):
        path.unlink()
        with pytest.warns(UserWarning, match="deleted or replaced"):
            spread(1)


def test_a_call_whose_writing_is_interrupted_is_written_later(spread, path, monkeypatch):
    add = archive.Archive.add

    def interrupted(self, name, *args, **options):
        if name == "2/call.json":
            monkeypatch.undo()
            raise KeyboardInterrupt
        return add(self, name, *args, **options)

    monkeypatch.setattr(archive.Archive, "add", interrupted)
    with pytest.raises(KeyboardInterrupt), fl.trace(path=path) as live:
        spread(1)
        spread(2, -1.0)
    assert len(live.runs) == 2 and fl.load_trace(path).diff(live) is None


@pytest.fixture
def as_large(monkeypatch):
    """Every file is then opened as a large one is. Gives the members that were read."""
    monkeypatch.setattr(files, "_SMALL_FILE", 0)
    monkeypatch.setattr(archive, "PIECE_BYTES", 2**16)
    read, names = archive.Archive.read, []
    monkeypatch.setattr(
        archive.Archive,
        "read",
        lambda self, member: names.append(member.name) or read(self, member),
    )
    return names


def test_a_large_file_is_read_as_far_as_it_is_asked(spread, path, as_large):
    with fl.trace(path=path) as live:
        for round in range(1, 5):
            with contextlib.suppress(fl.ClientError):
                spread(round, {3: -1.0, 4: 13.0}.get(round, 4.0))
    loaded = fl.load_trace(path)
    assert [run.round for run in loaded.runs if run.events] == [1, 2, 3, 4]
    assert {name.rpartition("/")[2] for name in as_large} == {
        *("fedtrace.json", "call.json", "dropped.json")
    }
    as_large.clear()
    assert repr(loaded) == repr(live)
    assert {name[:2] for name in as_large} == {"3/", "4/"}  # The first NaN, and the call drawn.
    as_large.clear()
    assert is_right(anns(loaded, 2), 2)
    assert {name[:2] for name in as_large} == {"2/"}
    assert sum("tensors" in name for name in as_large) <= 4  # Of 10.
    as_large.clear()
    assert loaded.first_nonfinite().round == 3 and loaded.dropped_events == 0
    assert loaded.client_table("train", field="update").shape == (4, 2)
    assert [
        name for name in as_large if "tensors" in name or "events" in name if name[0] != "3"
    ] == []
    assert loaded.diff(live) is None and loaded.events == live.events
    for draw in (repr, lambda trace: trace.calls(1).text, lambda trace: trace.timeline().text):
        assert draw(loaded).splitlines()[:3] == draw(live).splitlines()[:3]
    if sys.platform != "win32":
        loaded.save(path)
        assert fl.load_trace(path).diff(loaded) is None


def test_damage_in_a_large_file_is_named_when_it_is_met(spread, path, as_large):
    with fl.trace(path=path):
        spread(1)
        spread(2)
    with zipfile.ZipFile(path) as finished, path.open("r+b") as stream:
        stream.seek(finished.getinfo("2/tensors.0").header_offset + 1000)
        stream.write(b"\xff")
    loaded = fl.load_trace(path)
    assert is_right(anns(loaded, 1), 1)
    with pytest.raises(ValueError, match=r"run\.fedtrace' is damaged \(2/tensors\.0 has changed"):
        loaded.server_value("model", round=2)
