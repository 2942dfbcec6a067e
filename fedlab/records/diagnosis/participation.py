"""Clients that give the training nothing: they fail, have no examples or are never drawn."""

import collections
import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records import rounds
from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, round_of
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.model import INTERRUPTED, Run

_CHANCE = 0.005  # Absences that luck explains more often than this are no finding.
_LONGEST_MESSAGE = 200


def errors(runs: Sequence[Run]) -> Iterator[Problem]:
    """The errors of clients, unless a resumed training got past them."""
    seen: set[Hashable] = set()
    for run in runs:
        if run.error in (None, INTERRUPTED) or rounds.is_repeated(run, runs):
            continue
        for step in run.final_steps:
            new = [failure for failure in step.failures if failure.client not in seen]
            if not new:
                continue
            clients = tuple(failure.client for failure in new)
            seen.update(clients)
            evidence = f"{step.name} failed in {rounds.which_call(run)}: {_gist(new[0].message)}"
            call = f"round={run.round}, computation={run.name!r}"
            next_ = f"trace.calls({call})"
            if run.replayer and step.kind == "map":
                next_ = f"trace.replay({step.name!r}, {commands.literal(clients[0])}, {call})"
            yield Problem("failing", round_of(run, runs), clients, evidence, next_)
    yield from _left_out(runs)


def _left_out(runs: Sequence[Run]) -> Iterator[Problem]:
    """Another framework goes on without a client that fails, so nothing else tells of its error."""
    went_on = [run for run in runs if run.is_reported and run.error is None]
    rounds_alone = [run for run in went_on if run.training_round] or went_on
    told = {client for problem in always_failing(rounds_alone) for client in problem.clients}
    failures = [
        (run, failure)
        for run in went_on
        for step in run.final_steps
        for failure in step.failures
        if failure.client not in told
    ]
    if failures:
        run, first = failures[0]
        clients = tuple(dict.fromkeys(failure.client for _, failure in failures))
        who = "It" if len(clients) == 1 else f"Client {first.client!r}"
        more = f", as after {count_of(len(failures) - 1, 'more failure')}" * (len(failures) > 1)
        evidence = (
            f"{who} failed in {rounds.which_call(run)}, and the server went on without it{more}: "
            f"{_gist(first.message)}"
        )
        next_ = f"trace.placements(round={run.round}, computation={run.name!r})"
        yield Problem("failing", round_of(run, runs) or None, clients, evidence, next_)


def _gist(message: str) -> str:
    text = " ".join(message.split())
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}…"


def always_failing(runs: Sequence[Run]) -> Iterator[Problem]:
    """Those that never answered, in more calls than the others' rate of drop-outs explains."""
    invited: collections.Counter[Hashable] = collections.Counter()
    missed: dict[Hashable, list[Run]] = {}
    for run in runs:
        if run.error is None:
            invited.update([*run.clients, *run.dropped_out])
            for client in (*_failed(run), *run.dropped_out):
                missed.setdefault(client, []).append(run)
    never = [client for client, calls in missed.items() if len(calls) == invited[client]]
    # Those that missed the most go first, since each that is accused lowers the others' rate.
    never.sort(key=lambda client: -invited[client])
    misses, calls, accused = sum(map(len, missed.values())), invited.total(), 0
    for count, client in enumerate(never, 1):
        misses, calls = misses - invited[client], calls - invited[client]
        rate = (misses + 1) / (calls + 2)
        if _at_least(count, len(invited), rate ** invited[client]) < _CHANCE / count:
            accused = count if invited[client] > 1 else accused
    if clients := tuple(never[:accused]):
        first = missed[clients[0]][0]
        failures = (failure for step in first.final_steps for failure in step.failures)
        said = next((one.message for one in failures if one.client == clients[0]), None)
        who = "It" if accused == 1 else f"Client {clients[0]!r}"
        how = "dropped out of" if said is None else "failed in"
        evidence = f"{who} {how} all {invited[clients[0]]:,} of its calls"
        evidence += f", and {count_of(accused - 1, 'more client')} never answered" * (accused > 1)
        evidence += "." if said is None else f": {_gist(said)}"
        next_ = f"trace.placements(round={first.round}, computation={first.name!r})"
        yield Problem("failing", first.round, clients, evidence, next_)


def _failed(run: Run) -> list[Hashable]:
    if run.summary is None:
        return list({failure.client for step in run.final_steps for failure in step.failures})
    return [run.clients[at] for at in np.flatnonzero(~run.summary.answered).tolist()]


def empty(history: History) -> Iterator[Problem]:
    first: dict[Hashable, int] = {}
    for run, summary in history.pairs:
        for at in np.flatnonzero(summary.answered & (summary.examples == 0)).tolist():
            first.setdefault(run.clients[at], run.round)
    served = set(history.labels)
    if clients := tuple(client for client in first if client not in served):
        have = "It has" if len(clients) == 1 else f"{len(clients):,} clients have"
        evidence = f"{have} no examples in any round. Check the filters and the split of the data."
        yield Problem("empty", first[clients[0]], clients, evidence, commands.metrics_of(clients))


def never_drawn(history: History) -> tuple[tuple[Hashable, ...], float]:
    """Their labels, and the chance that fair draws leave out a given client."""
    population = history.summaries[-1].population if history.summaries else ()
    if not population or (history.runs[0].training_round or 1) > 1:  # Earlier draws are unknown.
        return (), 1.0
    cohorts = [(*run.clients, *run.dropped_out) for run in history.runs]
    drawn = {client for cohort in cohorts for client in cohort}
    chance = math.prod(max(0.0, 1 - len(cohort) / len(population)) for cohort in cohorts)
    return tuple(client for client in population if client not in drawn), chance


def unsampled(history: History) -> Iterator[Problem]:
    clients, chance = never_drawn(history)
    count = len(history.summaries[-1].population) if clients else 0
    if clients and _at_least(len(clients), count, chance) < _CHANCE:
        expected = count * chance
        usual = f"leave out about {expected:,.0f}" if expected > 0.5 else "rarely leave out any"
        evidence = (
            f"{len(clients):,} of {count:,} clients took part in none of the "
            f"{count_of(len(history.runs), 'round')}. Fair draws would {usual}. "
            "Check the cohorts, and that the data is not empty."
        )
        yield Problem("unsampled", None, clients, evidence, "trace.metrics().client.value_counts()")


def _at_least(count: int, trials: int, chance: float) -> float:
    """The upper tail of the binomial distribution."""
    if not 0 < chance < 1:
        return chance
    hits = np.arange(1, trials + 1)
    ways = np.log((trials - hits + 1) / hits).cumsum()
    logs = ways + hits * math.log(chance) + (trials - hits) * math.log1p(-chance)
    return float(np.exp(logs[count - 1 :]).sum())
