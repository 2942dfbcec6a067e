"""Runs every check, puts causes before their effects, and says what could not be checked."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import nonfinite, traffic
from fedlab.records.diagnosis import duplicates, flaws, outliers, participation, progress
from fedlab.records.diagnosis.history import History
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.model import Run


def diagnose(runs: Sequence[Run]) -> tuple[list[Problem], list[str]]:
    """The problems of one training's calls, the first to mend first, and notes on the gaps."""
    with np.errstate(all="ignore"):  # NaN stands for what is unknown, and fails every test.
        whole = History(runs)
        flaw = flaws.find(runs)
        finite = whole.before(flaw.round) if flaw and flaw.round else whole
        divergence = progress.divergence(finite)
        # Once the model is broken, every client looks odd. The cause was there before.
        sound = finite.before(divergence.round + 1) if divergence and divergence.round else finite
        odd = list(outliers.find(sound))
        is_own = flaw and not divergence and 0 < len(flaw.clients) <= len(whole.labels) / 2
        problems = [
            *([flaw, *odd] if is_own else [*odd, divergence, flaw]),
            *participation.errors(runs),
            *progress.stalls(finite),
            *duplicates.find(sound),
            *participation.always_failing(whole.runs or runs),
            *participation.empty(whole),
            *participation.unsampled(whole),
            *progress.frozen(whole),
        ]
        found = [problem for problem in problems if problem]
        return found, list(_notes(runs, whole, found))


def _notes(runs: Sequence[Run], history: History, found: Sequence[Problem]) -> Iterator[str]:
    read = list(flaws.suspects(runs))
    if unseen := nonfinite.unexamined(read):
        yield f"Some values could not be checked: {unseen.text}"
    if count := sum(map(traffic.is_unrecorded, read)):
        yield f"{count_of(count, 'call')} recorded no values, and could not be checked."
    if not history.runs:
        yield (
            "These calls have no summaries of training, so they were checked only for NaN, Inf and "
            "failing clients. To compare the clients' values, use outliers(step)."
        )
        return
    if not np.isfinite(history.norms).any() or not history.layers:
        yield "No finite update was recorded, so updates were not compared."
    if np.isnan(history.loss).all():
        yield "No client has a loss, so wrong labels may be missed."
    missing, _ = participation.never_drawn(history)
    if missing and all(problem.kind != "unsampled" for problem in found):
        yield f"Not checked: {count_of(len(missing), 'client')} that no round happened to draw."
