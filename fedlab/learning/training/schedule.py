"""Which clients take part in each round."""

from collections.abc import Hashable, Sequence
from typing import Any

from fedlab.language.support import arguments
from fedlab.learning import seeds


class Schedule:
    """The arguments are those of `train`. A client is its position in `labels`."""

    def __init__(
        self,
        labels: list[Hashable],
        rounds: Any,
        clients_per_round: int | None,
        cohorts: Sequence[Sequence[Hashable]] | None,
        seed: int,
    ) -> None:
        self._population, self._seed = len(labels), seed
        self.size = len(labels) if clients_per_round is None else clients_per_round
        arguments.check_whole("clients_per_round", self.size)
        if cohorts is not None and clients_per_round is not None:
            raise ValueError("Pass `clients_per_round` or `cohorts`, not both.")
        self.listed = None if cohorts is None else _positions(cohorts, labels)
        self.rounds: int = len(cohorts) if rounds is None and cohorts is not None else rounds
        arguments.check_whole("rounds", self.rounds)
        if self.size > len(labels):
            raise ValueError(
                f"`clients_per_round` must be at most the number of clients, {len(labels)}; got "
                f"{self.size}."
            )
        if cohorts is not None and self.rounds > len(cohorts):
            raise ValueError(
                f"`rounds` must be at most the number of `cohorts`, {len(cohorts)}; got {rounds}."
            )

    def cohort(self, round: int) -> list[int]:
        if self.listed is not None:
            return self.listed[round - 1]
        return seeds.sample(self._seed, round, self._population, self.size)


def _positions(cohorts: Sequence[Sequence[Hashable]], labels: list[Hashable]) -> list[list[int]]:
    position = {label: at for at, label in enumerate(labels)}
    for cohort in cohorts:
        is_list = isinstance(cohort, list | tuple)
        if not (is_list and cohort and len(set(cohort)) == len(cohort)):
            raise ValueError(f"Each cohort must be a list of different labels, got {cohort!r}.")
        if unknown := [label for label in cohort if label not in position]:
            raise ValueError(f"A cohort has {unknown[0]!r}, but `data` has no such client.")
    return [[position[label] for label in cohort] for cohort in cohorts]
