"""The IDX files in which MNIST and Fashion-MNIST are published."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from fedlab.datasets.columns import Array

MAX_BYTES = 10**9


def read_folder(folder: Path, split: str) -> tuple[Array, Array]:
    """The images and labels of `train` or `test`."""
    if not folder.is_dir():
        fault = "is a file" if folder.exists() else "does not exist"
        raise FileNotFoundError(
            f"`folder` must be the folder with the IDX files, but {folder} {fault}."
        )
    prefix = "train" if split == "train" else "t10k"
    image_file, label_file = (
        _find(folder, f"{prefix}-images", 3),
        _find(folder, f"{prefix}-labels", 1),
    )
    images, labels = _read(image_file, 3), _read(label_file, 1)
    if len(images) != len(labels):
        raise ValueError(
            f"{image_file} has {len(images):,} images, but {label_file.name} has "
            f"{len(labels):,} labels. Use two files of the same data set."
        )
    return images, labels


def _find(folder: Path, stem: str, rank: int) -> Path:
    # Some unpackers turn the last hyphen into a dot.
    for name in (f"{stem}{mark}idx{rank}-ubyte{end}" for end in ("", ".gz") for mark in "-."):
        if (folder / name).is_file():
            return folder / name
    # An archive unpacks into a folder of its own, and torchvision keeps the files in MNIST/raw.
    below = (file for depth in ("*", "*/raw") for file in folder.glob(f"{depth}/{stem}?idx*"))
    hint = next((f" There is one in {file.parent}." for file in below), "")
    raise FileNotFoundError(
        f"There is no {stem}-idx{rank}-ubyte, gzipped or not, in {folder}.{hint}"
    )


def _read(path: Path, rank: int) -> Array:
    with path.open("rb") as raw:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"  # Browsers unpack a file and keep its name.
        stream = gzip.GzipFile(fileobj=raw) if zipped else raw
        try:
            head = stream.read(4 + 4 * rank)
            if len(head) < 4 + 4 * rank or head[:4] != bytes([0, 0, 8, rank]):
                kind = "images" if rank == 3 else "labels"
                raise ValueError(f"{path} is not an IDX file of {kind}: it begins {head!r}.")
            shape = struct.unpack(f">{rank}I", head[4:])
            size = math.prod(shape)
            if size > MAX_BYTES:
                raise ValueError(
                    f"The header of {path} gives {size:,} bytes, but the limit is {MAX_BYTES:,}."
                )
            body = stream.read(size + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{path} is cut short or damaged ({error}). Download it again."
            ) from None
    if len(body) != size:
        fault = "is cut short" if len(body) < size else "goes on after its end"
        raise ValueError(f"{path} {fault}: its header gives {size:,} bytes. Download it again.")
    return np.frombuffer(body, np.uint8).reshape(shape)
