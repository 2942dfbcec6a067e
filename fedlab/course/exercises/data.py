"""Your own data."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Function,
    Mistake,
    context_with,
    expect,
    expect_close,
    expect_rows_stayed,
    is_close,
    show,
    traced,
)

_MESSY = """\
Clinic;Dose;Falls
Bern;unknown;2
Bern;0,5;
Cork;4,5;0
Bern;1,75;4
Cork;2;
Cork;4,5;0
Total;13,25;6
"""
# Two patients may have equal rows.
_TIDY = [("Bern", 0.5, 0), ("Bern", 1.75, 4), ("Cork", 4.5, 0), ("Cork", 2, 0), ("Cork", 4.5, 0)]
_SIZES = {"Bern": 7, "Cork": 45, "Oslo": 12}


def load(answer: Function) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "another.csv")
        path.write_text(_MESSY, "utf-8")
        try:
            # A notice of dropped rows would be about this file, which the student never sees.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                data = answer(path)
        except ValueError as error:
            if not str(error).startswith(str(path)):
                raise
            raise Mistake(str(error).replace(str(path), "In the check's file")) from None
    expect(isinstance(data, fl.datasets.ClientData), f"Return the `ClientData`. Got {show(data)}.")
    expect("Total" not in data, "The row of totals has become a clinic, named `Total`.")
    expect(
        set(data) <= {"Bern", "Cork"},
        f"The clients are {show(list(data))}, but the check's file has Bern and Cork. Read the "
        "`path` that you are given, with a client for each clinic.",
    )
    rows = [
        {"clinic": clinic, **{name.lower(): value for name, value in row.items()}}
        for clinic, dataset in data.items()
        for row in dataset.as_numpy_iterator()
    ]
    for column in ("Dose", "Falls"):
        expect(column.lower() in rows[0], f"The column `{column}` is gone. Keep it.")
        expect(
            not isinstance(rows[0][column.lower()], bytes),
            f"`{column}` was read as text, which a model cannot use. It should be numbers.",
        )
    got = [(row["clinic"], row["dose"], row["falls"]) for row in rows]
    expect(len(got) <= len(_TIDY), "A patient whose dose is `unknown` was given one, and kept.")
    expect(
        {0.5, 2} & {dose for _, dose, _ in got},
        "The patients with a blank under `Falls` are gone. That blank is not like an unknown dose.",
    )
    expect(sorted(got) == sorted(_TIDY), f"It read {show(got)}, and should read {show(_TIDY)}.")
    return "Each kind of gap was read as what it means."


def mean_features(answer: Function) -> str:
    traces, results = [], []
    for scale in (1, 10):
        clinics, features = _clinics(scale)
        backend = fl.datasets.ClientDataBackend(rows=clinics)
        with _serving(backend):
            got, trace = traced(answer, backend.descriptor("rows"))
        traces.append(trace)
        results.append((got, features))
    expect(trace.runs, "It called no computation, so it cannot have asked the check's clinics.")
    few, many = traces
    expect_rows_stayed(
        few, many, _SIZES, "Work out what a mean needs from each clinic, and send only that."
    )
    for got, features in results:
        expect(
            not is_close(got, np.mean([rows.mean(axis=0) for rows in features], axis=0)),
            "This is the mean of the clinics' means, so a small clinic counts as much as a large "
            "one.",
        )
        expect_close(
            got,
            np.concatenate(features).mean(axis=0),
            "For the check's clinics",
            "Each patient should count once, also in a last batch that is not full.",
        )
    return "With ten times the patients, no clinic sent a byte more."


def splitting(answer: type) -> str:
    clinics, features = _clinics(scale=10)
    everyone = {name: set(rows[:, 0]) for name, rows in zip(clinics, features, strict=True)}
    backend = answer(clinics)
    expect(isinstance(backend, fl.framework.DataBackend), "It should subclass `DataBackend`.")
    train, test = (_ages_served(backend, clinics, part) for part in ("train", "test"))
    for name, own in everyone.items():
        expect(
            not (both := train[name] & test[name]),
            f"{len(both)} of the {len(own)} patients of {name} are under both `train/{name}` and "
            f"`test/{name}`, so the model would be tested on rows that it has seen.",
        )
        expect(
            train[name] | test[name] == own,
            f"`train/{name}` and `test/{name}` together should be the {len(own)} patients of "
            f"{name}, but have {len((train[name] | test[name]) & own)} of them.",
        )
        expect(
            0.1 <= len(test[name]) / len(own) <= 0.3,
            f"`test/{name}` has {len(test[name])} of {len(own)} patients, not about a fifth.",
        )
    held_out, patients = (sum(map(len, part.values())) for part in (test, everyone))
    expect(
        0.15 <= held_out / patients <= 0.26,
        f"It holds out {held_out} of all {patients} patients, not about a fifth.",
    )
    expect(
        all(_ages_served(again, clinics, "test") == test for again in (backend, answer(clinics))),
        "Asked again, or made anew, it holds out other patients, whom the model was trained on.",
    )
    return "Every patient is in one part, and in the same one after a restart."


def _clinics(scale: int) -> tuple[Any, list[Any]]:
    """Clinics in batches, and each one's features. No two patients have the same age."""
    sizes = {name: size * scale for name, size in _SIZES.items()}
    count = sum(sizes.values())
    rng = np.random.default_rng(0)
    columns = {
        "age": np.linspace(20, 90, count, dtype=np.float32),
        "dose": rng.uniform(1, 4, count).astype(np.float32),
        "pulse": rng.uniform(55, 100, count).astype(np.float32),
    }
    owners = np.repeat(list(sizes), list(sizes.values()))
    rows = fl.datasets.from_arrays({**columns, "y": np.arange(count) % 2}, client_ids=owners)
    features = np.stack(list(columns.values()), axis=1)
    return rows.batches(32), [features[owners == name] for name in sizes]


def _serving(backend: Any) -> Any:
    """A context whose clients load from `backend`, as a worker's do."""
    return context_with(lambda leaf: fl.framework.DataExecutor(leaf, backend), None)


def _ages_served(backend: Any, clinics: Any, part: str) -> dict[str, set[float]]:
    batches = fl.SequenceType(clinics.element_type)
    serve = fl.federated_computation(lambda x: x, fl.type_at_clients(batches))
    uris = {name: f"{part}/{name}" for name in clinics}
    with _serving(backend):
        served = serve(fl.framework.CreateDataDescriptor(uris, batches))
    ages = {
        name: [age for features, _ in dataset.as_numpy_iterator() for age in features[:, 0]]
        for name, dataset in served.items()
    }
    for name, own in ages.items():
        expect(len(own) == len(set(own)), f"`{uris[name]}` gives a patient more than once.")
    return {name: set(own) for name, own in ages.items()}
