"""Runs every check, puts causes before their effects, and says what could not be checked."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import nonfinite, traffic
from fedlab.records.diagnosis import commands, duplicates, flaws, outliers, participation, progress
from fedlab.records.diagnosis.history import History
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.model import Run
from fedlab.records.queries.training_rounds import is_round

_SMALLER_STEPS = "Try a lower learning rate, and check the scale of the features."


def diagnose(runs: Sequence[Run], among: Sequence[Run] = ()) -> tuple[list[Problem], list[str]]:
    """The problems of one training's calls, the first to mend first, and notes on the gaps.

    `among` are all the trace's calls, of which a command with no `computation=` takes the latest.
    """
    with np.errstate(all="ignore"):  # NaN stands for what is unknown, and fails every test.
        whole = History(runs)
        flaw = flaws.find(runs)
        finite = whole.before(flaw.round) if flaw and flaw.round else whole
        divergence = progress.divergence(finite)
        # Once the model is broken, every client looks odd. The cause was there before.
        sound = progress.while_sound(finite, divergence)
        odd, faint = outliers.find(sound)
        problems = [
            *_chain(odd, divergence, flaw, whole),
            *participation.errors(runs),
            *progress.stalls(finite),
            *duplicates.find(sound),
            *participation.always_failing(whole.runs or runs),
            *participation.empty(whole),
            *participation.unsampled(whole),
            *faint,
            *progress.frozen(whole),
        ]
        found = [problem for problem in problems if problem]
        notes = list(_notes(runs, whole, found))
    own, latest = (next(filter(is_round, reversed(calls)), None) for calls in (runs, among))
    if not (found and own and latest) or own.computation == latest.computation:
        return found, notes
    if next(run for run in reversed(among) if run.name == own.name).computation != own.computation:
        advice = "In the lines after Next, pass this one's `next` as computation=."
        return found, [*notes, f"A later algorithm is also named {own.name}. {advice}"]
    return [
        dataclasses.replace(one, next=commands.for_computation(one.next, own.name)) for one in found
    ], notes


def _chain(
    odd: list[Problem], divergence: Problem | None, flaw: Problem | None, history: History
) -> list[Problem]:
    """An outlier can make the loss rise, and either can end in a NaN on most clients."""
    if flaw and not divergence:
        cohort = next((run.clients for run in history.runs if run.round == flaw.round), ())
        if len(flaw.clients) <= len(cohort) / 2 or not flaw.layers:
            return [flaw, *odd]
    chain = list(odd)
    for effect in filter(None, (divergence, flaw)):
        advice = "This may follow from the first finding." if chain else _SMALLER_STEPS
        chain.append(dataclasses.replace(effect, evidence=f"{effect.evidence} {advice}"))
    return chain


def _notes(runs: Sequence[Run], history: History, found: Sequence[Problem]) -> Iterator[str]:
    read = list(flaws.suspects(runs))
    if unseen := nonfinite.unexamined(read):
        yield f"Some values could not be checked: {unseen.text}"
    if count := sum(map(traffic.is_unrecorded, read)):
        yield f"{count_of(count, 'call')} recorded no values, and could not be checked."
    if not history.runs and history.tests:
        yield "These calls only evaluate. In a notebook, fl.history() has the training too."
        return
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
