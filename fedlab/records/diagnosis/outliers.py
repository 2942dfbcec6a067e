"""Clients whose updates are unlike the others', beyond what data that is not IID explains."""

import dataclasses
from collections.abc import Hashable, Iterator

import numpy as np

from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, median
from fedlab.records.diagnosis.patterns import PATTERNS
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.diagnosis.traits import Traits, slope
from fedlab.records.measures import Array
from fedlab.records.model import Run

LEAST_CLIENTS = 3
_MOST_LISTED = 5
_PERIOD = 20  # Rounds. The patterns were fitted to trainings of about this length.
_SURE = 100.0  # An update of the wrong size ranks first, since it makes other clients look odd.
_AFTER_FIRST = 2.5  # A culprit's victims look odd too, so further findings need this much more.
_IN_A_PART = 2.0  # Each further look at the rounds is one more chance of a false alarm.


@dataclasses.dataclass(frozen=True)
class _Suspect:
    score: float
    """Above 0 it is a finding."""
    client: Hashable
    since: Run
    evidence: str


def find(history: History) -> Iterator[Problem]:
    if len(history.labels) < LEAST_CLIENTS or not (history.norms > 0).any():
        return
    suspects = list(_by_size(history))
    for part, margin in _periods(history):
        if len(part.labels) >= LEAST_CLIENTS and (part.norms > 0).any():
            suspects += _by_pattern(part, margin)
    best: dict[Hashable, _Suspect] = {}
    for one in sorted(suspects, key=lambda one: -one.score):
        if not best or one.score > _AFTER_FIRST or one.client in best:
            known = best.setdefault(one.client, one)
            since = min(known.since, one.since, key=lambda run: run.round)
            best[one.client] = dataclasses.replace(known, since=since)
    ranked = list(best.values())
    for one in ranked[:_MOST_LISTED]:
        next_ = commands.look_into(one.since, one.client)
        yield Problem("outlier", one.since.round, (one.client,), one.evidence, next_)
    if rest := ranked[_MOST_LISTED:]:
        clients = tuple(one.client for one in rest)
        evidence = f"There are more such clients. Of these, take the first. {rest[0].evidence}"
        round = min(one.since.round for one in rest)
        yield Problem("outlier", round, clients, evidence, commands.metrics_of(clients))


def _periods(history: History) -> Iterator[tuple[History, float]]:
    """All the rounds, and both ends: labels can be learned by heart, and a fault can begin late."""
    yield history, 0.0
    count = len(history.runs)
    length = max(_PERIOD, 5 * count * len(history.labels) // len(history.at))
    if count > 1.5 * length:
        yield History(history.runs[:length]), 0.0
    if count >= 10:
        yield History(history.runs[-min(count // 2, length) :]), _IN_A_PART


def _by_size(history: History) -> Iterator[_Suspect]:
    """An update grows with a client's examples, so that much is allowed for."""
    firsts, early = history.firsts, (history.at + 1.0) ** -2
    sizes = np.nan_to_num(np.log(history.examples / history.typical(history.examples)))
    ratios = np.log(history.norms / history.typical(history.norms))
    ratios[(np.bincount(history.at)[history.at] < LEAST_CLIENTS) | np.isinf(ratios)] = np.nan
    growth = float(np.clip(slope(sizes[firsts], ratios[firsts]), 0, 1))
    allowed = np.where(sizes > 0, max(growth, 0.7), growth) * sizes
    luck = 2.5 / np.sqrt(np.nan_to_num(history.examples, nan=100.0))
    usual = history.by_client(ratios - allowed, early)
    spread = median(np.abs(usual - median(usual))) if len(usual) >= 5 else np.inf
    limit = min(0.95, 0.4 + 6 * spread)
    above = history.over_highest(history.norms)
    statistics = np.hypot.reduce(history.layer_norms[:, ~history.trainable], 1, initial=0.0)
    of_statistics = np.log(statistics / history.typical(statistics))
    has_work = ~(history.loss < 0.5 * history.typical(history.loss))
    too_small = np.where(has_work, np.minimum(sizes, 0) - ratios - np.log(8) - luck, -1.0)

    large = usual - limit - history.by_client(luck)
    sudden = above - np.maximum(sizes, 0) - np.log(6) - luck
    shifted = history.by_client(of_statistics - np.maximum(sizes, 0) - luck, early) - np.log(3)
    small = np.where(history.by_client(1.0 * (too_small < 0)) == 0, history.by_client(too_small), 0)

    def suspect(who: int, excess: float, entry: int, subject: str, logs: Array) -> _Suspect:
        ratio = float(np.exp(logs[entry]))
        times = f"{ratio:,.3g} times as large as" if ratio > 1 else f"1/{1 / ratio:,.0f} of"
        evidence = (
            f"In round {history.number(entry):,} its {subject} {times} a typical client's. "
            "Features in other units do that, and so does an update that was scaled."
        )
        run = history.runs[history.at[entry]]
        return _Suspect(_SURE + excess, history.labels[who], run, evidence)

    for entry in np.flatnonzero(sudden > 0).tolist():
        who = history.who[entry]
        if entry == (own := history.entries[who])[(sudden[own] > 0).argmax()]:
            logs = np.log(history.norms / history.typical(history.norms))
            # The first such update may make later ones larger still, so earlier is surer.
            excess = 100 / (1 + history.at[entry]) + min(sudden[entry], 20)
            yield suspect(who, excess, entry, "update is", logs)
    for excesses, subject, logs, sign in (
        (large, "update is", ratios, 1),
        (shifted, "change of the model's statistics is", of_statistics, 1),
        (small, "update is", ratios, -1),
    ):
        for who in np.flatnonzero(excesses > 0).tolist():
            own = history.entries[who]
            strengths = np.nan_to_num(sign * logs[own])
            entry = own[(strengths >= min(strengths.max(), np.log(2))).argmax()]
            yield suspect(who, 100 / (1 + history.at[entry]) + excesses[who], entry, subject, logs)


def _by_pattern(history: History, margin: float) -> Iterator[_Suspect]:
    traits = Traits(history)
    scores = np.array([pattern.score(traits.values) for pattern in PATTERNS]) - margin
    for who in np.flatnonzero(scores.max(0) > 0).tolist():
        pattern = PATTERNS[scores[:, who].argmax()]
        own = history.entries[who]
        own = own[_onset(traits.loss_gaps[own], traits.cosine_gaps[own]) :]
        evidence = f"{_observed(traits, own, who)} {pattern.advice}"
        run = history.runs[history.at[own[0]]]
        yield _Suspect(float(scores[:, who].max()), history.labels[who], run, evidence)


def _onset(loss_gaps: Array, cosine_gaps: Array) -> int:
    """Where a client that looked normal turns odd at a stroke. Otherwise it was always odd."""
    oddness = np.nan_to_num(loss_gaps) - 2 * np.nan_to_num(cosine_gaps)
    if len(oddness) < 4:
        return 0
    start = int(np.diff(oddness)[1:].argmax()) + 2
    before, jump = oddness[:start], oddness[start] - oddness[start - 1]
    rise = median(oddness[start : start + 5]) - median(before)
    is_abrupt = min(jump, rise) > max(0.5, 2 * np.ptp(before[-5:]), median(before))
    return start if is_abrupt else 0


def _observed(traits: Traits, entries: Array, who: int) -> str:
    """The client's figures that are out of the ordinary."""
    facts = []
    later = entries[len(entries) // 2 :]
    gaps = median(traits.loss_gaps[later]), traits.loss_gaps[entries[0]]
    if (loss := np.exp(np.fmax(*gaps))) > 1.02:
        when = "at first" if gaps[1] > gaps[0] else "late in the run"
        facts.append(f"{when} its loss is {loss:,.3g} times a typical client's")
    if (share := np.exp(traits.values["first layer"][who])) < 0.5:
        facts.append(f"the first layer's share of its update is {share:.2g} of the usual")
    cosine, gap = median(traits.cosines[entries]), median(traits.cosine_gaps[entries])
    if gap < -0.1 or not facts:
        facts.append(
            f"the cosine between its update and the others' is {cosine:.2f}, where "
            f"{cosine - gap:.2f} is typical"
        )
    text = ", and ".join(facts)
    return f"{text[0].upper()}{text[1:]}."
