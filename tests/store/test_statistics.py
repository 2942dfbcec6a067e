import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import fedlab as fl
from fedlab.records.captured.measures import summarize

DTYPES = arrays.floating_dtypes(endianness="=") | arrays.integer_dtypes(endianness="=")


@given(arrays.arrays(DTYPES | arrays.boolean_dtypes(), arrays.array_shapes(min_side=0, max_side=4)))
def test_a_range_is_that_of_the_finite_numbers(stack):
    expected = []
    for row in stack:
        finite = [float(number) for number in np.ravel(row) if np.isfinite(number)]
        ends = min(finite, default=np.nan), max(finite, default=np.nan)
        expected.append([*ends, np.size(row) - len(finite)])
    np.testing.assert_equal(summarize(stack).ranges.tolist(), expected)


@pytest.mark.parametrize(
    ("dtype", "ends"), [(ml_dtypes.bfloat16, [-2, 1]), (np.complex64, [np.nan] * 2)]
)
def test_other_kinds_of_number(dtype, ends):
    ranges = summarize(np.array([[1, np.inf, -2], [1, 1, -2]], dtype)).ranges
    np.testing.assert_equal(ranges, [[*ends, 1], [*ends, 0]])


def test_the_table_has_each_field_of_each_client_that_answered(spread, tmp_path):
    with fl.trace() as trace:
        spread(1)
        with pytest.raises(fl.ClientError):
            spread(2, 13.0)
    assert trace.statistics("train").drop(columns="norm").values.tolist() == [
        [1, "ann", "update", 2, 40_001, 0],
        [1, "bo", "update", 3, 40_002, 0],
        [1, "ann", "loss", 1, 1, 0],
        [1, "bo", "loss", 4, 4, 0],
        [2, "ann", "update", 3, 40_002, 0],
        [2, "ann", "loss", 1, 1, 0],
    ]
    at_server = trace.statistics("federated_mean", field="loss")
    assert at_server.values.tolist() == [[1, None, "loss", 2.5, 2.5, 2.5, 0]]
    trace.save(tmp_path / "bare", values=False)
    with pytest.raises(fl.MissingValueError, match="saved without values"):
        fl.load_trace(tmp_path / "bare").statistics("train")
