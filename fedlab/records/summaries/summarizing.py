"""Makes the `RoundSummary` of a call from the values of its steps."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from fedlab.language import structure
from fedlab.language.types import Type
from fedlab.records import lookup
from fedlab.records.captured.measures import Array, row_norms
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import Captured, count_components
from fedlab.records.model import Run
from fedlab.records.summaries import training
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Totals
from fedlab.records.summaries.sketch import sketch
from fedlab.records.summaries.training import DeferredSummary, RoundSummary

T = TypeVar("T")


class _Lazy(Mapping[str, T]):
    """Most rounds' metrics are never read, and some need a call of the framework."""

    def __init__(self, make: Callable[[], Mapping[str, T]]) -> None:
        self._make = make

    @functools.cached_property
    def _made(self) -> Mapping[str, T]:
        return self._make()

    def __getitem__(self, name: str) -> T:
        return self._made[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._made)

    def __len__(self) -> int:
        return len(self._made)


@dataclasses.dataclass(frozen=True)
class _Layout:
    """Where the parts of the clients' result are, among its components."""

    examples: int
    totals: Mapping[str, slice]
    update: slice


@functools.lru_cache(256)
def _parts(struct: Any, start: int = 0) -> dict[str, slice]:
    ends = itertools.accumulate(map(count_components, struct), initial=start)
    slices = itertools.starmap(slice, itertools.pairwise(ends))
    return {name: part for name, part in zip(structure.names(struct), slices, strict=True) if name}


def _layout(result: Type, is_round: bool) -> _Layout:
    member = result.member  # type: ignore[attr-defined]
    parts = _parts(member)
    if not is_round:
        return _Layout(parts["examples"].start, parts, slice(0))
    totals = _parts(member["totals"], parts["totals"].start)
    return _Layout(parts["examples"].start, totals, parts["update"])


class Summarizer:
    """For one call. `population` has the labels of all the clients that could have been drawn."""

    def __init__(self, info: AlgorithmInfo, population: Sequence[Hashable] = ()) -> None:
        self.info, self._population = info, population
        self._sketches: dict[int, Array] = {}
        self._totals: dict[int, dict[int, Array]] = {}

    def note_unkept(self, position: int, result: Type, rows: Sequence[Any]) -> None:
        """Keeps what the summary needs of a client's result, for which the trace has no room."""
        if not all(isinstance(row, np.ndarray) for row in rows):
            return
        layout = _layout(result, bool(self.info.layers))
        parts = (range(len(rows))[part] for part in layout.totals.values())
        self._totals[position] = {at: rows[at].copy() for part in parts for at in part}
        pairs = zip(self.info.layers, rows[layout.update], strict=True)
        if trained := [row[None] for layer, row in pairs if layer.is_trainable]:
            self._sketches[position] = sketch(trained)[0]

    def summary(self, run: Run) -> RoundSummary:
        step, count = lookup.step_named(run, self.info.step), len(run.clients)
        values = run.step_values.get(step.id) if step else None
        sent = values.output if values else None
        make = functools.partial(self._made, count, first_argument(run), sent)
        return DeferredSummary.of(make, count, len(self.info.layers))

    def _made(self, count: int, state: Captured | None, sent: Captured | None) -> RoundSummary:
        info = self.info
        blank = RoundSummary(
            answered=np.zeros(count, bool),
            examples=np.full(count, np.nan),
            metrics={},
            pooled={},
            layers=info.layers,
            population=self._population,
            weights=info.weights,
            model_norms=self._model_norms(state),
            frozen=info.frozen,
        )
        if sent is None or not count:
            return blank
        series, layout = sent.series, _layout(sent.type, bool(info.layers))
        needed = [
            series[layout.examples],
            *(s for at in layout.totals.values() for s in series[at]),
        ]
        answered = np.ones(count, bool)
        for one in needed:
            if one.stack is None:
                answered &= [
                    at in self._totals or isinstance(one.row(at), np.ndarray) for at in range(count)
                ]
        if not answered.any():
            return blank
        stack = functools.partial(self._stack, series, answered)
        blank.examples[answered] = stack(layout.examples)
        totals = {
            name: list(map(stack, range(part.start, part.stop)))
            for name, part in layout.totals.items()
        }
        scored = dataclasses.replace(
            blank,
            answered=answered,
            metrics=_Lazy(functools.partial(_by_client, info.scores, totals, answered)),
            pooled=_Lazy(functools.partial(_pooled, info.scores, totals)),
        )
        return training.with_updates(scored, info.layers, series[layout.update], self._sketches)

    def _stack(self, series: Sequence[Series], answered: Array, index: int) -> Array:
        """One component of the result, for the clients that answered."""
        one = series[index]
        if one.stack is not None:
            return one.stack
        rows = ((at, one.row(at)) for at in np.flatnonzero(answered).tolist())
        return np.array(
            [row if isinstance(row, np.ndarray) else self._totals[at][index] for at, row in rows]
        )

    def _model_norms(self, state: Captured | None) -> Array | None:
        if state is None or not self.info.layers:
            return None
        weights = state.series[_parts(state.type.member)["weights"]]  # type: ignore[attr-defined]
        by_name = dict(zip((layer.name for layer in self.info.weights), weights, strict=True))
        with np.errstate(all="ignore"):
            return np.array([_norm(by_name[layer.name]) for layer in self.info.layers])


def _norm(weight: Series) -> float:
    """Without the minimum and the maximum that a whole summary would work out."""
    stack = weight.stack
    is_floats = stack is not None and stack.dtype.kind == "f"
    norms = row_norms(stack.reshape(1, -1)) if is_floats else weight.summary.norms  # type: ignore[union-attr]
    return np.nan if norms is None else norms[0]


def first_argument(run: Run) -> Captured | None:
    step = next((step for step in run.final_steps if step.kind == "argument"), None)
    values = run.step_values.get(step.id) if step else None
    return values.output if values else None


def _columns(scores: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    """A metric with several numbers, such as one for each class, has a column for each."""
    for name, score in scores.items():
        for index in np.ndindex(score.shape[1:]):
            yield name + "".join(f"[{at}]" for at in index), score[(slice(None), *index)]


def _by_client(
    scores: Callable[[Totals], Mapping[str, Array]], totals: Totals, answered: Array
) -> dict[str, Array]:
    columns = {}
    for name, score in _columns(scores(totals)):
        columns[name] = np.full(len(answered), np.nan)
        columns[name][answered] = np.where(totals["examples"][0] > 0, score, np.nan)
    return columns


def _pooled(scores: Callable[[Totals], Mapping[str, Array]], totals: Totals) -> dict[str, float]:
    with np.errstate(all="ignore"):
        summed = {
            name: [part.sum(0, part.dtype, keepdims=True) for part in parts]
            for name, parts in totals.items()
        }
    columns = _by_client(scores, summed, np.ones(1, bool))
    return {name: float(column[0]) for name, column in columns.items()}
