"""A batch's mean has the bits of adding one client after another."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.fastpaths.batching import folds
from fedlab.graphs.data.values import Column
from fedlab.language.structure import unnamed


@given(
    clients=st.sampled_from([1, 2, 9, 300]),
    shape=st.sampled_from([(), (1,), (2,), (3, 5), (1, 7), (9000,), (0,)]),
    dtypes=st.tuples(*[st.sampled_from([np.float32, np.float32, np.float64])] * 2),
    start=st.sampled_from([0.0, 0.0, 0.3]),
)
def test_a_weighted_sum_adds_in_the_order_of_the_clients(clients, shape, dtypes, start):
    random = np.random.default_rng(clients)
    weights = random.uniform(0, 99, clients).astype(dtypes[0])
    rows = np.asarray(random.lognormal(0, 9, (clients, *shape)), dtypes[1])
    wanted = np.full(shape, start)
    for weight, row in zip(weights, rows, strict=True):
        wanted = wanted + np.float64(weight) * row.astype(np.float64)

    columns = (
        Column(fl.TensorType(one.dtype, one.shape[1:]), stack=one) for one in (weights, rows)
    )
    total = unnamed(np.full(shape, start), np.zeros(()))
    got = folds.weighted_mean(total, unnamed(*columns), clients)
    np.testing.assert_array_equal(got[0], wanted, strict=True)
