"""A run that turns to NaN. An answer is tried on metrics and on traces that are made here."""

import functools
import warnings
from typing import Any

import numpy as np
import pandas as pd

import fedlab as fl
from fedlab.course.judging import Function, expect, show
from fedlab.graphs import tf
from fedlab.records.log import RunLog
from fedlab.tracing import sessions

_CLIENTS = ["ash", "beech", "cedar", "elm", "fir", "oak"]
_BATCH, _ROWS = 4, 16


def _metrics(round: int, client: str, is_fatal: bool) -> pd.DataFrame:
    """The updates shrink fast, so the outlier is no larger than a normal update of round 1."""
    rng = np.random.default_rng(round)
    table = pd.MultiIndex.from_product([range(1, 13), _CLIENTS], names=["round", "client"])
    rows = table.to_frame(index=False)
    norms = 0.5 ** rows["round"] * rng.uniform(0.8, 1.2, len(rows))
    norms[(rows["round"] == round) & (rows.client == client)] *= 20
    if is_fatal:
        norms[rows["round"] > round] *= 1e6
        norms[(rows["round"] == round + 1) & (rows.client == _CLIENTS[0])] *= 100
        norms[rows["round"] > round + 1] = np.nan
    return rows.assign(examples=30, loss=norms**2, update_norm=norms)


def first_suspect(answer: Function) -> str:
    for round, client, is_fatal in ((7, "elm", True), (9, "beech", False)):
        got = answer(_metrics(round, client, is_fatal))
        said = f"In a run that {'ends in' if is_fatal else 'has no'} NaN, it gave {show(got)}."
        expect(
            isinstance(got, tuple | list) and len(got) == 2 and isinstance(got[1], str),
            f"{said} It should give a round and a client, such as `(2, 'ash')`.",
        )
        expect(got[0] <= round, f"{said} The model was broken before that round. Take the first.")
        expect(
            tuple(got) == (round, client),
            f"{said} That update is normal for its round. Compare each with its round's median.",
        )
    return "It finds the first update that stands out in its round, and not a later victim."


@functools.cache
def _fed_avg() -> Any:
    import keras

    line = keras.Sequential([keras.Input([2]), keras.layers.Dense(1, kernel_initializer="zeros")])
    return fl.learning.fed_avg(line, _data("ash", 0), loss="mse")


def _data(culprit: str, row: int) -> dict[str, Any]:
    x = np.random.default_rng(row).normal(size=(len(_CLIENTS), _ROWS, 2)).astype(np.float32)
    y = x.sum(2)
    x[_CLIENTS.index(culprit), row, 0] = 1e4
    pairs = map(tf.data.Dataset.from_tensor_slices, zip(x, y, strict=True))
    return {client: own.batch(_BATCH) for client, own in zip(_CLIENTS, pairs, strict=True)}


@functools.cache
def _study(culprit: str, row: int) -> fl.Trace:
    """The culprit joins in round 3."""
    others = [client for client in _CLIENTS if client != culprit]
    with sessions.recording(log := RunLog(), alone=True), warnings.catch_warnings(action="ignore"):
        cohorts = [others, others, _CLIENTS, others, others]
        fl.learning.train(_fed_avg(), _data(culprit, row), cohorts=cohorts, progress=False)
    return fl.Trace(log)


def bad_batch(answer: Function) -> str:
    for case, culprit, row in (("first", "fir", 5), ("second", "cedar", 10)):
        got = answer(_study(culprit, row))
        said = f"In the {case} study it gave {show(got)}."
        expect(
            isinstance(got, tuple | list) and len(got) == 2 and np.ndim(got[1]) == 1,
            f"{said} It should give a client and some rows, such as `('ash', [0, 1, 2, 3])`.",
        )
        client, rows = got
        expect(
            client == culprit,
            f"{said} That client's data is fine: it got a broken model. What does `diagnose` list "
            "first?",
        )
        expect(len(rows) <= _BATCH, f"{said} Give the rows of one batch only.")
        expect(
            row in rows,
            f"{said} The client is right, but those rows are fine. In which batch does "
            "`gradient_norm` first jump?",
        )
    return "In both studies it goes from the NaN back to the batch that caused it."
