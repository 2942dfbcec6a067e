"""A run on disk: a NumPy archive with a JSON header, and no pickle. See docs/learning.md."""

import dataclasses
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.language import containers
from fedlab.records import atomic

FORMAT, VERSION = "fedlab-checkpoint", 1

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError)
_ODD_ARCHIVE = (NotImplementedError, RuntimeError, MemoryError, OSError)


@dataclasses.dataclass
class Progress:
    """All that a run has done. A client is its position in the data."""

    state: Any
    client_states: dict[int, Any] = dataclasses.field(default_factory=dict)
    cohorts: list[list[int]] = dataclasses.field(default_factory=list)
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)


class Checkpoint:
    """`settings` are what must not change between saving and resuming."""

    def __init__(
        self, path: Path, settings: dict[str, Any], state_type: Any, client_type: Any
    ) -> None:
        self.path, self._state_type, self._client_type = path, state_type, client_type
        for leaf in fl.structure.flatten(fl.StructType([state_type, client_type])):
            if not (isinstance(leaf, fl.TensorType) and leaf.dtype.kind in "biufc"):
                raise TypeError(f"A checkpoint holds NumPy numbers, but the state has {leaf}.")
        settings = settings | {"state": str(state_type), "client state": str(client_type)}
        self._settings = json.loads(json.dumps(settings, default=_as_json))
        path.parent.mkdir(parents=True, exist_ok=True)

    def save(self, progress: Progress) -> None:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self._settings,
            "clients_with_state": list(progress.client_states),
            "cohorts": progress.cohorts,
            "history": progress.history,
        }
        values = {f"client/{at}": state for at, state in progress.client_states.items()}
        with atomic.replacing(self.path) as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("header.json", json.dumps(header))
            for prefix, value in {"state": progress.state, **values}.items():
                leaves = fl.structure.flatten(containers.from_container([value], recursive=True))
                for index, leaf in enumerate(leaves):
                    with archive.open(f"{prefix}/{index}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(leaf), allow_pickle=False)

    def load(self) -> Progress:
        with self.path.open("rb") as stream:
            try:
                archive = zipfile.ZipFile(stream)
                header = json.loads(archive.read("header.json"))
                if (objection := self._objection(header)) is None:
                    return self._read(archive, header)
            except (*_DAMAGE, *_ODD_ARCHIVE) as error:
                objection = f"it is damaged, or is no fedlab checkpoint ({error})"
        raise ValueError(self.refusal(objection))

    def refusal(self, reason: str) -> str:
        return f"Cannot resume from {self.path}: {reason}. To start afresh, name another file."

    def _objection(self, header: Any) -> str | None:
        if header["format"] != FORMAT:
            return "it is no fedlab checkpoint"
        if header["version"] != VERSION:
            return (
                f"it has version {header['version']} of the format, and this fedlab reads {VERSION}"
            )
        for name, now in self._settings.items():
            then = header["settings"][name]
            if then == now:
                continue
            if isinstance(then, dict) and isinstance(now, dict):
                key = next(k for k in ("name", *now, *then) if then.get(k) != now.get(k))
                name, then, now = f"{name} {key}", then.get(key), now.get(key)
            return f"it was saved with {name} {then}, and this run has {now}"
        return None

    def _read(self, archive: zipfile.ZipFile, header: Any) -> Progress:
        cohorts, history = list(header["cohorts"]), list(map(dict, header["history"]))
        if not 0 < len(cohorts) == len(history):
            raise ValueError("its rounds do not add up")
        client_states = {
            int(at): _value(archive, f"client/{at}", self._client_type)
            for at in header["clients_with_state"]
        }
        return Progress(_value(archive, "state", self._state_type), client_states, cohorts, history)


def _value(archive: zipfile.ZipFile, prefix: str, value_type: Any) -> Any:
    leaves = []
    for index, leaf_type in enumerate(fl.structure.flatten(value_type)):
        name = f"{prefix}/{index}.npy"
        with archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            is_whole = not member.read()  # Reaching the end also checks the CRC.
        if not (is_whole and leaf_type.is_assignable_from(fl.TensorType(array.dtype, array.shape))):
            raise ValueError(f"{name} is not a {leaf_type}")
        leaves.append(array[()])
    packed = fl.structure.pack_sequence_as(value_type, leaves)
    return fl.types.type_to_py_container(packed, value_type)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
