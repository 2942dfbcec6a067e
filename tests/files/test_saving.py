import errno
import os
import zipfile

import pytest

import fedlab as fl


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


def test_errors_name_the_users_path(trace, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/run\.fedtrace"):
        trace.save(tmp_path / "nowhere" / "run.fedtrace")
    with pytest.raises(IsADirectoryError):
        trace.save(tmp_path)


def test_a_link_and_a_private_mode_survive(trace, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    trace.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and len(fl.load_trace(tmp_path / "real").runs) == 3
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
