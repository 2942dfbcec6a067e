"""`ClientData`: a dataset for each client, made when it is first asked for."""

import copy
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fedlab.datasets import blanks, labels, naming, preview
from fedlab.datasets import features as inputs
from fedlab.datasets.columns import Array, Columns, Rows, one_per_row
from fedlab.graphs import has_tensorflow, tf
from fedlab.graphs.data.arrays import Table, TableRows
from fedlab.language import python_values, types
from fedlab.language.errors import count_of, name_clients, short_tracebacks
from fedlab.language.support.arguments import check_whole
from fedlab.views.graphics.picture import Picture

if TYPE_CHECKING:
    import tensorflow

Seed = int | Sequence[int]
Step = Callable[["tensorflow.data.Dataset"], "tensorflow.data.Dataset"]


class _Owner:
    """All client data with the same arrays shares one, so a trace can tell when none is left."""


class ClientData(Mapping[str, "tensorflow.data.Dataset"]):
    """A read-only mapping from a client's id to its `tf.data.Dataset`.

    Make one with `from_csv`, `from_folder`, `from_dataframe` or `from_arrays`, and pass it as a
    value at `CLIENTS`. No method changes it: each returns a new one. Sizes, splits and previews
    count rows, also after `batches` and `preprocess`.

    Example:
        >>> import fedlab as fl
        >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
        >>> data.client_ids, data.sizes
        (['a', 'b'], {'a': 2, 'b': 2})
        >>> [int(row["y"]) for row in data["a"]]
        [0, 1]
    """

    def __init__(
        self,
        columns: Columns,
        rows: Rows,
        label: str | None = None,
        changes: blanks.Changes | None = None,
    ) -> None:
        self._columns = columns
        self._changes = changes or blanks.Changes()
        self._rows = rows
        self._all_rows = rows  # Those of the whole table, also in a part of it.
        self._label = label
        self._pairs: tuple[Array, Array] | None = None  # What `batches` made of the columns.
        self._table: Any = None  # The one or the other, as the datasets share them.
        self._owner = _Owner()
        self._features: list[str] | None = None
        self._batch_size: int | None = None
        self._steps: tuple[Step, ...] = ()
        self._made: dict[str, tensorflow.data.Dataset] = {}
        self._in_arrays: dict[str, TableRows] = {}

    @property
    def client_ids(self) -> list[str]:
        """The clients' ids, sorted, with `site2` before `site10`."""
        return list(self._rows)

    @property
    def sizes(self) -> dict[str, int]:
        """How many rows each client has."""
        return {client: len(rows) for client, rows in self._rows.items()}

    @property
    def element_type(self) -> types.Type:
        """The type of one element: a computation takes `fl.SequenceType(data.element_type)`."""
        return python_values.infer_type(self.sequence_of(next(iter(self)))).element  # type: ignore[attr-defined]

    @property
    def feature_names(self) -> list[str] | None:
        """The features in their order, such as `["age", "sex=F", "sex=M"]`. None before `batches`.

        To give a test file the same features, pass them as `features` to its `batches`.
        """
        return None if self._features is None else list(self._features)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, client: object) -> bool:
        return client in self._rows

    def __getitem__(self, client: str) -> "tensorflow.data.Dataset":
        if isinstance(client, list):
            raise TypeError("For several clients, use select([...]).")
        self._check_has(client)
        if client not in self._made:
            self._made.setdefault(client, self._make(client))  # The first of two threads wins.
        return self._made[client]

    def sequence_of(self, client: str) -> "tensorflow.data.Dataset | TableRows":
        """Returns what a call takes as one client's data. That needs no TensorFlow."""
        if client in self._made:
            return self._made[client]
        if has_tensorflow() or self._steps:
            return self[client]
        if client not in self._in_arrays:
            self._check_has(client)
            self._in_arrays[client] = TableRows(*self._selection(client))
        return self._in_arrays[client]

    def _selection(self, client: str) -> tuple[Table, Array, int | None]:
        if not self._table:
            self._table = Table(self._pairs or self._columns, self._changes.kept, self._owner)
        return self._table, self._rows[client], self._batch_size

    def _check_has(self, client: str) -> None:
        if client not in self._rows:
            known = name_clients(self.client_ids)
            raise KeyError(f"There is no client {client!r}, only {known}. Client ids are text.")

    def _make(self, client: str) -> "tensorflow.data.Dataset":
        from fedlab.graphs.data.array_dataset import ArrayDataset

        dataset = ArrayDataset(*self._selection(client))
        for step in self._steps:
            # It may be first asked for while a function is staged, and must outlive that graph.
            with tf.init_scope():
                dataset = step(dataset)
            if not isinstance(dataset, tf.data.Dataset):
                raise TypeError(
                    "The function given to preprocess must return a tf.data.Dataset, but for "
                    f"client {client!r} it returned {type(dataset).__name__}."
                )
        return dataset

    def _with_rows(self, rows: Rows) -> "ClientData":
        changed = copy.copy(self)
        changed._rows, changed._made, changed._in_arrays = rows, {}, {}
        return changed

    def _only(self, positions: Iterable[int]) -> "ClientData":
        clients = self.client_ids
        part = copy.copy(self)  # It shares the datasets, so that no round makes one again.
        part._rows = {clients[at]: self._rows[clients[at]] for at in sorted(positions)}
        return part

    def preprocess(self, fn: Step) -> "ClientData":
        """Applies a function to each client's dataset.

        Args:
            fn: Takes a `tf.data.Dataset` and returns one. It runs once for each client, when that
                client's dataset is first used.

        Returns:
            The same clients, with the datasets that `fn` returns.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> len(data.preprocess(lambda rows: rows.repeat(3))["a"])
            6
        """
        if not callable(fn):
            raise TypeError(f"`fn` must be a function from a dataset to a dataset, got {fn!r}.")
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
        classes: Sequence[str | bytes | float] | None = None,
        seed: Seed | None = None,
    ) -> "ClientData":
        """Makes batches `(features, label)` for a Keras model.

        The features are `float32` columns side by side; a single image keeps its shape. A text
        feature becomes one column of 0 and 1 for each of its values, the same on every client.

        Args:
            size: The number of rows in a batch.
            label: The column to predict. The default is `y`, or the `label` of `from_arrays`.
            features: The columns to predict from, in order. The default is all other columns.
                `"sex=F"` means the one-hot column for one value of `sex`.
            classes: The label's values, which are numbered from 0. A text label needs it.
            seed: Shuffles each client's rows once. Without it, they keep their order.

        Returns:
            The same clients, in batches. The label is `int32`, or `float32` if it has floats.

        Example:
            >>> import fedlab as fl
            >>> table = {"age": [61, 35], "sex": ["F", "M"], "ill": ["yes", "no"]}
            >>> data = fl.datasets.from_arrays(table, client_ids=["a", "b"])
            >>> batches = data.batches(32, label="ill", classes=["no", "yes"])
            >>> batches.feature_names
            ['age', 'sex=F', 'sex=M']
            >>> [part.numpy().tolist() for part in next(iter(batches["a"]))]
            [[[61.0, 1.0, 0.0]], [1]]
        """
        check_whole("size", size)
        if self._steps or self._batch_size:
            raise ValueError("Call `batches` only once, and before preprocess(...).")
        name = self._label_or(label)
        chosen = inputs.find(self._columns, name, features, self._all_rows, self._changes)
        rows = self._rows if seed is None else self._shuffled(seed)
        y, rows = labels.targets(name, self._columns[name], rows, classes, self._changes)
        paired = self._with_rows(rows)
        paired._label, paired._features = name, [feature.name for feature in chosen]
        paired._pairs, paired._table = (inputs.matrix(self._columns, chosen), y), None
        paired._owner = _Owner()
        paired._batch_size = int(size)
        return paired

    def _label_or(self, label: str | None) -> str:
        return naming.find_label(label or self._label, list(self._columns))

    def _shuffled(self, seed: Seed) -> Rows:
        """A client's order depends on its id, and not on other clients or an earlier shuffle."""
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
        """Keeps only the clients that you name.

        Args:
            client_ids: One id, or several.

        Returns:
            Those clients, in their usual order.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> data.select(["b"]).sizes
            {'b': 2}
        """
        wanted = dict.fromkeys(naming.as_list(client_ids))
        if not wanted:
            raise ValueError("`client_ids` must name at least one client, got none.")
        for client in wanted:
            self._check_has(client)
        return self._only(at for at, client in enumerate(self) if client in wanted)

    @short_tracebacks()
    def sample(self, n: int, seed: Seed | None = None) -> "ClientData":
        """Picks clients at random.

        Args:
            n: How many different clients to pick.
            seed: The same seed picks the same clients. For each round, pass `(seed, round)`.

        Returns:
            Those clients, in their usual order.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> len(data.sample(1, seed=(0, 7)))
            1
        """
        check_whole("n", n)
        if n > len(self):
            raise ValueError(f"Cannot sample {n:,} of {count_of(len(self), 'client')}.")
        return self._only(np.random.default_rng(seed).choice(len(self), n, replace=False))

    @short_tracebacks()
    def split_rows(self, test: float = 0.2, seed: Seed = 0) -> tuple["ClientData", "ClientData"]:
        """Holds out some of each client's rows for testing.

        Args:
            test: The share of the rows to hold out. Both parts get at least one row, but a client
                with only one row is only in the training part.
            seed: The same seed holds out the same rows.

        Returns:
            `(train, test)`. The rows keep their order.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> train, test = data.split_rows(0.5)
            >>> test.sizes
            {'a': 1, 'b': 1}
        """
        train_rows, test_rows = {}, {}
        for client, drawn in self._shuffled(seed).items():
            rows = self._rows[client]
            is_test = np.isin(rows, drawn[: _held_out(test, len(rows))])
            train_rows[client] = rows[~is_test]
            if is_test.any():
                test_rows[client] = rows[is_test]
        if not test_rows:
            raise ValueError(
                "Every client has only one row, so no row can be held out. Use `split_clients`."
            )
        return self._with_rows(train_rows), self._with_rows(test_rows)

    @short_tracebacks()
    def split_clients(self, test: float = 0.2, seed: Seed = 0) -> tuple["ClientData", "ClientData"]:
        """Holds out whole clients for testing.

        Args:
            test: The share of the clients to hold out. Both parts get at least one client.
            seed: The same seed holds out the same clients.

        Returns:
            `(train, test)`.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> train, test = data.split_clients(0.5)
            >>> len(train), len(test)
            (1, 1)
        """
        count = _held_out(test, len(self))
        if not count:
            raise ValueError(
                "There is no second client to hold out. Use `split_rows` to hold out some rows."
            )
        naming.check_seed(seed)
        order = np.random.default_rng(seed).permutation(len(self))
        return self._only(order[count:]), self._only(order[:count])

    @short_tracebacks()
    def label_counts(self, label: str | None = None) -> pd.DataFrame:
        """Counts how often each client has each label.

        Args:
            label: The column to count. The default is the label of `batches`, or `y`.

        Returns:
            A table with a row for each client and a column for each value of the label.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> data.label_counts().loc["b"].to_dict()
            {0: 0, 1: 2}
        """
        name = self._label_or(label)
        rows = np.concatenate(list(self._rows.values()))
        owners = np.repeat(np.arange(len(self)), list(self.sizes.values()))
        values = one_per_row(self._columns[name])[rows]
        if unfilled := self._changes.before_median.get(name):  # A median is not a label.
            is_known = ~unfilled.blank[rows]
            values, owners = unfilled.values[rows[is_known]], owners[is_known]
        if values.ndim > 1:
            raise ValueError(
                f"A label must be one value in each row, but {name!r} has an array in each row."
            )
        codes, classes = pd.factorize(values, sort=True, use_na_sentinel=False)
        if len(classes) > _MOST_CLASSES:
            raise ValueError(
                f"The column {name!r} has {len(classes):,} different values, and at most "
                f"{_MOST_CLASSES:,} can be counted. Pass a column of classes as `label`."
            )
        counts = np.bincount(owners * len(classes) + codes, minlength=len(self) * len(classes))
        return pd.DataFrame(
            counts.reshape(len(self), len(classes)),
            pd.Index(self.client_ids, name="client"),
            pd.Index(classes, name=name),
        )

    @short_tracebacks()
    def preview(self, label: str | None = None) -> Picture:
        """Draws how many rows each client has, and of which labels.

        Args:
            label: The column that colours the bars. The default is the label of `batches`, or `y`.

        Returns:
            A picture of up to 16 clients. A notebook shows it, and `print` gives it as text.

        Example:
            >>> import fedlab as fl
            >>> data = fl.datasets.from_arrays({"y": [0, 1, 1, 1]}, client_ids=["a", "a", "b", "b"])
            >>> "0 ×1, 1 ×1" in data.preview().text
            True
        """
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
        raise ValueError(f"`test` must be between 0 and 1, such as 0.2, got {share!r}.")
    return min(max(round(share * total), 1), total - 1)
