"""One finding of a diagnosis."""

import dataclasses
from collections.abc import Hashable
from typing import Literal

from fedlab.language.errors import name_clients
from fedlab.language.support import console

Kind = Literal[
    "nonfinite", "divergence", "stalled", "outlier", "duplicate", "empty", "failing", "unsampled"
]


def figure(number: float) -> str:
    """Three digits, with no exponent from 0.0001 up to a billion."""
    return f"{float(f'{number:.3g}'):,.0f}" if 100 <= number < 1e9 else f"{number:.3g}"


@dataclasses.dataclass(frozen=True, repr=False)
class Problem:
    """One finding of `Trace.diagnose`.

    Attributes:
        kind: `"nonfinite"`, `"divergence"`, `"stalled"`, `"outlier"`, `"duplicate"`, `"empty"`,
            `"failing"` or `"unsampled"`.
        round: The round in which it began, to pass as `round=`. None for `"unsampled"`.
        clients: The labels of the clients at fault. Empty if no client is.
        evidence: What was seen, in words.
        next: The code to type next, where `trace` is the trace.
        layers: The names of the layers that it is about, if any.

    Example:
        >>> import fedlab as fl
        >>> add = fl.federated_computation(fl.federated_sum, fl.type_at_clients(float))
        >>> with fl.trace() as trace:
        ...     _ = add({"ann": 1.0, "bo": float("nan")})
        >>> trace.diagnose()[0].title
        "nonfinite in round 1: client 'bo'"
    """

    kind: Kind
    round: int | None
    clients: tuple[Hashable, ...]
    evidence: str
    next: str
    layers: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """Its kind, round and clients, in a few words."""
        word = "in" if self.kind == "nonfinite" else "from"
        when = "" if self.round is None else f" {word} round {self.round:,}"
        who = f": {name_clients(self.clients, 3)}" if self.clients else ""
        if self.layers and not who:
            who = f": {self.layers[0]}" + f" and {len(self.layers) - 1:,} more" * bool(
                self.layers[1:]
            )
        return f"{self.kind}{when}{who}"

    def __repr__(self) -> str:
        return console.fit(f"{self.title}\n{self.evidence}\nNext: {self.next}")
