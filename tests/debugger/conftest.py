import pytest

import fedlab as fl


@pytest.fixture(params=["batched", "localhost", "reference"])
def main_ways(request, shared_contexts):
    """Of `every_way`, those that record values most differently. Each file also tests them all."""
    with fl.framework.get_context_stack().install(shared_contexts(request.param)) as context:
        yield context
