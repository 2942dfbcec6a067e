import gzip
import struct
import sys
import types

import numpy as np
import pytest

from fedlab import datasets

PIXELS = np.arange(4 * 28 * 28).reshape(4, 28, 28).astype(np.uint8)
LABELS = np.array([3, 1, 4, 1], np.uint8)


def idx(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


def check(data):
    assert str(data.element_type) == "<x=float32[28,28],y=int32>"
    x, y = data.batches(9)["client_0"].get_single_element()
    np.testing.assert_allclose(x, PIXELS / 255, rtol=1e-6)
    assert y.numpy().tolist() == LABELS.tolist()


def test_digits():
    data = datasets.digits()
    assert len(data) == 10 and sum(data.sizes.values()) == 1797
    assert str(data.element_type) == "<x=float32[64],y=int32>"
    x, _ = data.batches(200)["client_0"].get_single_element()
    assert (np.min(x), np.max(x)) == (0, 1)


@pytest.mark.parametrize(
    ("split", "name", "pack"),
    [
        ("train", "train-{}-idx{}-ubyte.gz", gzip.compress),
        ("train", "train-{}-idx{}-ubyte.gz", bytes),
        ("test", "t10k-{}.idx{}-ubyte", bytes),
    ],
)
def test_idx_files(tmp_path, split, name, pack):
    (tmp_path / name.format("images", 3)).write_bytes(pack(idx(PIXELS)))
    (tmp_path / name.format("labels", 1)).write_bytes(pack(idx(LABELS)))
    check(datasets.mnist(1, split=split, folder=tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no train-images-idx3-ubyte"),
        (b"<html>Not found</html>", "not an IDX file of images"),
        (idx(LABELS), "not an IDX file of images"),
        (idx(PIXELS)[:-1], "cut short"),
        (gzip.compress(idx(PIXELS))[:-20], "cut short"),
        (idx(PIXELS) + b"!", "goes on after"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "the limit is"),
        (idx(PIXELS[:3]), "3 images.*4 labels"),
    ],
    ids=range(8),
)
def test_bad_idx_files(tmp_path, content, message):
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    if content:
        (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        datasets.fashion_mnist(1, folder=tmp_path)


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_through_keras(monkeypatch, name):
    def offline():
        raise Exception("URL fetch failure")

    loader = types.SimpleNamespace(load_data=lambda: ((PIXELS, LABELS), (PIXELS[:2], LABELS[:2])))
    monkeypatch.setitem(sys.modules, "keras.datasets", types.SimpleNamespace(**{name: loader}))
    load = getattr(datasets, name)
    check(load(1))
    assert load(1, split="test").sizes == {"client_0": 2}
    loader.load_data = offline
    with pytest.raises(OSError, match=r"URL fetch failure\n.*folder="):
        load()


def test_the_wrong_folder_is_told_from_missing_files(tmp_path):
    images = tmp_path / "MNIST" / "raw" / "train-images-idx3-ubyte"
    images.parent.mkdir(parents=True)
    images.write_bytes(idx(PIXELS))
    faults = {tmp_path: "one in .*raw", images: "is a file", tmp_path / "x": "does not exist"}
    for folder, message in faults.items():
        with pytest.raises(FileNotFoundError, match=message):
            datasets.mnist(folder=folder)


def test_digits_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(ImportError, match=r"pip install scikit-learn.*\[lab\]"):
        datasets.digits()
