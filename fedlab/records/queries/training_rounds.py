"""The rounds of a training, each with the evaluations of the model that it left."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fedlab.records import lookup
from fedlab.records.captured.series import Series
from fedlab.records.model import Run
from fedlab.records.summaries.summarizing import first_argument


@dataclasses.dataclass
class TrainingRound:
    """Its `run` and its `tests` all have a summary."""

    number: int
    """What `round=` picks it by. It is 0 for a test of the first weights."""
    run: Run | None = None
    """None if the trace has only the round's evaluation."""
    tests: list[Run] = dataclasses.field(default_factory=list)


def is_evaluation(run: Run) -> bool:
    if run.summary is None or run.training_round is not None:
        return False
    return run.after_round is not None or not run.summary.layers


def is_round(run: Run) -> bool:
    return run.summary is not None and not is_evaluation(run)


def by_computation(runs: Sequence[Run]) -> dict[int, list[TrainingRound]]:
    """Each algorithm's rounds, in order. Of a round that was run again, the later call counts."""
    found: dict[int, dict[int, TrainingRound]] = {}
    for at, run in enumerate(runs):
        if is_round(run):
            found.setdefault(run.computation, {})[run.round] = TrainingRound(run.round, run)
        elif is_evaluation(run) and (tested := _tested_by(runs, at)):
            rounds = found.setdefault(tested[0], {})
            rounds.setdefault(tested[1], TrainingRound(tested[1])).tests.append(run)
    for rounds in found.values():  # A call by hand may have had other data than the training's.
        if any(test.after_round is not None for own in rounds.values() for test in own.tests):
            for own in rounds.values():
                own.tests = [test for test in own.tests if test.after_round is not None]
    return {key: [rounds[number] for number in sorted(rounds)] for key, rounds in found.items()}


def select(runs: Sequence[Run], computation: Any = None) -> list[TrainingRound]:
    """Those of the latest training. If `computation` only evaluates, each call stands alone."""
    chosen = lookup.select_runs(runs, None, computation)
    if latest := next(filter(is_round, reversed(chosen)), None):
        return by_computation(runs)[latest.computation]
    tests = [run for run in chosen if is_evaluation(run)]
    if not tests:
        names = ", ".join(dict.fromkeys(run.name for run in chosen))
        raise ValueError(
            f"This trace has no metrics of training for its calls of {names}. They are recorded "
            "for the algorithms of fl.learning, such as fed_avg, but are not in a file of version "
            "1 or one saved with values=False. Try client_table(step, field=...)."
        )
    tests = [run for run in tests if run.computation == tests[-1].computation]
    numbers = [run.after_round for run in tests if run.after_round is not None]
    if len(set(numbers)) < len(tests):
        numbers = [run.round for run in tests]
    return [TrainingRound(number, None, [run]) for number, run in zip(numbers, tests, strict=True)]


def _tested_by(runs: Sequence[Run], at: int) -> tuple[int, int] | None:
    """The computation and the round whose model the evaluation at this place has scored."""
    test, earlier = runs[at], filter(is_round, (runs[i] for i in range(at - 1, -1, -1)))
    if test.after_round is None:  # It was called by hand, with any weights.
        weights = first_argument(test)
        wanted = _norms(weights.series) if weights else None
        maker = next((run for run in earlier if wanted and _returned(run, wanted)), None)
        return (maker.computation, maker.round) if maker else None
    near = next(earlier, None)
    # The round itself may have been skipped, or dropped from the trace.
    if not (near and test.after_round and (near.training_round or 0) <= test.after_round):
        near = next(filter(is_round, runs[at:]), None)
    if near is None or near.training_round is None:
        return None
    number = near.round - near.training_round + test.after_round
    is_first = test.after_round > 0 or number == 0  # Else it is the last of another training.
    return (near.computation, number) if is_first else None


def _norms(series: Sequence[Series]) -> list[bytes]:
    """They outlast the values. As bytes, a NaN equals a NaN."""
    return [norms.tobytes() for one in series if (norms := one.summary.norms) is not None]


def _returned(run: Run, wanted: list[bytes]) -> bool:
    results = (run.step_values.get(step.id) for step in run.final_steps if step.kind == "result")
    return any(
        set(wanted) <= set(_norms(values.input.series))
        for values in results
        if values and values.input
    )
