import errno
import os
import sys
import threading
import zipfile

import pytest

import fedlab as fl
from fedlab.records import atomic
from tests.support.systems import full_disk, needs_symlinks


@pytest.fixture
def trace(kept_file):
    return fl.load_trace(kept_file)


@pytest.mark.parametrize("name", ["run", "lr0.1", "run.FEDTRACE", "東京 run.zip", "x" * 250])
def test_any_other_name_is_a_trace_file_under_that_name(trace, tmp_path, name):
    trace.save(str(tmp_path / name))
    assert os.listdir(tmp_path) == [name] and zipfile.is_zipfile(tmp_path / name)


def test_a_picture_suffix_points_to_the_pictures(trace, tmp_path):
    with pytest.raises(ValueError, match=r"trace\.timeline\(\)\.save"):
        trace.save(tmp_path / "run.PNG")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["run.fedtrace", "run.json"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_other(trace, tmp_path, monkeypatch, name, error):
    def fail(descriptor):
        raise error

    (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        trace.save(tmp_path / name)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "old"


@pytest.mark.parametrize("name", ["run.fedtrace", "run.html", "run.json", "tree.svg"])
def test_a_full_disk_names_the_file_wherever_the_write_stops(trace, tmp_path, name):
    file = tmp_path / name
    save = trace.tree().save if name == "tree.svg" else trace.save
    save(file)
    whole = file.read_bytes()
    # Graphviz numbers its links anew in each drawing, so a report's size varies a little.
    for room in (0, len(whole) // 2, len(whole) - (1000 if name == "run.html" else 30)):
        with pytest.raises(OSError) as caught, full_disk(room):
            save(file)
        assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(file))
        assert os.listdir(tmp_path) == [name] and file.read_bytes() == whole


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full.")
def test_a_full_device_is_named_too(trace):
    with pytest.raises(OSError, match="No space left on device: '/dev/full'"):
        trace.save("/dev/full")


def test_a_save_waits_a_moment_for_a_reader_and_then_says_what_to_do(trace, tmp_path, monkeypatch):
    file, replace = tmp_path / "run.fedtrace", os.replace
    file.write_bytes(b"old")

    def as_on_windows(draft, target):
        if not reader.closed:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(draft, target)

    if sys.platform != "win32":
        monkeypatch.setattr(os, "replace", as_on_windows)
    with file.open("rb") as reader:
        monkeypatch.setattr(atomic, "_IN_USE_SECONDS", 0.1)
        with pytest.raises(PermissionError, match=r"has the file open.*run\.fedtrace"):
            trace.save(file)
        assert os.listdir(tmp_path) == [file.name] and file.read_bytes() == b"old"
        monkeypatch.setattr(atomic, "_IN_USE_SECONDS", 60)
        threading.Timer(0.2, reader.close).start()
        trace.save(file)
    assert zipfile.is_zipfile(file)


def test_errors_name_the_users_path(trace, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.+run\.fedtrace"):
        trace.save(tmp_path / "nowhere" / "run.fedtrace")
    with pytest.raises(IsADirectoryError):
        trace.save(tmp_path)


@needs_symlinks
def test_a_link_and_a_private_mode_survive(trace, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    trace.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and len(fl.load_trace(tmp_path / "real").runs) == 3
    assert sys.platform == "win32" or (tmp_path / "real").stat().st_mode & 0o777 == 0o600
