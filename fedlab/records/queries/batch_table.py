"""A client's batches as a table."""

import html

import numpy as np
import pandas as pd

from fedlab.records.queries.batches import ClientBatches


class BatchTable(pd.DataFrame):
    """It shows its explanation above the rows, since a long table hides the row that matters."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None):  # A terminal would hide the loss.
            return f"{self.attrs['explanation']}\n{super().__repr__()}"

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()  # type: ignore[misc]
        return table and f"<p>{html.escape(self.attrs['explanation'])}</p>{table}"


def batch_table(replayed: ClientBatches) -> pd.DataFrame:
    batches, size = replayed.batches, replayed.examples_of_an_epoch
    examples = np.array([batch.examples for batch in batches], np.int64)
    columns: dict[str, object] = {
        "batch": np.arange(len(batches)),
        "epoch": (examples.cumsum() - examples) // size if size else np.zeros_like(examples),
        "examples": examples,
        "loss": np.array([batch.loss for batch in batches]),
        "gradient_norm": np.array([batch.gradient_norm for batch in batches]),
        "rows": pd.Series([batch.rows for batch in batches], dtype=object),
    }
    if (first := replayed.first_bad) is not None:
        place = batches[first].nonfinite
        assert place
        columns["layer"] = [
            (place.layer or place.part) * (at == first) for at in range(len(batches))
        ]
        columns["nonfinite_rows"] = rows = [batch.bad_rows for batch in batches]
        if replayed.in_table([]) is not None:
            columns["nonfinite_table_rows"] = list(map(replayed.in_table, rows))
        columns["nonfinite_columns"] = [batch.bad_cells.columns for batch in batches]
    explanation = replayed.explanation()
    table = BatchTable(columns) if explanation else pd.DataFrame(columns)
    table.attrs["explanation"] = explanation
    return table
