"""Clients whose updates are unlike the others', beyond what data that is not IID explains."""

import dataclasses
from collections.abc import Hashable, Iterator

import numpy as np

from fedlab.records.captured.measures import Array
from fedlab.records.diagnosis import commands, patterns
from fedlab.records.diagnosis.history import History, median
from fedlab.records.diagnosis.problem import Problem, figure
from fedlab.records.diagnosis.traits import Traits, slope
from fedlab.records.model import Run

LEAST_CLIENTS = 3
_MOST_LISTED = 5
_PERIOD = 20  # Rounds. The patterns were fitted to trainings of about this length.
_SURE = 100.0  # An update of the wrong size ranks first, since it makes other clients look odd.
_CLEAR = 2.5  # A culprit's victims look odd too, so a second finding needs this score.
_AT_THE_END = 3.0  # The patterns were not fitted to the end of a training alone.


@dataclasses.dataclass(frozen=True)
class Suspect:
    score: float
    client: Hashable
    since: Run
    evidence: str


def find(history: History) -> tuple[list[Problem], list[Problem]]:
    """The clear outliers. Or else, apart, the one that is just over the threshold."""
    if len(history.labels) < LEAST_CLIENTS:
        return [], []
    best: dict[Hashable, Suspect] = {}
    for one in sorted([*by_size(history), *_by_pattern(history)], key=lambda one: -one.score):
        best.setdefault(one.client, one)
    ranked = list(best.values())
    clear = [one for one in ranked if one.score > _CLEAR]
    return list(_problems(clear)), list(_problems([] if clear else ranked[:1]))


def _problems(ranked: list[Suspect]) -> Iterator[Problem]:
    for one in ranked[:_MOST_LISTED]:
        next_ = commands.look_into(one.since, one.client)
        yield Problem("outlier", one.since.round, (one.client,), one.evidence, next_)
    if rest := ranked[_MOST_LISTED:]:
        clients = tuple(one.client for one in rest)
        evidence = f"There are more such clients. Of these, take the first. {rest[0].evidence}"
        round = min(one.since.round for one in rest)
        yield Problem("outlier", round, clients, evidence, commands.metrics_of(clients))


def by_size(history: History) -> Iterator[Suspect]:
    """Updates that are too large or too small, for a client with that many examples."""
    early = (history.at + 1.0) ** -2  # Later, sizes also depend on how well a client is fitted.
    sizes = np.nan_to_num(history.over_typical(history.examples))
    more, fewer = np.maximum(sizes, 0), np.minimum(sizes, 0)
    luck = 2.5 / np.sqrt(np.nan_to_num(history.examples, nan=100.0))
    ratios = history.over_typical(history.norms)
    ratios[(np.bincount(history.at)[history.at] < LEAST_CLIENTS) | np.isinf(ratios)] = np.nan

    def suspect(entry: int, excess: float, logs: Array, subject: str = "update") -> Suspect:
        ratio = float(np.exp(logs[entry]))
        times = f"{figure(ratio)} times as large as" if ratio > 1 else f"1/{figure(1 / ratio)} of"
        evidence = (
            f"In round {history.number(entry):,} its {subject} is {times} a typical client's. "
            "Look for features in other units, one huge value, or an update that was scaled."
        )
        # One such update may make later ones larger still, so earlier is surer.
        score = _SURE * (1 + 1 / (1 + history.at[entry])) + min(excess, 20)
        client = history.labels[history.who[entry]]
        return Suspect(score, client, history.runs[history.at[entry]], evidence)

    def lasting(excesses: Array, logs: Array, sign: int, subject: str) -> Iterator[Suspect]:
        for who in np.flatnonzero(excesses > 0).tolist():
            own = history.entries[who]
            strengths = np.nan_to_num(sign * logs[own])
            entry = own[(strengths >= min(strengths.max(), np.log(2))).argmax()]
            yield suspect(entry, excesses[who], logs, subject)

    # In one round, 6 times as large as any typical update so far.
    sudden = history.over_highest(history.norms) - more - luck - np.log(6)
    entries = np.flatnonzero(sudden > 0)
    for entry in entries[np.unique(history.who[entries], return_index=True)[1]].tolist():
        yield suspect(entry, sudden[entry], history.over_typical(history.norms))

    # From the start, 1.5 to 2.6 times as large, depending on how much the others differ.
    growth = np.clip(slope(sizes[history.firsts], ratios[history.firsts]), 0, 1)
    usual = history.by_client(ratios - max(growth, 0.7) * more - growth * fewer, early)
    spread = median(np.abs(usual - median(usual))) if len(usual) >= 5 else np.inf
    limit = min(0.95, 0.4 + 6 * spread) + history.by_client(luck)
    yield from lasting(usual - limit, ratios, 1, "update")

    # Batch normalization hides the units from the gradients, but not from its statistics.
    statistics = np.hypot.reduce(history.layer_norms[:, ~history.trainable], 1, initial=0.0)
    logs = history.over_typical(statistics)
    shifted = history.by_client(logs - more - luck, early) - np.log(3)
    yield from lasting(shifted, logs, 1, "change of the model's statistics")

    # In every round under an eighth, though its loss is not low.
    has_work = ~(history.loss < 0.5 * history.typical(history.loss))
    small = np.where(has_work, fewer - ratios - luck - np.log(8), -1.0)
    is_always = history.by_client(1.0 * (small < 0)) == 0
    yield from lasting(np.where(is_always, history.by_client(small), 0), ratios, -1, "update")


def _ends(history: History) -> Iterator[tuple[History, float]]:
    """The first and the last rounds: labels can be learned by heart, and a fault can begin late."""
    count = len(history.runs)
    length = max(_PERIOD, 5 * count * len(history.labels) // len(history.at))
    if count > 1.5 * length:
        yield History(history.runs[:length]), 0.0
    if count >= 10:
        yield History(history.runs[-min(count // 2, length) :]), _AT_THE_END


def _by_pattern(history: History) -> Iterator[Suspect]:
    traits = Traits(history, history.first_loss)
    scores = patterns.scores(traits)
    places = {label: who for who, label in enumerate(history.labels)}
    for part, margin in _ends(history):
        if len(part.labels) >= LEAST_CLIENTS:
            among = [places[label] for label in part.labels]
            in_part = patterns.scores(Traits(part, history.first_loss)) - margin
            scores[among] = np.maximum(scores[among], in_part)
    if traits.of_update:  # Features near zero leave the first layer nothing to learn from.
        starved = -traits.of_update["first layer"] - np.log(8)
        scores = np.where(starved > 0, np.maximum(scores, _CLEAR + starved), scores)
    for who in np.flatnonzero(scores > 0).tolist():
        own = history.entries[who]
        own = own[_onset(traits.loss_gaps[own], traits.cosine_gaps[own]) :]
        run = history.runs[history.at[own[0]]]
        yield Suspect(float(scores[who]), history.labels[who], run, _evidence(traits, own, who))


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


def _evidence(traits: Traits, entries: Array, who: int) -> str:
    """The client's figures that are out of the ordinary, and what to check."""
    facts, advice = [], "Check its labels, and the units of its features."
    late, first = (
        median(traits.loss_gaps[entries[len(entries) // 2 :]]),
        traits.loss_gaps[entries[0]],
    )
    if (loss := np.exp(np.fmax(late, first))) > 1.05:
        when = "at first" if first > late else "late in the run"
        facts.append(f"{when} its loss is {figure(loss)} times a typical client's")
    if traits.of_update and (share := np.exp(traits.of_update["first layer"][who])) < 0.5:
        facts.append(f"the first layer's share of its update is 1/{figure(1 / share)} of the usual")
        advice = "Check whether its features are in other units, or mostly zero."
    cosine, gap = median(traits.cosines[entries]), median(traits.cosine_gaps[entries])
    if gap < -0.1:
        facts.append(
            f"the cosine between its update and the others' is {cosine:.2f}, where "
            f"{cosine - gap:.2f} is typical"
        )
        if cosine < 0:
            advice = "Check its labels, and the sign of its update."
    if not facts and traits.of_update:
        facts.append("no mix of the other clients' updates explains its own")
    text = ", and ".join(facts) or "its loss falls less than the other clients'"
    return f"{text[0].upper()}{text[1:]}. {advice}"
