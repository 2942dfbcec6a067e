"""Debugging clinic. An answer is a function of a trace, and is tried on cases that are made here.

The notebook shows the student the first case, as the trace of a verdict. So a judge runs a case
only when the one before it is solved, and its hints never name a culprit.
"""

import contextlib
import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.course.judging import Function, Mistake, expect, show
from fedlab.graphs import tf
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.tracing import sessions

_SENSORS = [f"sensor_{number}" for number in range(8)]
_HOSPITALS = ["ash", "beech", "cedar", "elm", "fir", "oak"]
_COSTS = {"asthma": 40.0, "diabetes": 75.0, "fracture": 120.0, "migraine": 15.0}
_CASES = ("In the case above", "In a second case", "In a third case")
# For each case, by round: a sensor, and how far off its reading is.
_GLITCHES = (
    {4: (6, 4.5), 8: (1, 5.0), 13: (3, 7.6)},
    {2: (2, 5.0), 6: (7, 9.0)},
    {3: (4, 5.0), 9: (5, 7.3)},
)


def _trace_of(case: Callable[..., None], *arguments: object) -> fl.Trace:
    """A case has many rounds, so it runs once. Each check adds its calls to the verdict's trace."""
    runs = _runs_of(case, *arguments)
    for run in runs:
        sessions.publish(run, sessions.listeners())
    return fl.Trace(RunLog.of(runs))


@functools.cache
def _runs_of(case: Callable[..., None], *arguments: object) -> list[Run]:
    with sessions.recording(log := RunLog(), alone=True):
        case(*arguments)
    return log.runs


def _descent(size: int, step: Any) -> Any:
    """A round in which each client sends `step(gap)`, for the gap from the model to its reading."""
    vector = fl.TensorType(np.float32, [size])

    @fl.tf_computation(vector, vector)
    def train(weights: Any, reading: Any) -> Any:
        return step(reading - weights)

    @fl.federated_computation(fl.type_at_server(vector), fl.type_at_clients(vector))
    def one_round(weights: Any, readings: Any) -> Any:
        deltas = fl.federated_map(train, (fl.federated_broadcast(weights), readings))
        return weights + fl.federated_mean(deltas)

    return one_round


@functools.cache
def _unstable_round() -> Any:
    """It overshoots, and ever farther, once the model is more than 4.4 from the readings."""
    return _descent(4, lambda gap: 0.1 * gap * (1 + tf.reduce_sum(gap**2)))


@functools.cache
def _stable_round() -> Any:
    return _descent(40, lambda gap: 0.1 * gap)


def _glitchy_run(seed: int) -> None:
    rng, glitches = np.random.default_rng(seed), _GLITCHES[seed]
    weights = np.zeros(4, np.float32)
    for round in range(1, max(glitches) + 12):
        readings = rng.normal(0, 0.2, (len(_SENSORS), 4))
        if round in glitches:
            sensor, distance = glitches[round]
            readings[sensor] = weights + distance * np.eye(4)[round % 4]
        weights = _unstable_round()(weights, dict(zip(_SENSORS, readings, strict=True)))
        if not np.isfinite(weights).all():
            break


def patient_zero(answer: Function) -> str:
    for seed, (case, glitches) in enumerate(zip(_CASES, _GLITCHES, strict=True)):
        got, fatal = answer(_trace_of(_glitchy_run, seed)), max(glitches)
        said = f"{case} it gave {show(got)}."
        expect(
            isinstance(got, tuple | list)
            and len(got) == 2
            and isinstance(got[0], numbers.Real)
            and isinstance(got[1], str),
            f"{said} It should give a round and a client, such as `(2, 'sensor_0')`.",
        )
        round, client = got
        expect(
            round <= fatal,
            f"{said} The model was broken before that round began. Compare the clients' deltas in "
            "it: does one stand out, or are all large?",
        )
        expect(
            round == fatal or round not in glitches,
            f"{said} There was a glitch in that round, but see how the next rounds went.",
        )
        expect(round == fatal, f"{said} No client had a glitch then. Rounds count from 1.")
        expect(client == _SENSORS[glitches[fatal][0]], f"{said} Only the round is right.")
    return "The overflow came rounds after its cause, which had only finite numbers."


@functools.cache
def _billing() -> Any:
    columns = {"patient": np.int32, "consent": np.bool_, "diagnosis": np.str_}
    table = fl.to_type({name: fl.TensorType(dtype, [None]) for name, dtype in columns.items()})

    @fl.tf_computation(table)
    def keep_consenting(records: Any) -> Any:
        return {name: column[records["consent"]] for name, column in records.items()}

    @fl.tf_computation(table)
    def encode(records: Any) -> Any:
        matches = tf.equal(records["diagnosis"][:, None], list(_COSTS))
        return tf.where(tf.reduce_any(matches, 1), tf.argmax(matches, 1), -1)

    @fl.tf_computation(fl.TensorType(np.int64, [None]))
    def add_costs(codes: Any) -> Any:
        return tf.reduce_sum(tf.gather(list(_COSTS.values()), codes))

    @fl.federated_computation(fl.type_at_clients(table))
    def total_cost(records: Any) -> Any:
        codes = fl.federated_map(encode, fl.federated_map(keep_consenting, records))
        return fl.federated_sum(fl.federated_map(add_costs, codes))

    return total_cost


def _hospital(rng: Any, patients: Any, misspelt: int) -> tuple[dict[str, Any], set[int], int]:
    """Its records, the patients that crash it, and one whose misspelt record is never used."""
    consent = rng.random(len(patients)) < 0.7
    consent[0] = False  # So that no row keeps its place.
    words = list(rng.choice(list(_COSTS), len(patients)))
    bad = rng.choice(np.flatnonzero(consent), misspelt, replace=False)
    for row in (0, *bad):
        at = rng.integers(len(words[row]))
        words[row] = words[row][:at] + words[row][at + 1 :]
    records = {"patient": patients, "consent": consent, "diagnosis": list(map(str, words))}
    return records, set(patients[bad].tolist()), int(patients[0])


def bad_records(answer: Function) -> str:
    cases = ((0, 2, 0, 0, 1, 0), (3, 0, 0, 1, 0, 2), (0, 0, 2, 0, 0, 0))
    for seed, (case, counts) in enumerate(zip(_CASES, cases, strict=True)):
        rng = np.random.default_rng(seed)
        patients = rng.choice(range(1000, 10_000), (len(_HOSPITALS), 30), replace=False)
        made = [_hospital(rng, *pair) for pair in zip(patients, counts, strict=True)]
        records, bad, unused = zip(*made, strict=True)
        with fl.trace() as trace, contextlib.suppress(fl.ClientError):
            _billing()(dict(zip(_HOSPITALS, records, strict=True)))
        _expect_patients(answer(trace), case, bad, set(unused), set(patients.flat))
    return "The step that crashed has no bug: the step before it gave it a bad value."


def _expect_patients(
    got: Any, case: str, bad: tuple[set[int], ...], unused: set[int], everyone: set[int]
) -> None:
    named: list[Any] = list(got) if isinstance(got, Iterable) else [None]
    expect(
        all(isinstance(patient, numbers.Real) and patient % 1 == 0 for patient in named),
        f"{case} it gave {show(got)}. It should give a set of patient numbers.",
    )
    patients, wanted = set(map(int, named)), set().union(*bad)
    if unknown := patients - everyone:
        raise Mistake(
            f"{case} it gave {min(unknown)}, and no patient has that number. Give values from the "
            "column `patient`, not positions of rows."
        )
    if innocent := patients - wanted:
        said = f"{case} it named patient {min(innocent)}, whose record"
        expect(not innocent <= unused, f"{said} is odd, but crashes nothing. How far does it get?")
        raise Mistake(
            f"{case} it named patient {min(innocent - unused)}, whose record is correct. Does each "
            "step have the same rows as the one before it?"
        )
    expect(
        all(own & patients for own in bad if own),
        f"{case} a hospital failed, and none of its patients is named.",
    )
    expect(
        patients == wanted,
        f"{case}, a hospital would correct what you named and crash again. An error names one row.",
    )


def _nudged_run(seed: int, culprit: int, noisy: tuple[int, ...], quiet: tuple[int, ...]) -> None:
    rng, one_round = np.random.default_rng(seed), _stable_round()
    noise = np.ones((len(_SENSORS), 1))
    noise[list(noisy)], noise[culprit] = 1.8, 0.6  # With its nudge, it is as loud as most.
    noise[list(quiet)] = 0.4
    weights, nudges = np.zeros(40, np.float32), np.zeros((len(_SENSORS), 40))
    nudges[culprit] = rng.choice([-0.85, 0.85], 40)
    for _ in range(20):
        readings = nudges + noise * rng.normal(size=nudges.shape)
        weights = one_round(weights, dict(zip(_SENSORS, readings, strict=True)))


def poisoner(answer: Function) -> str:
    cases = ((5, (1, 6), ()), (2, (0, 3, 7), (6,)), (7, (4,), (0, 2)))
    for seed, (case, (culprit, noisy, quiet)) in enumerate(zip(_CASES, cases, strict=True)):
        got = answer(_trace_of(_nudged_run, seed, culprit, noisy, quiet))
        said = f"{case} it gave {show(got)}."
        expect(
            isinstance(got, str) and got in _SENSORS,
            f"{said} It should give a client's label, such as `'sensor_0'`.",
        )
        expect(
            _SENSORS.index(got) not in noisy,
            f"{said} That client is far from the others in every round, but honest. Is it always "
            "off in the same direction?",
        )
        expect(
            _SENSORS.index(got) not in quiet,
            f"{said} That client has little noise, but is honest. A nudge changes the mean of a "
            "client's deltas, and not how much they vary.",
        )
        expect(
            got == _SENSORS[culprit],
            f"{said} That client is honest. No one round will tell, and nor will the lengths of "
            "the deltas: `client_values` has the deltas themselves.",
        )
    return "No single round shows the client, but all the rounds together do."
