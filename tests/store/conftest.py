import numpy as np
import pytest

import fedlab as fl


@pytest.fixture(scope="package")
def spread():
    """A round whose clients each make 160 kB from the model and a number. 13 fails."""
    vector = fl.TensorType(np.float32, [40_000])

    @fl.python_computation(vector, np.float32, returns={"update": vector, "loss": np.float32})
    def train(model, x):
        assert x != 13, "unlucky"
        with np.errstate(invalid="ignore"):
            return {"update": model + np.sqrt(x), "loss": x}

    @fl.federated_computation(fl.type_at_server(vector), fl.type_at_clients(np.float32))
    def one_round(model, data):
        return fl.federated_mean(fl.federated_map(train, (fl.federated_broadcast(model), data)))

    def run(number, second=4.0):
        """In that round, entry i of ann's update is number + i + 1."""
        return one_round(number + np.arange(40_000, dtype=np.float32), {"ann": 1.0, "bo": second})

    return run


@pytest.fixture(autouse=True)
def context(shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts("flat")):
        yield
