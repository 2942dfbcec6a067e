"""A second kind of local function needs only to register its call."""

import numpy as np
import pytest

import fedlab as fl
from fedlab.fastpaths.chunking import chunked_aggregation, sections
from fedlab.frontend.computation import Computation
from fedlab.kernel.plain import NumpyFunction


def checked_root(x):
    if x < 0:
        raise ValueError("negative reading")
    return np.sqrt(np.float32(x))


root = Computation(NumpyFunction("root", checked_root, fl.FunctionType(np.float32, np.float32)))
double = fl.tf_computation(lambda x: 2 * x, np.float32)
both = fl.federated_computation(lambda x: double(root(x)), np.float32)


@fl.federated_computation(fl.type_at_clients(np.float32))
def program(readings):
    roots = fl.federated_map(root, readings)
    return fl.federated_map(root, fl.federated_sum(fl.federated_map(both, roots)))


@pytest.mark.parametrize("name", ["flat", "batched", "deep", "eager", "caching", "reference"])
@pytest.mark.parametrize("in_chunks", [False, True])
def test_it_runs_beside_graphs_and_is_traced(shared_contexts, monkeypatch, name, in_chunks):
    if in_chunks:
        monkeypatch.setattr(sections, "MAX_HELD_BYTES", 0)
        monkeypatch.setattr(chunked_aggregation, "CHUNK_BYTES", 16)
    monkeypatch.setattr(chunked_aggregation, "_plans", type(chunked_aggregation._plans)())
    with fl.framework.get_context_stack().install(shared_contexts(name)), fl.trace() as trace:
        assert program({"ann": 16, "bo": 81, "cy": 81}) == 4
        assert trace.client_values("root") == {"ann": 4, "bo": 9, "cy": 9}
        assert trace.replay("root", "bo") == 9
        assert "root" in trace.calls().svg
        with pytest.raises(fl.ClientError, match="root failed on client 1: ValueError: negative"):
            program([1, -1, 1])


def test_it_is_refused_by_name_if_it_cannot_cross_the_wire():
    with pytest.raises(TypeError, match="root is a NumpyFunction, which cannot leave its process"):
        fl.framework.serialize_computation(program)
