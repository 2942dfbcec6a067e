import numpy as np
import pytest

from fedlab import datasets


@pytest.fixture
def rows_of():
    """Each client's columns as lists, read through its dataset."""

    def plain(value):
        return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()

    def rows_of(data):
        whole = {client: data[client].batch(10**4).get_single_element() for client in data}
        return {
            client: {name: list(map(plain, values.numpy())) for name, values in columns.items()}
            for client, columns in whole.items()
        }

    return rows_of


@pytest.fixture
def load(tmp_path):
    def load(content, client_column="client", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return datasets.from_csv(path, client_column, **options)

    return load
