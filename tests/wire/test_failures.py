"""Errors on their way from a worker, through aggregators, to the driver."""

import pytest

from fedlab.language.errors import RetryableError
from fedlab.proto.executor_pb2 import Report
from fedlab.wire.failures import read_failure, write_failure


def sent(error, *workers):
    for worker in workers:
        failure = Report.Failure()
        write_failure(error, failure)
        error = read_failure(failure, str, worker)
    return error


@pytest.mark.parametrize(
    "path", [["worker 1"], ["worker 1 (127.0.0.1:80)", "aggregator 0", "aggregator 2"]]
)
@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (ValueError("On Monday: no\nrows"), ValueError, "On {}: On Monday: no\nrows"),
        (RetryableError("gone"), RetryableError, "On {}: gone"),
        (ZeroDivisionError("by: zero"), RuntimeError, "ZeroDivisionError on {}: by: zero"),
    ],
)
def test_an_error_keeps_its_kind_and_names_the_path_to_its_worker(path, error, kind, text):
    arrived = sent(error, *path)
    assert type(arrived) is kind
    assert str(arrived) == text.format("/".join(reversed(path)))
    assert not vars(arrived)
