"""Questions that are answered by running a round of training again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.language import source
from fedlab.language.errors import MissingValueError, name_clients
from fedlab.records import lookup, rounds
from fedlab.records.model import RoundReplayer, Run
from fedlab.records.queries import training_rounds


def live_round(runs: Sequence[Run], round: int | None, computation: Any, method: str) -> Run:
    """That round of the latest training, if `method` can run it again. Evaluations do not count."""
    chosen = lookup.select_runs(runs, None, computation)
    trained = [run for run in chosen if run.training_round or training_rounds.is_round(run)]
    trained = trained or list(filter(_is_round_by_hand, chosen))
    latest = (trained or chosen)[-1]
    if latest.replayer is None:
        cause = "ran outside fedlab" if latest.is_reported else "was loaded from a file"
        raise MissingValueError(
            f"{method} runs a round again, but this trace {cause}, so it has neither the model's "
            "code nor the data. metrics() and diagnose() work without them."
        )
    if not trained:
        names = ", ".join(dict.fromkeys(run.name for run in chosen))
        raise ValueError(
            f"{method} needs a round of training: one of fl.learning.train, or a call of a "
            "computation that you still have, which takes a state first and returns the next. "
            f"This trace has only calls of {names}."
        )
    own = [run for run in trained if run.computation == latest.computation]
    run = lookup.select_runs(own, round, None)[-1]
    if method != "what_if" and _replayer(run).info is None:
        raise ValueError(
            f"{method} needs an algorithm of fl.learning, such as fed_avg, but {run.name} is a "
            "process of your own. Use what_if(...), or replay(step, client)."
        )
    return run


def _is_round_by_hand(run: Run) -> bool:
    return bool(run.clients and run.replayer and _replayer(run).carries_state)


def _replayer(run: Run) -> RoundReplayer:
    assert run.replayer and run.replayer.round
    return run.replayer.round


def state_without(run: Run, without: Any) -> Any:
    is_label = isinstance(without, tuple) and without in run.clients
    if is_label or isinstance(without, str | bytes) or not isinstance(without, Iterable):
        without = [without]
    out = set(lookup.positions_of(run, without))
    kept = _others(run, out)
    if not kept:
        raise ValueError(
            f"No client with examples is left in {rounds.which_call(run)}, so there is no new "
            "state. `without` must leave at least one."
        )
    return next(_replayer(run).states(run, [kept]))


def _others(run: Run, out: set[int]) -> list[int]:
    """Nobody, if all of them are empty: `train` would skip such a round."""
    kept = [at for at in range(len(run.clients)) if at not in out]
    is_empty = run.summary and all(run.summary.examples[at] == 0 for at in kept)
    return [] if is_empty else kept


def test_losses(run: Run, test_data: Any) -> tuple[float, list[float]]:
    """After the round as it was, and after it without each of its clients."""
    replayer, everyone = _replayer(run), _others(run, set())
    failed = [client for step in run.final_steps for client in step.failed_clients]
    if failed or not everyone:
        cause = f"it failed on {name_clients(failed)}" if failed else "no client had examples"
        raise ValueError(
            f"There is no model to compare with in {rounds.which_call(run)}, because {cause}."
            + f" Try what_if(round={run.round}, without={failed[:8]!r})." * bool(failed)
        )
    assert replayer.info and replayer.info.test_loss
    evaluate = replayer.info.test_loss(test_data)

    def loss_of(state: Any) -> float:
        # An optimised ReLU turns a NaN into 0, so such a model may score like any other.
        weights = state.weights.values() if isinstance(state.weights, Mapping) else state.weights
        return math.nan if any(np.isnan(weight).any() for weight in weights) else evaluate(state)

    cohorts = [everyone, *(_others(run, {at}) for at in everyone)]
    with replayer.unrecorded():
        whole, *without = map(loss_of, replayer.states(run, cohorts))
    if not any(map(math.isfinite, (whole, *without))):
        source.warn(
            "The test loss is not finite, whichever client is left out. Several clients, the "
            "server's model or the test data have a NaN or an Inf: see first_nonfinite()."
        )
    return whole, without
