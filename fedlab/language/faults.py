"""Clients that drop out of a call, or are late for it, on purpose."""

import contextlib
import dataclasses
import itertools
import math
import numbers
import random
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal

from fedlab.language import source
from fedlab.language.errors import (
    CardinalityError,
    ClientError,
    ClientFailure,
    count_of,
    name_clients,
)
from fedlab.language.support import arguments
from fedlab.language.support.ambient import AmbientStack

Chosen = float | Collection[Hashable]


@dataclasses.dataclass(frozen=True)
class Draw:
    """What happens in one call, by position: why a client is out, and how late the others are."""

    absent: dict[int, str]
    delays: dict[int, float]


@dataclasses.dataclass
class Faults:
    dropout: Chosen
    stragglers: Chosen
    delay: float
    deadline: float | None
    min_clients: int | Literal["all"]
    seed: int

    def __post_init__(self) -> None:
        self.calls, self._counter = 0, itertools.count()
        self.unseen = {label for some in (self.dropout, self.stragglers) for label in _named(some)}

    def go_on_from(self, calls: int, seen: Collection[Hashable]) -> None:
        """As if `calls` had been made, with those labels. It is for a run that is resumed."""
        self.calls, self._counter = calls, itertools.count(calls)
        self.unseen.difference_update(seen)

    def draw(self, labels: Sequence[Hashable]) -> Draw:
        """The faults of the next call, which this counts as made."""
        call = next(self._counter)
        self.calls = call + 1
        self.unseen.difference_update(labels if self.unseen else ())
        fates = list(enumerate(self._fates(call, labels)))
        absent = {at: why for at, (why, _) in fates if why}
        return Draw(absent, {at: late for at, (_, late) in fates if late is not None})

    def would_answer(self, labels: Sequence[Hashable]) -> Iterator[Hashable]:
        """The clients that stay in the next call. Each is drawn only when it is asked for."""
        fates = zip(labels, self._fates(self.calls, labels), strict=True)
        return (label for label, (why, _) in fates if not why)

    def _fates(
        self, call: int, labels: Sequence[Hashable]
    ) -> Iterator[tuple[str | None, float | None]]:
        """For each client: why it is out, if it is, and how long the server waits for it."""
        chance = random.Random(f"{self.seed} {call}").random
        deadline = math.inf if self.deadline is None else self.deadline
        for label in labels:
            # Always three numbers, so that changing one rate leaves the other's choice alone.
            drops, straggles, lateness = chance(), chance(), chance()
            if _is_chosen(self.dropout, label, drops):
                yield "dropped out", None
            elif not _is_chosen(self.stragglers, label, straggles):
                yield None, None
            elif (late := self._delay_of(label, lateness)) > deadline:
                yield f"missed the deadline of {deadline:g} s", deadline
            else:
                yield None, late

    def _delay_of(self, label: Hashable, lateness: float) -> float:
        if isinstance(self.stragglers, Mapping):
            return float(self.stragglers[label])
        return self.delay * (2 * lateness if isinstance(self.stragglers, numbers.Real) else 1)

    def check_enough(self, draw: Draw, labels: Sequence[Hashable], computation: str) -> None:
        left = len(labels) - len(draw.absent)
        if left < (len(labels) if self.min_clients == "all" else self.min_clients):
            if not draw.absent:
                raise CardinalityError(
                    f"{computation} was called with {count_of(left, 'client')}, but min_clients "
                    f"is {self.min_clients}."
                )
            rest = f"{left:,} of {len(labels):,} are left, but min_clients is {self.min_clients!r}."
            absent = draw.absent.items()
            failures = (ClientFailure(at, labels[at], f"{why}. {rest}") for at, why in absent)
            raise ClientError(failures, computation)


def _named(chosen: Any) -> Collection[Hashable]:
    return () if isinstance(chosen, numbers.Real) else chosen


def _is_chosen(chosen: Any, label: Hashable, number: float) -> bool:
    return number < float(chosen) if isinstance(chosen, numbers.Real) else label in chosen


_in_force: AmbientStack[Faults] = AmbientStack("fedlab faults")


def current() -> Faults | None:
    return next(reversed(_in_force.items()), None)


@contextlib.contextmanager
def faults(
    *,
    dropout: Chosen = 0.0,
    stragglers: Chosen = 0.0,
    delay: float = 1.0,
    deadline: float | None = None,
    min_clients: int | Literal["all"] = 1,
    seed: int = 0,
) -> Iterator[None]:
    """Makes clients drop out or be late, in the calls inside a `with` block.

    It works in every context. A call runs on the clients that are left. In a result at the
    clients, one that dropped out is missing from a dict, and is None in a list.

    Args:
        dropout: The chance that a client drops out of a call, from 0.0 to 1.0. Or a list with
            the labels of the clients that always drop out.
        stragglers: The chance that a client is late, a list of labels, or a dict from label
            to seconds.
        delay: How many seconds late a straggler is. If they are chosen by chance, it is the mean.
        deadline: How many seconds the server waits. A client that is later drops out.
        min_clients: How many clients must be left, or `"all"`. With fewer, the call raises
            `ClientError`.
        seed: With the same seed, the nth call in the block always has the same faults.

    Returns:
        A context manager.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> with fl.faults(dropout=["bo"]):
        ...     print(total({"ann": 1, "bo": 10, "cy": 100}))
        101
    """
    times = {"`delay`": delay} | ({} if deadline is None else {"`deadline`": deadline})
    if isinstance(stragglers, Mapping):
        times |= {f"`stragglers[{label!r}]`": late for label, late in stragglers.items()}
    for name, seconds in times.items():
        if not (arguments.is_number(seconds) and 0 <= seconds < math.inf):
            raise ValueError(f"{name} must be a number of seconds, 0 or more, got {seconds!r}.")
    if min_clients != "all" and not (arguments.is_whole(min_clients) and min_clients >= 0):
        raise ValueError(f"`min_clients` must be 'all' or a whole number, got {min_clients!r}.")
    if not arguments.is_whole(seed):
        raise TypeError(f"`seed` must be a whole number, got {seed!r}.")
    chosen = _checked("dropout", dropout), _checked("stragglers", stragglers)
    with _in_force.push(Faults(*chosen, delay, deadline, min_clients, seed)) as plan:
        yield
    if plan.unseen:
        unseen = name_clients(sorted(plan.unseen, key=repr))
        source.warn(f"fl.faults names {unseen}, but no call in its block had that label.")


def _checked(name: str, chosen: Any) -> Chosen:
    if isinstance(chosen, Mapping) and name == "stragglers":
        return dict(chosen)
    if isinstance(chosen, Collection) and not isinstance(chosen, str | bytes | Mapping):
        return frozenset(chosen)
    # A whole number could be meant as a count or as a label.
    if (
        arguments.is_number(chosen)
        and 0 <= chosen <= 1
        and (chosen == 0 or not isinstance(chosen, int))
    ):
        return float(chosen)
    raise ValueError(
        f"`{name}` must be a chance from 0.0 to 1.0, or a list of labels such as ['bo'] or [2]; "
        f"got {chosen!r}."
    )
