import pytest

import fedlab as fl
from tests.workers.support import installed


@pytest.fixture(scope="package")
def _pool():
    backends = [f"tests.workers.backends:{name}" for name in ("first", "second", "Third")]
    context = fl.contexts.localhost(3, aggregators=2, data_backend=backends, timeout=8)
    yield context
    context.close()


@pytest.fixture
def pool(_pool):
    """Workers 0 and 1 under aggregator 0, and 2 under 1. What a test breaks is mended after it."""
    with installed(_pool):
        yield _pool
    for member in (*_pool.workers, *_pool.aggregators):
        if member._state() == "paused":
            member.resume()
        elif member._state() == "dead":
            member.restart()
