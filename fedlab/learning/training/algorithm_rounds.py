"""What `train` does for an `Algorithm` beyond calling `next`: checks, tests, and the epsilon."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import fedlab as fl
from fedlab.language import source
from fedlab.learning import clients
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.learner import ServerState
from fedlab.learning.training import accounting, processes, trouble
from fedlab.learning.training.checkpoints import Progress
from fedlab.learning.training.schedule import Schedule


class AlgorithmRounds(processes.Rounds):
    """Making it checks the data, before any round is spent."""

    def __init__(
        self,
        algorithm: Algorithm,
        data: Mapping[Hashable, Any],
        seed: int,
        client_state: Any,
        tests: processes.Tests,
    ) -> None:
        self._algorithm, self._parts = algorithm, algorithm._parts
        self._learner = learner = algorithm._learner
        learner.check_data(data, tests.data)
        if client_state is not None:
            raise TypeError(
                f"The clients of {algorithm.next.__name__} get their first state from the `init` "
                "of a `client_update`, or keep nothing between rounds. `client_state` is for your "
                "own fl.templates.IterativeProcess, whose next takes client_states."
            )
        if tests.data and tests.evaluate is None:
            tests = tests._replace(evaluate=learner.evaluation_for("test_data", tests.data))
        super().__init__(algorithm, data, seed, {} if self._parts.on_clients else None, tests)
        self.settings = algorithm._settings
        self._empty = clients.EmptyClients(data, learner.is_empty)
        self._empty_in_test = clients.EmptyClients(tests.data, learner.is_empty)
        self._is_resumed = False

    @functools.cached_property
    def _first_state(self) -> ServerState:
        return self._learner.initial_state(self._seed)

    @functools.cached_property
    def _first_vector(self) -> Any:
        return self._parts.vector_of(self._first_state.weights)

    def first_client_state(self, label: Hashable) -> Any:
        return self._parts.first_client_state(self._first_vector, label)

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
            self._is_resumed = True
            return resumed
        state = self._parts.first_state(self._first_state)
        program = algorithm.next.to_building_block()
        salt = (
            accounting.start(state.weights, program, self.settings) if algorithm._privacy else None
        )
        return Progress(state, noise_salt=salt)

    def run(self, progress: Progress, cohort: list[int]) -> dict[str, Any]:
        round = len(progress.history) + 1
        if not self._algorithm._takes_empty_clients:
            cohort = [at for at in cohort if self.labels[at] not in self._empty] or cohort
        if self._empty.skip_call([self.labels[at] for at in cohort], self._next.__name__):
            source.warn(f"Round {round} changes nothing, because its clients have no examples.")
            return {}
        try:
            row = super().run(progress, cohort)
        except fl.ClientError as error:
            error.add_note(trouble.where_to_look())
            raise
        if round == 1 and progress.noise_salt is not None:
            noise = self._seed, progress.noise_salt, *cohort
            accounting.check_first_round(noise, progress.state.weights)
        return row

    def is_tested(self, after_round: int) -> bool:
        if not super().is_tested(after_round):
            return False
        if self._empty_in_test.skip_call(list(self.tests.data), "evaluate"):
            source.warn(f"Round {after_round} is not tested, because no test client has examples.")
            return False
        return True

    def finish(self, done: Progress, schedule: Schedule) -> accounting.Account | None:
        parts, privacy = self._parts, self._algorithm._privacy
        first = None if self._is_resumed else self._first_vector
        trouble.warn(self.heading, done.history, first, parts.vector_of(done.state.weights))
        if not privacy:
            return None
        accounting.finish(done.state.weights)
        # A client's state tells when it was drawn, so sampling would not hide it.
        population = (
            0 if parts.on_clients else sum(label not in self._empty for label in self.labels)
        )
        allowed = max(done.rounds_allowed, schedule.rounds)
        return accounting.Account(privacy, schedule, allowed, population)
