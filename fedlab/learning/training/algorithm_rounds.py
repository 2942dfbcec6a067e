"""What `train` does for an `Algorithm` beyond calling `next`: checks, tests, and the epsilon."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from fedlab.language import source
from fedlab.learning import clients
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.learner import SKIPPED
from fedlab.learning.training import accounting, processes
from fedlab.learning.training.checkpoints import Progress
from fedlab.learning.training.schedule import Schedule

_MOST_SKIPPED = 0.1


class AlgorithmRounds(processes.Rounds):
    """Making it checks the data, before any round is spent."""

    def __init__(
        self,
        algorithm: Algorithm,
        data: Mapping[Hashable, Any],
        seed: int,
        client_state: Any,
        test_data: Mapping[Hashable, Any],
        test_every: int,
    ) -> None:
        self._learner = learner = algorithm._learner
        learner.check_data(data, test_data)
        if client_state is not None:
            raise TypeError(
                f"The clients of {algorithm.next.__name__} keep nothing between rounds. "
                "`client_state` is for your own fl.templates.IterativeProcess, whose next takes "
                "client_states."
            )
        super().__init__(algorithm, data, seed, client_state)
        self.settings = algorithm._settings
        self._algorithm, self._test_data, self._test_every = algorithm, test_data, test_every
        self._evaluate = test_data and learner.evaluation_for("test_data", test_data)
        self._empty = clients.EmptyClients(data, learner.is_empty)
        self._empty_in_test = clients.EmptyClients(test_data, learner.is_empty)

    def fingerprint(self, dataset: Any) -> str | None:
        return self._learner.fingerprint(dataset)

    def argument(self, data: Mapping[Hashable, Any], client_seeds: Mapping[Hashable, Any]) -> Any:
        return self._learner.argument(data, client_seeds)

    def begin(self, resumed: Progress | None) -> Progress:
        algorithm = self._algorithm
        self._learner.warn_of_changes(is_resumed=resumed is not None)
        if algorithm._privacy or not algorithm._takes_empty_clients:
            self._empty.ask_workers()
        if resumed:
            return resumed
        state = self._learner.initial_state(self._seed)
        program = algorithm.next.to_building_block()
        salt = accounting.start(state.weights, program) if algorithm._privacy else None
        return Progress(state, noise_salt=salt)

    def run(self, progress: Progress, cohort: list[int]) -> dict[str, Any]:
        round = len(progress.history) + 1
        if not self._algorithm._takes_empty_clients:
            cohort = [at for at in cohort if self.labels[at] not in self._empty] or cohort
        if self._empty.skip_call([self.labels[at] for at in cohort], self._next.__name__):
            source.warn(f"Round {round} changes nothing, because its clients have no examples.")
            return {}
        row = super().run(progress, cohort)
        if round == 1 and progress.noise_salt is not None:
            noise = self._seed, progress.noise_salt, *cohort
            accounting.check_first_round(noise, progress.state.weights)
        return row

    def test(self, state: Any, after_round: int) -> dict[str, Any]:
        if not self._test_data or after_round % self._test_every:
            return {}
        if self._empty_in_test.skip_call(list(self._test_data), "evaluate"):
            source.warn(f"Round {after_round} is not tested, because no test client has examples.")
            return {}
        data, count = (
            self.argument(self._test_data, dict.fromkeys(self._test_data)),
            len(self._test_data),
        )
        return processes.test_scores(self._evaluate, state.weights, data, count, after_round)

    def finish(self, done: Progress, schedule: Schedule) -> accounting.Account | None:
        _warn_of_nonfinite(done, self._learner.passes.layers_of(done.state.weights))
        _warn_of_skipped_steps(done)
        if not self._algorithm._privacy:
            return None
        accounting.finish(done.state.weights)
        population = sum(label not in self._empty for label in self.labels)
        allowed = max(done.rounds_allowed, schedule.rounds)
        return accounting.Account(self._algorithm._privacy, schedule, allowed, population)


def _warn_of_nonfinite(done: Progress, weights: list[Any]) -> None:
    found = [
        f"The {name} is {row[name]} in round {round}."
        for round, row in enumerate(done.history, 1)
        for name in ("loss", "test_loss")
        if not np.isfinite(row.get(name, 0))
    ]
    # A ReLU can turn a NaN into 0, so the loss may look well.
    if not all(np.isfinite(weight).all() for weight in weights):
        found.append("The trained weights have a NaN or an infinity.")
    if found:
        source.warn(
            f"{found[0]} A NaN in the data, unscaled features or a large learning rate can do "
            "that. In a trace, first_nonfinite() finds where it began."
        )


def _warn_of_skipped_steps(done: Progress) -> None:
    shares = [row[SKIPPED] for row in done.history if SKIPPED in row]
    if shares and np.mean(shares) > _MOST_SKIPPED:
        source.warn(
            f"Loss scaling skipped {np.mean(shares):.0%} of the clients' training, because the "
            "scaled gradients overflowed. Each round starts again at the first scale, so lower it: "
            "client_optimizer=keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=128.0)."
        )
