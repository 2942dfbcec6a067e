"""A program of Python steps alone, for a process of its own. Its argument is a folder."""

import sys
import warnings
from pathlib import Path

import numpy as np

import fedlab as fl

rows = np.arange(60, dtype=np.float32).reshape(30, 2)
table = fl.datasets.from_arrays({"x": rows, "y": np.arange(30) % 2}, client_ids=list("abc") * 10)
data = table.batches(4)
BATCHES, VECTOR = fl.SequenceType(data.element_type), fl.TensorType(np.float32, [2])


@fl.python_computation(VECTOR, BATCHES)
def train(weights, batches):
    seen = np.concatenate([x for x, _ in batches])
    print("saw", len(seen))
    return {
        "weights": np.sqrt(weights) + seen.mean(0),
        "n": len(seen),
        "tf": int("tensorflow" in sys.modules),
    }


labels = fl.python_computation(lambda batch: batch[1].sum(), data.element_type)


@fl.federated_computation(fl.type_at_server(VECTOR), fl.type_at_clients(BATCHES))
def one_round(weights, clients):
    updates = fl.federated_map(train, (fl.federated_broadcast(weights), clients))
    ones = fl.sequence_map(labels, clients)
    most = fl.federated_value(2**30, fl.CLIENTS)
    return {
        "mean": fl.federated_mean(updates.weights, updates.n),
        "counts": fl.federated_sum((updates.n + updates.n, fl.sequence_sum(ones), updates.tf)),
        "wrapped": fl.federated_sum(most),
        "name": fl.federated_value("ann", fl.SERVER),
        "ones": ones,
    }


def check(context, clients):
    with fl.framework.get_context_stack().install(context), fl.trace() as trace:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = one_round([1, 4], clients)
        assert ["overflowed" in str(one.message) for one in caught] == [True], caught
        np.testing.assert_allclose(result["mean"], rows.mean(0) + np.float32([1, 2]), rtol=1e-6)
        assert (result["counts"], result["name"]) == ((60, 15, 0), b"ann"), result
        assert sum(sum(ones) for ones in result["ones"].values()) == 15
        first = next(iter(clients))
        assert trace.replay("train", first)["n"] == trace.client_values("train")[first]["n"]
        given = trace.client_values("train", inputs=True)[first]["batches"]
        assert "sequence of" in repr(given) and next(given.as_numpy_iterator())[0][0, 1] == 1
        with warnings.catch_warnings(action="ignore"):
            one_round([-1, 4], clients)
            assert trace.first_nonfinite().operation == "sqrt"
    return trace


def main(folder):
    lists = {f"c{at}": [(rows[at : at + 1], [at % 2]), (rows[:0], [])] for at in range(30)}
    contexts = fl.contexts
    for context in contexts.local(), contexts.local(max_fanout=4), contexts.reference():
        check(context, lists)
    with contexts.localhost(2, aggregators=1) as workers:
        check(workers, lists)
        trace = check(workers, data)
    trace.save(folder / "run.fedtrace")
    trace.save(folder / "run.html")
    assert "train" in fl.load_trace(folder / "run.fedtrace").calls().svg
    assert trace.traffic() is not None and "train" in one_round._repr_html_()
    start = fl.federated_computation(lambda: fl.federated_value(np.ones(2, np.float32), fl.SERVER))
    step = fl.federated_computation(
        lambda weights, clients: one_round(weights, clients)["mean"],
        *one_round.type_signature.parameter,
    )
    process = fl.templates.IterativeProcess(start, step)
    assert fl.learning.train(process, data, rounds=1, checkpoint=folder / "run.npz").state[0] == 30
    assert "tensorflow" not in sys.modules


if __name__ == "__main__":
    main(Path(sys.argv[1]))
