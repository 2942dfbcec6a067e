"""Tells a `TraceBuilder` what a strategy sent and got, in terms that both interfaces share."""

import contextlib
import dataclasses
import io
import os
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fedlab.builder import TraceBuilder
from fedlab.flower.reasons import cause_in
from fedlab.language import source
from fedlab.language.errors import count_of
from fedlab.records.budget import checked_bytes
from fedlab.records.lookup import natural_order
from fedlab.records.reported import arrays
from fedlab.records.reported.reports import error_text
from fedlab.records.store.recording import checked_path

Model = dict[str, bytes] | list[bytes]
"""Tensors as Flower sends them. Unlike its records, bytes cannot be changed afterwards."""

_MOST_REASONS = 3


@dataclasses.dataclass
class Reply:
    """`client` is None for a failure that names none."""

    client: Hashable | None
    model: Model | None = None
    examples: float | None = None
    metrics: Mapping[str, Any] | None = None
    seconds: float | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        self.error = self.error and cause_in(self.error)


class Recorder:
    """Opens the file when the run begins, as Flower imports an app in other processes too."""

    def __init__(self, strategy: object, path: str | os.PathLike[str], most: int) -> None:
        self._name, self._path = type(strategy).__name__, checked_path(path)
        self._most = checked_bytes("max_disk_bytes", most)
        self._builder: TraceBuilder | None = None
        self._open: tuple[int, bool] | None = None
        self._model: Model = []
        self._sent: Mapping[Hashable, Model] = {}
        self._told: set[str] = set()

    @contextlib.contextmanager
    def guard(self, round: int) -> Iterator[None]:
        """Around all that recording does, and none of what the strategy does."""
        try:
            yield
        except Exception as error:
            self.tell(
                f"fedlab could not record all of round {round} in {str(self._path)!r}. The "
                "training goes on, and this fault is reported only once.",
                error_text(error),
            )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Around the strategy. If it raises an error, the replies that caused it are kept."""
        try:
            yield
        except BaseException as error:
            if self._open:
                with self.guard(self._open[0]):
                    self.end(error=error)
            raise

    def tell(self, outcome: str, cause: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            try:
                source.warn(f"{outcome} {cause}")
            except Warning as warning:  # Even where warnings are errors, the training must go on.
                print(warning, file=sys.stderr)

    def begin(
        self,
        round: int,
        is_training: bool,
        model: Model,
        sent: Mapping[Hashable, Model],
        population: Iterable[Hashable] = (),
    ) -> None:
        """`sent` has what each client got, which a strategy may choose client by client."""
        self.end(error="The strategy's aggregation was not recorded.")
        builder = self._builder or self._new_builder()
        self._builder, self._model, self._sent = builder, model, sent
        if is_training:
            everyone = sorted(population, key=natural_order)
            builder.begin_round(_decoded(model), round=round, population=everyone)
        else:
            builder.begin_evaluation(_decoded(model), after_round=round)
        self._open = round, is_training

    def _new_builder(self) -> TraceBuilder:
        builder = TraceBuilder(
            self._path, name=self._name, framework="Flower", max_disk_bytes=self._most
        )
        weakref.finalize(self, builder.close)  # Nothing tells a strategy that its run is over.
        return builder

    def receive(self, round: int, is_training: bool, replies: Sequence[Reply]) -> None:
        """Call it before the strategy gets the replies, since some strategies change them."""
        if replies and self._open != (round, is_training):  # Nobody configured this round.
            self.begin(round, is_training, self._model, {})
        if not (self._builder and self._open):
            return
        for reply in _for_each_client(self._sent, replies):
            with self.guard(round):  # One client's nonsense must not cost the others.
                self._add(self._builder, reply)

    def _add(self, builder: TraceBuilder, reply: Reply) -> None:
        sent = self._sent.get(reply.client, self._model)
        received = None if sent == self._model else _decoded(sent)
        if reply.error is not None:
            builder.add_failure(reply.client, reply.error, seconds=reply.seconds, received=received)
            return
        builder.add_client(
            reply.client,
            weights=None if reply.model is None else _decoded(reply.model),
            examples=reply.examples,
            metrics=self._storable(reply.metrics),
            seconds=reply.seconds,
            received=received,
        )

    def end(
        self,
        model: Model | None = None,
        metrics: Mapping[str, Any] | None = None,
        error: BaseException | str | None = None,
    ) -> None:
        """If the strategy gives no `model`, Flower keeps the one that it had."""
        begun, self._open = self._open, None
        if self._builder and begun:
            self._model = self._model if model is None else model
            has_weights = begun[1] and error is None
            weights = _decoded(self._model) if has_weights else None
            try:
                self._builder.end(weights, metrics=self._storable(metrics), error=error)
            except (TypeError, AttributeError):  # Left open, it would cost all later rounds.
                self._builder.end(error="What the strategy returned could not be recorded.")
                raise

    def _storable(self, metrics: Mapping[str, Any] | None) -> dict[str, Any]:
        """The older interface does not check what a user's function gives as metrics."""
        kept: dict[str, Any] = {}
        for name, value in (metrics or {}).items():
            try:
                arrays.copy_of("metrics", {name: value})
                kept[name] = value
            except TypeError:
                self.tell(
                    "The trace leaves out a metric.",
                    f"{name!r} is not the name of a number, an array or a text.",
                )
        return kept


def _for_each_client(invited: Iterable[Hashable], replies: Sequence[Reply]) -> list[Reply]:
    """In the order of their labels, with a failure for each client that did not reply."""
    named = [reply for reply in replies if reply.client is not None]
    reasons = [str(reply.error) for reply in replies if reply.client is None]
    silent = set(invited) - {reply.client for reply in named}
    distinct = list(dict.fromkeys(reasons))
    if len(distinct) == 1 and len(reasons) == len(silent):
        error = distinct[0]
    elif reasons:
        error = (
            f"It sent no result. Flower gave {count_of(len(reasons), 'failure')} without saying "
            f"whose: {' | '.join(distinct[:_MOST_REASONS])}"
        )
    else:
        error = "It sent no reply in time."
    named += [Reply(client, error=error) for client in silent]
    return sorted(named, key=lambda reply: natural_order(reply.client))


def _decoded(model: Model) -> dict[str, Any] | list[Any]:
    if isinstance(model, dict):
        return {name: _array(tensor) for name, tensor in model.items()}
    return [_array(tensor) for tensor in model]


def _array(tensor: bytes) -> Any:
    """What is no sound NumPy array, such as XGBoost's trees, stays bytes."""
    try:
        return np.lib.format.read_array(io.BytesIO(tensor), allow_pickle=False)
    except ValueError:
        return tensor
