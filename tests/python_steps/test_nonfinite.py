"""The line of a Python step that made a NaN."""

import warnings

import numpy as np
import pytest

import fedlab as fl

BATCHES = fl.SequenceType({"x": (np.float32, [None])})


def log_of(x):
    return np.log(x)


def score(batches):
    best = np.inf
    for batch in batches:
        kept = np.where(batch["x"] != 7, 1 / (batch["x"] - 7), 0)
        if batch["x"][0] == 5:
            kept = float("nan")
        best = np.minimum(best, np.sum(log_of(batch["x"]) + kept))
    print("done")
    return best


step = fl.python_computation(score, BATCHES, returns=np.float32)
scores = fl.federated_computation(lambda d: fl.federated_map(step, d), fl.type_at_clients(BATCHES))


@pytest.mark.parametrize("context", ["flat", "localhost"])
@pytest.mark.parametrize(
    ("number", "line", "operation", "from_input"),
    [
        (-1, "return np.log(x)", "log", False),
        (5, 'kept = float("nan")', "Python code", False),
        (np.nan, "for batch in batches:", None, True),
    ],
)
def test_it_names_the_client_and_the_line(
    shared_contexts, capsys, context, number, line, operation, from_input
):
    sound = [{"x": [1, 7]}]
    installed = fl.framework.get_context_stack().install(shared_contexts(context))
    with installed, fl.trace() as trace, warnings.catch_warnings(action="ignore"):
        scores({"ann": sound, "bo": [*sound, {"x": [number]}]})
    capsys.readouterr()
    found = trace.first_nonfinite()
    assert (found.kind, found.client, found.source.text) == ("NaN", "bo", line)
    assert (found.operation, found.from_input) == (operation, from_input)
    assert ("field x of element 1" in str(found)) == from_input
    assert capsys.readouterr().out == ""


def test_an_accumulate_that_makes_one_names_the_client_it_was_adding():
    add = fl.python_computation(lambda a, b: a + np.sqrt(b), np.float32, np.float32)
    same = fl.python_computation(lambda a: a, np.float32)
    roots = fl.federated_computation(
        lambda x: fl.federated_aggregate(x, 0.0, add, add, same), fl.type_at_clients(np.float32)
    )
    with fl.trace() as trace, pytest.warns(RuntimeWarning):
        roots([1.0] * 30 + [-1.0, 1.0])
    assert trace.first_nonfinite().client == 30
