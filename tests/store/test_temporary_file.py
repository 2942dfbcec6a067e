"""A large block is written in the background, and can be read at any time."""

import concurrent.futures
import errno
import os
import threading
import types

import numpy as np
import pytest

import fedlab as fl
from fedlab.records.captured.arrays import Block
from fedlab.records.store import temporary_file
from fedlab.records.store.temporary_file import TemporaryFile
from fedlab.records.tracefile.archive import RECENTLY_READ

# More arrays than one call of the system takes, an empty one, and one that spans two pieces.
ARRAYS = [np.full(at % 7, at, np.int16) for at in range(1500)] + [np.arange(1_500_000.0)]


def assert_read(stored):
    RECENTLY_READ.clear()
    for one, array in zip(stored, ARRAYS, strict=True):
        assert np.array_equal(one.read(), array)


@pytest.mark.parametrize("most_bytes", [2**30, 100_001])
def test_it_reads_the_same_before_and_after_it_is_written(most_bytes, monkeypatch):
    if write := getattr(os, "pwritev", None):  # The system may take only a part.
        monkeypatch.setattr(
            os, "pwritev", lambda fd, parts, at: min(most_bytes, write(fd, parts, at))
        )
    file, block, may_write = TemporaryFile(), Block(), threading.Event()
    before, stored = file.add("before", [b"abc"]), list(map(block.add, ARRAYS))
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(may_write.wait, 60)
        writing = file.begin_block(block, thread)
        assert_read(stored)
        may_write.set()
        writing.result()
    after = file.add("after", [b"xyz"])
    assert not file._unwritten
    assert_read(stored)
    assert (file.read(before), file.read(after)) == (b"abc", b"xyz")


def test_a_write_that_fails_later_is_announced_and_its_call_still_answers(monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(TemporaryFile, "_write_at", fail)
    vector = fl.TensorType(np.float32, [2**19])
    double = fl.python_computation(lambda x: 2 * x, vector, returns=vector)
    call = fl.federated_computation(
        lambda values: fl.federated_map(double, values), fl.type_at_clients(vector)
    )
    with (
        fl.trace(max_bytes=32 * 2**20, max_disk_bytes=2**30) as trace,
        pytest.warns(UserWarning, match=r"temporary file failed \(Input/output error\)"),
    ):
        for round in range(1, 6):
            call([np.full(2**19, round + client, np.float32) for client in range(2)])
    assert trace.client_values("lambda_1", round=1)[1][0] == 4
    assert trace.client_values("lambda_1", round=5)[1][0] == 12


def test_no_call_of_the_system_gets_2_gib_which_macos_refuses(monkeypatch):
    sizes = []

    def write(fd, parts, at):
        sizes.append(sum(map(len, parts)))
        return sizes[-1]

    monkeypatch.setattr(temporary_file, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(os, "pwritev", write, raising=False)
    block, chunk = Block(), bytes(2**24)
    for _ in range(200):
        block.add_bytes(chunk)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        TemporaryFile().begin_block(block, thread).result()
    assert sum(sizes) == block.size
    assert max(sizes) < 2**31


def test_on_windows_what_is_added_meanwhile_stays_in_its_place(monkeypatch):
    """After a Ctrl-C, a trace may not know that a block is still to be written."""
    monkeypatch.setattr(temporary_file, "sys", types.SimpleNamespace(platform="win32"))
    file, block, may_write = TemporaryFile(), Block(), threading.Event()
    stored = list(map(block.add, ARRAYS))
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(may_write.wait, 60)
        file.begin_block(block, thread)
        meanwhile = file.add("meanwhile", [b"abc"])
        may_write.set()
    after = file.add("after", [b"xyz"])
    assert (file.read(meanwhile), file.read(after)) == (b"abc", b"xyz")
    assert_read(stored)
