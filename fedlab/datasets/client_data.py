"""`ClientData`: a dataset for each client, made when it is first asked for."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, labels, naming, preview, row_ids
from fedlab.datasets import features as inputs
from fedlab.datasets.columns import Array, Columns, one_per_row
from fedlab.language import types
from fedlab.language.errors import count_of, name_clients, short_tracebacks
from fedlab.views.picture import Picture

Dataset = Any
Seed = int | Sequence[int]


class ClientData(Mapping[str, Dataset]):
    """A read-only mapping from label to `tf.data.Dataset`. Pass it as a value at `CLIENTS`.

    `from_csv` and its neighbours make one. No method changes it. Sizes, splits and previews are of
    the rows as they were before `batches` and `preprocess`.
    """

    def __init__(
        self,
        columns: Columns,
        rows: dict[str, Array],
        label: str | None = None,
        changes: blanks.Changes | None = None,
    ) -> None:
        self._columns = columns
        self._changes = changes or blanks.Changes()
        self._rows = rows
        self._label = label
        self._pairs: tuple[Array, Array] | None = None  # What `batches` made of the columns.
        self._features: list[str] | None = None
        self._steps: tuple[Callable[[Dataset], Dataset], ...] = ()
        self._made: dict[str, Dataset] = {}

    @property
    def client_ids(self) -> list[str]:
        """The labels, sorted, with `site2` before `site10`."""
        return list(self._rows)

    @property
    def sizes(self) -> dict[str, int]:
        """How many rows each client has."""
        return {client: len(rows) for client, rows in self._rows.items()}

    @property
    def element_type(self) -> types.Type:
        """The type of one element: a computation takes `fl.SequenceType(data.element_type)`."""
        return types.to_type(self[next(iter(self))].element_spec)

    @property
    def feature_names(self) -> list[str] | None:
        """The columns that `batches` put side by side, in their order. Before `batches`, None."""
        return None if self._features is None else list(self._features)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, client: object) -> bool:
        return client in self._rows

    def __getitem__(self, client: str) -> Dataset:
        if isinstance(client, list):
            raise TypeError("For several clients, use select([...]).")
        self._check_has(client)
        if client not in self._made:
            self._made.setdefault(client, self._make(client))  # The first of two threads wins.
        return self._made[client]

    def _check_has(self, client: str) -> None:
        if client not in self._rows:
            known = name_clients(self.client_ids)
            raise KeyError(f"There is no client {client!r}, only {known}. Labels are text.")

    def _make(self, client: str) -> Dataset:
        from fedlab.graphs import tf

        # It may be first asked for while a function is being traced, and must outlive that graph.
        with tf.init_scope():
            rows = self._rows[client]

            def own(values: Array) -> Any:
                return (
                    tf.constant(values[rows], tf.string) if values.dtype == object else values[rows]
                )

            elements = tf.nest.map_structure(own, self._pairs or self._columns)
            dataset = tf.data.Dataset.from_tensor_slices(elements)
            for step in self._steps:
                dataset = step(dataset)
                if not isinstance(dataset, tf.data.Dataset):
                    raise TypeError(
                        "The function given to preprocess must return a tf.data.Dataset, but for "
                        f"client {client!r} it returned {type(dataset).__name__}."
                    )
        return dataset

    def _with_rows(self, rows: dict[str, Array]) -> "ClientData":
        changed = copy.copy(self)
        changed._rows, changed._made = rows, {}
        return changed

    def _only(self, positions: Iterable[int]) -> "ClientData":
        clients = self.client_ids
        part = copy.copy(self)  # It shares the datasets, so that no round makes one again.
        part._rows = {clients[at]: self._rows[clients[at]] for at in sorted(positions)}
        return part

    def preprocess(self, fn: Callable[[Dataset], Dataset]) -> "ClientData":
        """Each client's dataset becomes `fn(dataset)`, once, when it is first used."""
        if not callable(fn):
            raise TypeError(f"preprocess takes a function from dataset to dataset, not {fn!r}.")
        changed = self._with_rows(self._rows)
        changed._steps = (*self._steps, fn)
        return changed

    @short_tracebacks()
    def batches(
        self,
        size: int,
        *,
        label: str | None = None,
        features: str | Sequence[str] | None = None,
        classes: Sequence[Any] | None = None,
        seed: Seed | None = None,
    ) -> "ClientData":
        """Batches `(features, label)` for a Keras model.

        The `features`, by default all other columns, stand side by side as `float32`. `classes`
        numbers the label's values from 0. With a `seed`, each client's rows are shuffled once.
        """
        naming.check_count(size, "The batch size")
        if self._steps:
            raise ValueError("batches works on rows, so call it once, and before preprocess.")
        name = self._label_or(label)
        chosen = inputs.find(self._columns, name, features, self._is_id)
        rows = self._rows if seed is None else self._shuffled(seed)
        y, rows = labels.targets(name, self._columns[name], rows, classes, self._changes)
        paired = self._with_rows(rows)
        paired._label, paired._features = name, [feature.name for feature in chosen]
        paired._pairs = inputs.matrix(self._columns, chosen), y
        return paired.preprocess(lambda dataset: dataset.batch(size))

    def _is_id(self, name: str) -> bool:
        return row_ids.is_id(name, self._columns[name], self._rows, self._changes.num_dropped)

    def _label_or(self, label: str | None) -> str:
        return naming.find_label(label or self._label, list(self._columns))

    def _shuffled(self, seed: Seed) -> dict[str, Array]:
        """A client's order depends on its label, and not on other clients or an earlier shuffle."""
        naming.check_seed(seed)
        entropy = np.ravel(seed).tolist()
        return {
            client: np.random.default_rng([*entropy, zlib.crc32(ascii(client).encode())]).permuted(
                np.sort(rows)
            )
            for client, rows in self._rows.items()
        }

    @short_tracebacks()
    def select(self, client_ids: str | Iterable[str]) -> "ClientData":
        """Only these clients, in the usual order."""
        wanted = dict.fromkeys(naming.as_list(client_ids))
        if not wanted:
            raise ValueError("select needs at least one client.")
        for client in wanted:
            self._check_has(client)
        return self._only(at for at, client in enumerate(self) if client in wanted)

    @short_tracebacks()
    def sample(self, n: int, seed: Seed | None = None) -> "ClientData":
        """`n` different clients. For a repeatable run, pass `seed=(seed, round)`."""
        naming.check_count(n, "The number of clients")
        if n > len(self):
            raise ValueError(f"Cannot sample {n:,} of {count_of(len(self), 'client')}.")
        return self._only(np.random.default_rng(seed).choice(len(self), n, replace=False))

    @short_tracebacks()
    def split_rows(self, test: float = 0.2, seed: Seed = 0) -> tuple["ClientData", "ClientData"]:
        """`(train, test)`, with that share of each client's rows held out.

        Both parts get at least one row, except that a client with a single row only trains.
        The rows keep their order.
        """
        train_rows, test_rows = {}, {}
        for client, drawn in self._shuffled(seed).items():
            rows = self._rows[client]
            is_test = np.isin(rows, drawn[: _held_out(test, len(rows))])
            train_rows[client] = rows[~is_test]
            if is_test.any():
                test_rows[client] = rows[is_test]
        if not test_rows:
            raise ValueError("No client has a second row to hold out. Use split_clients.")
        return self._with_rows(train_rows), self._with_rows(test_rows)

    @short_tracebacks()
    def split_clients(self, test: float = 0.2, seed: Seed = 0) -> tuple["ClientData", "ClientData"]:
        """`(train, test)`, with that share of the clients, and at least one, held out whole."""
        count = _held_out(test, len(self))
        if not count:
            raise ValueError("There is no second client to hold out. Use split_rows.")
        naming.check_seed(seed)
        order = np.random.default_rng(seed).permutation(len(self))
        return self._only(order[count:]), self._only(order[:count])

    @short_tracebacks()
    def label_counts(self, label: str | None = None) -> pd.DataFrame:
        """How often each client (a row) has each value (a column) of the column `label`."""
        name = self._label_or(label)
        rows = np.concatenate(list(self._rows.values()))
        owners = np.repeat(np.arange(len(self)), list(self.sizes.values()))
        values = one_per_row(self._columns[name])[rows]
        if unfilled := self._changes.before_median.get(name):  # A median is not a label.
            is_known = ~unfilled.blank[rows]
            values, owners = unfilled.values[rows[is_known]], owners[is_known]
        if values.ndim > 1:
            raise ValueError(f"A label has one value in a row, but {name!r} has an array.")
        codes, classes = pd.factorize(values, sort=True, use_na_sentinel=False)
        if len(classes) > _MOST_CLASSES:
            raise ValueError(
                f"The column {name!r} has {len(classes):,} different values, and a label's mix is "
                f"counted for up to {_MOST_CLASSES:,}."
            )
        counts = np.bincount(owners * len(classes) + codes, minlength=len(self) * len(classes))
        return pd.DataFrame(
            counts.reshape(len(self), len(classes)),
            pd.Index(self.client_ids, name="client"),
            pd.Index(classes, name=name),
        )

    @short_tracebacks()
    def preview(self, label: str | None = None) -> Picture:
        """A picture of the clients' sizes, and of their mix of the column `label`."""
        usual = self._columns.get(self._label or "y")
        mixed = label is not None or (usual is not None and _are_classes(one_per_row(usual)))
        counts = self.label_counts(label) if mixed else None
        return Picture(preview.chart(self.sizes, self._describe_columns(), counts))

    def _describe_columns(self) -> str:
        described = (
            f"{name}: {'text' if values.dtype == object else values.dtype}"
            + (str(list(values.shape[1:])) if values.ndim > 1 else "")
            for name, values in self._columns.items()
        )
        return preview.some_columns(described)

    def __repr__(self) -> str:
        rows = count_of(sum(self.sizes.values()), "row")
        return (
            f"<ClientData: {count_of(len(self), 'client')}, {rows} of {self._describe_columns()}>"
        )

    def _repr_html_(self) -> str:
        return self.preview()._repr_html_()


_MOST_CLASSES = 1000


def _are_classes(values: Array) -> bool:
    return values.ndim == 1 and values.dtype.kind != "f" and len(pd.unique(values)) <= 100


def _held_out(share: float, total: int) -> int:
    if not 0 < share < 1:
        raise ValueError(f"test is a share between 0 and 1, such as 0.2, not {share!r}.")
    return min(max(round(share * total), 1), total - 1)
