import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from fedlab import datasets

PARTITIONS = st.one_of(
    st.just(datasets.iid()),
    st.floats(1e-6, 1e6).map(datasets.dirichlet),
    st.just(datasets.shards(1)),
)


def dealt(labels, num_clients, partition, seed=0):
    arrays = {"row": np.arange(len(labels)), "y": labels}
    return datasets.from_arrays(arrays, num_clients=num_clients, partition=partition, seed=seed)


@hypothesis.given(st.lists(st.integers(0, 4), min_size=1, max_size=40), PARTITIONS, st.data())
def test_every_row_goes_to_one_client_and_every_client_gets_one(labels, partition, more):
    clients, seed = more.draw(st.integers(1, len(labels))), more.draw(st.integers(0, 99))
    held = dealt(labels, clients, partition, seed).label_counts("row")
    assert held.shape == (clients, len(labels))
    assert (held.sum(axis=0) == 1).all() and (held.sum(axis=1) > 0).all()
    assert held.equals(dealt(labels, clients, partition, seed).label_counts("row"))


@hypothesis.settings(max_examples=30)
@hypothesis.given(st.integers(1, 8), st.integers(1, 4), st.integers(32, 99))
def test_iid_and_shards_are_even(clients, per_client, size):
    for partition, slack in ((datasets.iid(), 1), (datasets.shards(per_client), per_client)):
        sizes = dealt(np.arange(size) % 5, clients, partition).sizes.values()
        assert sum(sizes) == size and max(sizes) - min(sizes) <= slack


def test_partitions_skew_the_labels_as_they_promise():
    def counts(partition):
        return dealt(np.arange(4000) % 10, 10, partition).label_counts()

    def top_share(partition):
        return counts(partition).max(axis=1).sum() / 4000

    assert top_share(datasets.iid()) < 0.15 and top_share(datasets.dirichlet(100)) < 0.15
    assert top_share(datasets.dirichlet(0.05)) > 0.4
    assert (counts(datasets.shards(2)) > 0).sum(axis=1).max() == 2


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: datasets.dirichlet(0), "above 0"),
        (lambda: dealt([0, 1], 3, None), "at most the number of rows, 2, got 3"),
        (lambda: dealt([0, 1], 2, datasets.shards(2)), "2 rows into 4 shards"),
        (lambda: dealt([0, 1], 2, datasets.shards), "a call such as"),
        (lambda: dealt([0, 1], 2, lambda labels, count, rng: [0, 0]), "each client a row"),
        (lambda: dealt(np.eye(2), 2, datasets.shards(1)), "one-hot"),
        (lambda: datasets.from_arrays({"x": [1], "y": [1, 2]}, num_clients=1), "'y' has 2"),
        (lambda: datasets.from_arrays({"x": [1]}), "either client_ids"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises((ValueError, TypeError), match=message):
        misuse()
