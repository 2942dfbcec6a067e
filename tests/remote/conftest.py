import pytest

from fedlab.remote.stubs import RPC_MODES
from tests.remote.hosts import hosted


@pytest.fixture(params=RPC_MODES)
def mode(request):
    return request.param


@pytest.fixture
def worker():
    with hosted() as host:
        yield host
