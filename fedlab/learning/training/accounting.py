"""The epsilon of a private run, and what keeps two such runs from sharing their noise."""

import collections
import dataclasses
import json
import math
from typing import Any

from fedlab.language import ir, source
from fedlab.language.support import extras
from fedlab.learning import fingerprints
from fedlab.learning.aggregators.privacy import Declared
from fedlab.learning.training.schedule import Schedule
from fedlab.python_steps.function import calls_python

# The digests of the weights on which the latest private runs of this process ended.
_RESULTS: collections.deque[str | None] = collections.deque(maxlen=1024)
# For the noise of each such run's first round, the digest of the weights that it gave.
_FIRST_ROUNDS: dict[tuple[int | None, ...], str | None] = {}


def start(weights: Any, program: ir.Node, settings: dict[str, Any]) -> int:
    """The salt of a new run's noise. With the same noise, one run minus another would have none."""
    if fingerprints.of(weights) in _RESULTS:
        source.warn(
            "This run goes on from the weights of an earlier private run. It draws fresh noise, "
            "but its epsilon covers only its own rounds, and with the same `seed` it samples the "
            "same clients again. For one epsilon over all rounds, pass `checkpoint` to train, and "
            "raise `rounds`."
        )
    # A Python step has a new fingerprint in each process, and one seed must give the same bits.
    algorithm = json.dumps(settings, default=repr) if calls_python(program) else program.fingerprint
    return int(fingerprints.of([weights, algorithm]) or "0", 16)


def check_first_round(noise: tuple[int | None, ...], weights: Any) -> None:
    """The salt does not depend on the data, which may be large or at the workers."""
    result = fingerprints.of(weights)
    if _FIRST_ROUNDS.setdefault(noise, result) != result:
        source.warn(
            "This run draws the same noise as an earlier private run that had another result, as "
            "with other data. One minus the other has no noise, so do not publish both. Pass "
            "another `seed`."
        )


def finish(weights: Any) -> None:
    _RESULTS.append(fingerprints.of(weights))


@dataclasses.dataclass(frozen=True)
class Account:
    """`rounds` are those that were allowed, because `stop_when` may decide by private data.

    `population` counts the clients that have examples, since the others hide nobody.
    """

    privacy: Declared
    schedule: Schedule
    rounds: int
    population: int

    def epsilon(self, delta: float) -> float:
        """The bound for sampling without replacement, where one client's data is replaced.

        A round takes a fixed number of clients, not each with some chance as in Poisson sampling.
        """
        if self.privacy.flaw:
            raise ValueError(f"The aggregator has no epsilon, because {self.privacy.flaw}.")
        if not 0 < delta < 1:
            raise ValueError(f"`delta` must be between 0 and 1, such as 1e-5; got {delta!r}.")
        if not self.privacy.like.noise_multiplier:
            return math.inf
        dp = extras.require("dp_accounting", "epsilon")
        # Replacing a client moves the sum by up to twice the clip norm.
        event = dp.GaussianDpEvent(self.privacy.like.noise_multiplier / 2)
        relation = dp.NeighboringRelation.REPLACE_ONE

        def spent(each_round: Any, rounds: int) -> float:
            accountant = dp.rdp.RdpAccountant(neighboring_relation=relation)
            return float(accountant.compose(each_round, rounds).get_epsilon(delta))

        if listed := self.schedule.listed:  # Whoever takes part most often sets the bound.
            turns = collections.Counter(at for cohort in listed[: self.rounds] for at in cohort)
            return spent(event, max(turns.values()) + max(0, self.rounds - len(listed)))
        if self.schedule.size >= self.population:
            return spent(event, self.rounds)
        sampled = dp.SampledWithoutReplacementDpEvent(self.population, self.schedule.size, event)
        # Both bounds hold, and the first is loose when most clients are sampled.
        return min(spent(sampled, self.rounds), spent(event, self.rounds))
