"""Workers. The traces of real workers come from the notebook, so that a check starts none."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import (
    Function,
    Mistake,
    expect,
    expect_close,
    expect_rows_stayed,
    expect_types,
    is_close,
    show,
    traced,
)
from fedlab.graphs import tf
from fedlab.records.log import RunLog
from fedlab.records.model import Run

_READINGS = fl.type_at_clients(fl.SequenceType(fl.TensorType(np.float32, [None])))


def moved(answer: Function, healthy: Any, broken: Any) -> str:
    before, after = _call_on_workers(healthy, "healthy"), _call_on_workers(broken, "broken")
    reordered = dataclasses.replace(after, clients=after.clients[::-1])
    with_newcomer = dataclasses.replace(after, clients=("newcomer", *after.clients[1:]))
    cases = [
        ("From `healthy` to `broken`", before, after),
        ("From `broken` back to `healthy`", after, before),
        ("From `healthy` to `healthy`", before, before),
        ("With the clients in another order", before, reordered),
        ("With a client that ran in only one call", before, with_newcomer),
    ]
    for case, *runs in cases:
        traces = [fl.Trace(RunLog.of([run])) for run in runs]
        old, new = (dict(trace.traffic()[["client", "worker"]].values) for trace in traces)
        wanted = {client for client in old.keys() & new.keys() if old[client] != new[client]}
        try:
            given = answer(*traces)
        except KeyError as error:
            if (old.keys() ^ new.keys()).isdisjoint(error.args):
                raise
            raise Mistake(
                f"{case}, it raised `KeyError` for {error}. Leave out such a client."
            ) from None
        expect(
            isinstance(given, Iterable) and not isinstance(given, str),
            f"Give a list of the clients' labels. Got {show(given)}.",
        )
        got = list(given)
        for client in got:
            expect(
                client in old or client in new,
                f"{case}, it gave {show(client)}, which is no client's label.",
            )
            expect(
                client in old and client in new,
                f"{case}, it lists {show(client)}. To have moved, a client must be in both.",
            )
            expect(
                client in wanted,
                f"{case}, it lists {show(client)}, who was on {old[client]} both times.",
            )
        if missed := [client for client in old if client in wanted and client not in got]:
            raise Mistake(
                f"{case}, it misses {show(missed[0])}, who went from {old[missed[0]]} to "
                f"{new[missed[0]]}. Compare the two tables client by client."
            )
    return "A loss can also move clients whose own worker is alive."


def frost_share(answer: fl.Computation) -> str:
    expect_types(answer, _READINGS)
    records = {
        "ann": [[-3.0, -1.0, 4.0], [-2.0]],
        "bo": [[5.0, -6.0]],
        "cy": [[1.0, 0.0, 3.0, 7.0], [-4.0, 2.0, 9.0], [8.0, 6.0, 5.0]],
    }
    longer = {name: batches * 10 for name, batches in records.items()}
    (_, few), (_, many) = traced(answer, records), traced(answer, longer)
    rows = {name: sum(map(len, batches)) for name, batches in records.items()}
    expect_rows_stayed(few, many, rows, "Count on each station, and let only the counts travel.")
    for absent in (["bo"], [], ["ann", "cy"]):
        with fl.faults(dropout=absent):
            got = answer(records)
        present = [np.concatenate(records[name]) for name in records if name not in absent]
        frosts = [readings < 0 for readings in present]
        hours, total = sum(map(np.sum, frosts)), sum(map(len, frosts))
        expect(not isinstance(got, dict), f"It gave several numbers, {show(got)}. Combine them.")
        expect(
            len(frosts) == 1 or not is_close(got, np.mean([frost.mean() for frost in frosts])),
            "This is the mean of the stations' shares, so a short record counts as much as a long "
            "one. Each reading should count once.",
        )
        expect(
            is_close(got, hours / total)
            or not is_close(got, np.mean(np.concatenate(present) <= 0)),
            "A reading of exactly 0 °C is not frost, as in `count_frost`.",
        )
        expect_close(
            got,
            hours / total,
            f"The stations that took part had {total} readings, {hours} of them frosty. For those",
            "What it divides by must be counted in the same call.",
        )
    return "Whoever drops out is missing from both counts."


def is_whole(answer: Function, broken: Any) -> str:
    retried = _call_on_workers(broken, "broken")
    expect(
        retried.error is None and any(span.error for span in retried.spans),
        "`broken` should be the trace of the call during which a worker was killed.",
    )
    expect(
        answer(retried),
        "It rejects `broken`. An attempt failed there, but which clients does the result cover?",
    )
    for run, is_wanted, hint in _calls_with_faults():
        expect(bool(answer(run)) == is_wanted, hint)
    return "A retry costs time. Only a dropout or an error costs data."


def _calls_with_faults() -> Iterator[tuple[Run, bool, str]]:
    """Each with whether it is whole, and the hint for an answer that says otherwise."""

    @fl.tf_computation(np.int32)
    def checked(x: Any) -> Any:
        tf.debugging.assert_non_negative(x)
        return x

    @fl.federated_computation(fl.type_at_clients(np.int32))
    def total(values: Any) -> Any:
        return fl.federated_sum(fl.federated_map(checked, values))

    def call(values: Iterable[int], **faults: Any) -> Run:
        with fl.trace() as trace, contextlib.suppress(fl.ClientError), fl.faults(**faults):
            total(list(values))
        return trace.runs[0]

    yield (
        call(range(3)),
        True,
        "It rejects a call of three clients in which nothing went wrong. Not every call invites "
        "six.",
    )
    yield (
        call(range(7), dropout=[0]),
        False,
        "It accepts a call that raised no error, but covers only six of the seven who were "
        "invited. Compare the records of `thinned` and `healthy`.",
    )
    yield (
        call([1, -1]),
        False,
        "It accepts a call that failed, and so has no result at all. Look at `hopeless`.",
    )
    yield (
        call(range(2), stragglers={1: 0.01}),
        True,
        "It rejects a call that waited for a late client, whose value is in the result.",
    )


def _call_on_workers(trace: Any, name: str) -> Run:
    expect(
        isinstance(trace, fl.Trace) and len(trace.runs) == 1 and trace.traffic().worker.any(),
        f"`{name}` should be the trace of one call on workers. Run the cells above again.",
    )
    return trace.runs[0]
