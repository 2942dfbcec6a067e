"""Times `from_csv` on files of growing size: python benchmarks/csv_loading.py"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fedlab import datasets

ROWS_PER_CLIENT = 100


def write(path: Path, rows: int, separator: str, decimal: str) -> None:
    rng = np.random.default_rng(0)
    columns = {
        "client": [f"{n:05}" for n in rng.permutation(rows) // ROWS_PER_CLIENT],
        "reading": rng.normal(size=rows),  # All different, which is the reader's worst case.
        "dose": rng.uniform(0, 500, rows).round(2),
        "age": rng.integers(18, 90, rows),
        "ward": rng.choice(["north", "south"], rows),
    }
    pd.DataFrame(columns).to_csv(path, index=False, sep=separator, decimal=decimal)


def main() -> None:
    print("rows       clients  style    MB  seconds  CPU seconds  µs a row  peak MB")
    cases = [(250_000, ",."), (500_000, ",."), (1_000_000, ",."), (1_000_000, ";,")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for rows, style in cases:
            write(path, rows, *style)
            start, cpu_start = time.perf_counter(), time.process_time()
            clients = len(datasets.from_csv(path, "client"))
            wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"{rows:<10,} {clients:>7,}  {style:<5} {path.stat().st_size / 1e6:5.0f} "
                f"{wall:8.1f} {cpu:12.1f} {cpu / rows * 1e6:9.1f} {peak:8.0f}"
            )


if __name__ == "__main__":
    main()
