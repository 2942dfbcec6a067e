"""A run on disk: a NumPy archive with a JSON header, and no pickle. See docs/learning.md."""

import dataclasses
import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.language import faults
from fedlab.language.type_system import containers
from fedlab.learning import clients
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
    noise_salt: int | None = None
    rounds_allowed: int = 0


class Checkpoint:
    """`settings` are what must not change between saving and resuming."""

    def __init__(
        self,
        path: Path,
        data: Mapping[Hashable, Any],
        settings: dict[str, Any],
        state_type: Any,
        client_type: Any,
        fingerprint: Callable[[Any], str | None],
    ) -> None:
        self.path, self._state_type, self._client_type = path, state_type, client_type
        self._data, self._labels, self._fingerprint = data, list(data), fingerprint
        self._fingerprints: dict[int, str | None] = {}
        self._calls: int | None = None
        for component in fl.structure.flatten(fl.StructType([state_type, client_type])):
            if not (isinstance(component, fl.TensorType) and component.dtype.kind in "biufc"):
                raise TypeError(
                    f"A checkpoint can hold only numbers, but the state has {component}."
                )
        digest = hashlib.sha256(json.dumps(list(map(str, data))).encode()).hexdigest()
        settings = settings | {
            "clients": f"{len(data)} (labels {digest[:16]})",
            "state_type": str(state_type),
            "client_state_type": str(client_type),
        }
        self._settings = json.loads(json.dumps(settings, default=_as_json))
        path.parent.mkdir(parents=True, exist_ok=True)

    def save(self, progress: Progress) -> None:
        for at in set(progress.cohorts[-1]) - self._fingerprints.keys():
            self._fingerprints[at] = self._fingerprint_at(at)
        plan = faults.current()
        header = {
            "format": FORMAT,
            "version": VERSION,
            "settings": self._settings,
            "clients_with_state": list(progress.client_states),
            "cohorts": progress.cohorts,
            "history": progress.history,
            "fingerprints": self._fingerprints,
            "noise_salt": progress.noise_salt,
            "rounds_allowed": progress.rounds_allowed,
            "calls_with_faults": plan.calls if plan else None,
        }
        values = {f"client/{at}": state for at, state in progress.client_states.items()}
        with atomic.replacing(self.path) as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("header.json", json.dumps(header))
            for prefix, value in {"state": progress.state, **values}.items():
                components = fl.structure.flatten(
                    containers.from_container([value], recursive=True)
                )
                for index, component in enumerate(components):
                    with archive.open(f"{prefix}/{index}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(component), allow_pickle=False)

    def resume(self) -> Progress:
        """What was saved. An `fl.faults` block goes on from where it was, too."""
        with self.path.open("rb") as stream:
            try:
                archive = zipfile.ZipFile(stream)
                header = json.loads(archive.read("header.json"))
                if (objection := self._objection(header)) is None:
                    progress = self._read(archive, header)
            except (*_DAMAGE, *_ODD_ARCHIVE) as error:
                objection = f"it is damaged, or is no fedlab checkpoint ({error})"
        if objection:
            raise ValueError(self.refusal(objection))
        for at, then in self._fingerprints.items():
            if then and self._fingerprint_at(at) not in (then, None):
                raise ValueError(self.refusal(f"the data of {self._labels[at]!r} has changed"))
        if (plan := faults.current()) and self._calls is not None:
            plan.go_on_from(self._calls, [self._labels[at] for at in self._fingerprints])
        return progress

    def _fingerprint_at(self, at: int) -> str | None:
        return self._fingerprint(clients.dataset_of(self._data, self._labels[at]))

    def refusal(self, reason: str) -> str:
        return f"Cannot resume from {self.path}: {reason}. To start afresh, name another file."

    def _objection(self, header: Any) -> str | None:
        if header["format"] != FORMAT:
            return "it is no fedlab checkpoint"
        if header["version"] != VERSION:
            return (
                f"it has version {header['version']} of the format, and this fedlab reads {VERSION}"
            )
        return _difference(header["settings"], self._settings)

    def _read(self, archive: zipfile.ZipFile, header: Any) -> Progress:
        cohorts, history = list(header["cohorts"]), list(map(dict, header["history"]))
        if not 0 < len(cohorts) == len(history):
            raise ValueError("its rounds do not add up")
        self._fingerprints = {
            at: header["fingerprints"][str(at)] for cohort in cohorts for at in cohort
        }
        self._calls = header["calls_with_faults"]
        client_states = {
            int(at): _value(archive, f"client/{at}", self._client_type)
            for at in header["clients_with_state"]
        }
        state = _value(archive, "state", self._state_type)
        # The first release wrote neither of these.
        salt, allowed = header.get("noise_salt"), int(header.get("rounds_allowed", 0))
        salt = None if salt is None else int(salt)
        return Progress(state, client_states, cohorts, history, salt, allowed)


def _difference(then: Any, now: Any, name: str = "") -> str | None:
    """A setting that only one side has is passed over: a new Keras may add or drop options."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return None if then == now else f"it was saved with{name} {then}, and this run has {now}"
    shared = [key for key in ("name", *now) if key in then and key in now]
    found = (_difference(then[key], now[key], f"{name} {key}") for key in shared)
    return next(filter(None, found), None)


def _value(archive: zipfile.ZipFile, prefix: str, value_type: Any) -> Any:
    components = []
    for index, leaf_type in enumerate(fl.structure.flatten(value_type)):
        name = f"{prefix}/{index}.npy"
        with archive.open(name) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            is_whole = not member.read()  # Reaching the end also checks the CRC.
        if not (is_whole and leaf_type.is_assignable_from(fl.TensorType(array.dtype, array.shape))):
            raise ValueError(f"{name} is not a {leaf_type}")
        components.append(array[()])
    packed = fl.structure.pack_sequence_as(value_type, components)
    return fl.types.type_to_py_container(packed, value_type)


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__
