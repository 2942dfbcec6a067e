"""A client's training in one round, batch by batch, and where a NaN in it began."""

import collections
import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fedlab.records import lookup
from fedlab.records.captured.measures import Array
from fedlab.records.captured.series import HeldDataset
from fedlab.records.model import Run, Step
from fedlab.records.queries import client_values
from fedlab.records.summaries.algorithm_info import AlgorithmInfo, Batch, Examples, Place

_MOST_LISTED = 5
_PLACES = {
    "weight": "the weight {!r}",
    "output": "the output of the layer {!r}",
    "loss": "the loss, while the model's output was finite",
    "gradient": "the gradient of {!r}, while the loss was finite",
    "statistic": "the statistic {!r}",
}
_OTHER_ORDER = (
    "This dataset shuffles itself or draws random numbers, so the round may have had other "
    "batches than these. To replay them exactly, pass single examples and `batch_size`."
)

Column = int | str
"""A feature's name; else its position in `x`; or another tensor, such as `y`."""


@dataclasses.dataclass(frozen=True)
class Cells:
    """Some numbers of a batch. `at` are their rows in the batch."""

    at: list[int]
    columns: list[Column]


@dataclasses.dataclass(frozen=True)
class Seen:
    """What is kept of a batch."""

    examples: int
    loss: float
    gradient_norm: float
    rows: Sequence[int] | None
    """None if its examples are not in the data as they are, as after a random crop."""
    nonfinite: Place | None
    bad_cells: Cells
    has_failed: bool

    @property
    def bad_rows(self) -> list[int] | None:
        return None if self.rows is None else sorted(self.rows[at] for at in self.bad_cells.at)


class _Found(BaseException):
    """Ends a replay. It is no `Exception`, so that nothing takes it for the step's error."""


class ClientBatches:
    """Making it replays the client's step: all of it, or else up to its first NaN or Inf."""

    def __init__(self, run: Run, position: int, whole: bool = True) -> None:
        assert run.replayer and run.replayer.round and run.replayer.round.info
        self._info: AlgorithmInfo = run.replayer.round.info
        self._run, self._position, self._whole = run, position, whole
        _, step = lookup.select_steps([run], self._info.step)[0]
        self._dataset = _dataset_of(run, step, position)
        self._is_random = run.replayer.round.is_random(self._dataset)
        self._index: _RowIndex | None = None
        self._largest: tuple[float, Seen, Cells] | None = None
        self._error = ""
        self.batches: list[Seen] = []
        self.first_bad: int | None = None
        try:
            with contextlib.suppress(_Found):
                run.replayer.round.watch(run, step, position, self._add)
        except Exception:
            failure = next((one for one in step.failures if one.position == position), None)
            if not (failure and self.batches and self.batches[-1].has_failed):
                raise
            self._error = failure.message

    def _add(self, batch: Batch) -> None:
        rows = batch.rows
        if rows is None and self._dataset is not None:
            self._index = self._index or _RowIndex(self._info.examples(self._dataset))
            rows = self._index.rows_of(batch.data)
        floats = {name: part for name, part in batch.data.items() if part.dtype.kind == "f"}
        bad = self._cells({name: ~np.isfinite(part) for name, part in floats.items()})
        seen = Seen(
            _count(batch.data),
            float(batch.loss),
            float(batch.gradient_norm),
            None if rows is None else list(map(int, rows)),
            batch.nonfinite,
            bad,
            batch.has_failed,
        )
        self.batches.append(seen)
        if self.first_bad is None:
            self._note_largest(seen, floats)
            if batch.nonfinite:
                self.first_bad = len(self.batches) - 1
                if not self._whole:
                    raise _Found

    def _note_largest(self, seen: Seen, floats: Examples) -> None:
        for name, part in floats.items():
            sizes = np.where(np.isfinite(part), np.abs(part), 0)
            if sizes.size and sizes.max() > (abs(self._largest[0]) if self._largest else 0):
                only = np.zeros(part.shape, bool)
                only.flat[sizes.argmax()] = True
                self._largest = float(part.flat[sizes.argmax()]), seen, self._cells({name: only})

    def _cells(self, masks: Examples) -> Cells:
        rows: set[int] = set()
        columns: list[Column] = []
        for name, mask in masks.items():
            if mask.any():
                rows.update(np.nonzero(mask)[0].tolist())
                columns += [
                    self._column(name, mask, at) for at in np.argwhere(mask.any(0)).tolist()
                ]
        return Cells(sorted(rows), columns)

    def _column(self, name: str, tensor: Array, at: list[int]) -> Column:
        if name == "x" and tensor.ndim == 2:
            features = self._info.features
            return features[at[0]] if len(features) == tensor.shape[1] else at[0]
        return f"{name}{at}" if tensor[0].size > 1 else name

    @property
    def examples_of_an_epoch(self) -> int | None:
        summary = self._run.summary
        if summary and summary.answered[self._position]:
            return int(summary.examples[self._position])
        return self._index.count if self._index else None

    def in_table(self, rows: Sequence[int] | None) -> list[int] | None:
        """For data of `fl.datasets`, the same rows in the table that it was made of."""
        known = getattr(self._dataset, "table_rows", None)
        return None if known is None or rows is None else known[list(rows)].tolist()

    @property
    def is_from_data(self) -> bool:
        """Not if earlier batches had such numbers too: then the model means to take them."""
        first = next((at for at, batch in enumerate(self.batches) if batch.bad_cells.at), None)
        return first is not None and first == self.first_bad

    def explanation(self) -> str:
        """Where a NaN, an Inf or an error began. Empty if there is nothing to say."""
        return f"{self._fault()} {_OTHER_ORDER if self._is_random else self._mismatch()}".strip()

    def _mismatch(self) -> str:
        summary, sizes = self._run.summary, [batch.examples for batch in self.batches]
        if not (self._whole and any(sizes) and summary and summary.answered[self._position]):
            return ""
        recorded = summary.metrics["loss"][self._position]
        with np.errstate(all="ignore"):
            replayed = np.average([batch.loss for batch in self.batches], weights=sizes)
        if (
            np.isclose(replayed, recorded, 1e-2, 1e-6)
            or not np.isfinite([replayed, recorded]).any()
        ):
            return ""
        if np.isnan(replayed) and np.isnan(summary.norms[self._position]).any():  # type: ignore[index]
            return (
                f"The round recorded a loss of {recorded:.4g} all the same, since an optimised "
                "operation such as ReLU can turn a NaN into 0."
            )
        return (
            f"The replay's mean loss is {replayed:.4g}, but the round recorded {recorded:.4g}. The "
            "data may have changed since, or the training may be so unstable that rounding matters."
        )

    def _fault(self) -> str:
        if self.first_bad is not None:
            return self._of_nonfinite(self.first_bad)
        if self._error:
            last = self.batches[-1]
            rows = self._rows_text(last, range(last.examples))
            return f"Batch {len(self.batches) - 1} failed, with {rows}: {self._error}"
        summary = self._run.summary
        if self.batches and summary and summary.norms is not None:
            is_bad = ~np.isfinite(summary.norms[self._position])
            if summary.answered[self._position] and is_bad.any():
                return (
                    "Each batch of the replay has a finite loss and gradient. The update of "
                    f"{summary.layers[is_bad.argmax()].name!r} is not finite, so look at the "
                    f"optimizer's last step. {self._of_largest()}"
                ).strip()
        return ""

    def _of_nonfinite(self, number: int) -> str:
        batch = self.batches[number]
        assert batch.nonfinite
        place = _PLACES[batch.nonfinite.part].format(batch.nonfinite.layer)
        if batch.nonfinite.part == "weight" and number == 0:
            return f"The server's model had a NaN or an Inf already, in {place}."
        if batch.nonfinite.part == "weight":
            return (
                f"The optimizer's step after batch {number - 1} made a NaN or an Inf in {place}. "
                f"{self._of_sound_data(number - 1)}"
            )
        began = f"The first NaN or Inf is in batch {number}, in {place}."
        if self.is_from_data:
            return f"{began} It came from the data: {self._cells_text(batch, batch.bad_cells)}."
        return f"{began} {self._of_sound_data(number)}"

    def _of_sound_data(self, number: int) -> str:
        norms = [batch.gradient_norm for batch in self.batches[: number + 1]]
        norms = [norm for norm in norms if np.isfinite(norm)]
        growth = (
            f" The gradient's norm had grown from {norms[0]:.3g} to {norms[-1]:.3g}, so the "
            "learning rate may be too large."
            if norms and norms[-1] > 10 * norms[0]
            else ""
        )
        data = "The data of that batch is finite."
        if self.batches[number].bad_cells.at:
            data = "The data has such numbers too, but they did no harm in earlier batches."
        return f"{data} {self._of_largest()}".strip() + growth

    def _of_largest(self) -> str:
        if self._largest is None:
            return ""
        value, batch, cells = self._largest
        return f"The largest number read so far is {value:.3g}: {self._cells_text(batch, cells)}."

    def _cells_text(self, batch: Seen, cells: Cells) -> str:
        return f"{self._rows_text(batch, cells.at)}, {_listed('column', cells.columns)}"

    def _rows_text(self, batch: Seen, at: Iterable[int]) -> str:
        if batch.rows is None:
            return f"{_listed('row', list(at))} of the batch"
        rows = sorted(batch.rows[one] for one in at)
        text = f"{_listed('row', rows)} of this client"
        whole = self.in_table(rows)
        return f"{text} ({_listed('row', whole)} of the whole table)" if whole else text


def _listed(noun: str, items: Sequence[object]) -> str:
    more = len(items) - _MOST_LISTED
    text = ", ".join(map(repr, items[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")
    return f"{noun}{'s' * (len(items) > 1)} {text}"


def _dataset_of(run: Run, step: Step, position: int) -> Any:
    """None if the trace lacks it, and then the replay says why."""
    rows = (one.row(position) for one in client_values.side_of(run, step, True).value.series)
    return next((row.get() for row in rows if isinstance(row, HeldDataset)), None)


def _count(data: Examples) -> int:
    return max(map(len, data.values()), default=0)


class _RowIndex:
    """Finds examples by their content, which works whoever shuffled them, and however."""

    def __init__(self, parts: Iterable[Examples]) -> None:
        self._rows: dict[bytes, collections.deque[int]] = collections.defaultdict(collections.deque)
        self.count = 0
        for part in parts:
            for key in _keys(part):
                self._rows[key].append(self.count)
                self.count += 1

    def rows_of(self, data: Examples) -> list[int] | None:
        """Examples that are equal take turns."""
        found = []
        for key in _keys(data):
            if not (equal := self._rows.get(key)):
                return None
            found.append(equal[0])
            equal.rotate(-1)
        return found


def _keys(data: Examples) -> list[bytes]:
    rows = zip(*(data[name] for name in sorted(data)), strict=False)
    return [hashlib.blake2b(b"".join(map(_content, row)), digest_size=16).digest() for row in rows]


def _content(value: Any) -> bytes:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return b"\0".join(map(_content, value))
    return value if isinstance(value, bytes) else np.asarray(value).tobytes()
