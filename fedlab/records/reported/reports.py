"""What a training loop has reported of one round, or of one evaluation."""

import dataclasses
from collections.abc import Hashable, Sequence

from fedlab.language.source import SourceLine
from fedlab.records.reported.arrays import Arrays


@dataclasses.dataclass
class ClientReport:
    """None, or empty, for what was not reported."""

    received: Arrays
    seconds: float | None = None
    weights: Arrays = dataclasses.field(default_factory=dict)
    update: Arrays = dataclasses.field(default_factory=dict)
    metrics: Arrays = dataclasses.field(default_factory=dict)
    examples: float | None = None
    error: str | None = None


@dataclasses.dataclass
class Report:
    round: int
    """Of an evaluation, the round that it follows."""
    is_training: bool
    weights: Arrays
    source: SourceLine | None
    start: float
    replied: float
    """When the latest client was reported."""
    end: float
    population: Sequence[Hashable] = ()
    clients: dict[Hashable, ClientReport] = dataclasses.field(default_factory=dict)
    new_weights: Arrays = dataclasses.field(default_factory=dict)
    metrics: Arrays = dataclasses.field(default_factory=dict)
    error: str | None = None


def error_text(error: BaseException | str) -> str:
    if isinstance(error, BaseException):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return str(error)
