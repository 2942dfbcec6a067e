import collections
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedlab as fl
from fedlab.framework import EagerTFExecutor, FederatingExecutor, local_executor_factory
from tests.support.programs import mean_root


def leaf_calls(clients, make=fl.contexts.local, **options):
    with make(**options), fl.trace() as trace:
        assert mean_root([4.0] * clients) == 2.0
    leaves = {key for key, e in trace.executors.items() if e.kind == "EagerTFExecutor"}
    calls = [e for e in trace.events if (e.op, e.label) == ("create_call", "root")]
    return [event for event in calls if event.executor in leaves]


def test_a_few_clients_each_have_a_leaf():
    assert len({event.executor for event in leaf_calls(16)}) == 16


def test_many_clients_share_a_few_leaves_that_each_make_one_call():
    calls = sorted(leaf_calls(1000), key=lambda event: event.clients)
    assert 4 <= len(calls) <= 8
    assert [client for event in calls for client in event.clients] == list(range(1000))


def test_a_cohort_is_one_tensorflow_call(monkeypatch):
    from fedlab.graphs.running import calling

    runs = []
    for name, run in [("run", calling.run), ("run_short", calling.run_short)]:
        monkeypatch.setattr(calling, name, lambda *args, run=run: runs.append(args) or run(*args))
    leaf_calls(100, clients_per_thread=100)
    assert len(runs) == 1  # The map. NumPy does the fold and the division.


def test_clients_per_thread_sets_the_cohorts_and_debug_never_batches():
    sizes = sorted(len(event.clients) for event in leaf_calls(7, clients_per_thread=3))
    assert sizes == [1, 3, 3]
    debug = leaf_calls(7, fl.contexts.thread_debug, clients_per_thread=3)
    assert [event.clients for event in debug] == [(client,) for client in range(7)]
    assert sorted(collections.Counter(event.executor for event in debug).values()) == [1, 3, 3]


def levels(executor, fanout):
    """The depth in federating executors, having checked the fanout of each."""
    below = [levels(child, fanout) for child in executor.children()]
    if not isinstance(executor, FederatingExecutor):
        return max(below, default=0)
    assert len(below) - 2 <= fanout  # Beside the server, and the executor of unplaced values.
    assert max(below) or executor.num_clients <= fanout
    return 1 + max(below)


@given(st.integers(1, 300), st.integers(2, 12), st.none() | st.integers(1, 20))
def test_max_fanout_gives_the_shallowest_tree_that_respects_it(clients, fanout, per_thread):
    stack = local_executor_factory(0, fanout, per_thread).create_executor({fl.CLIENTS: clients})
    assert stack.num_clients == clients
    assert levels(stack, fanout) == max(1, math.ceil(math.log(clients, fanout) - 1e-9))


def test_a_factory_keeps_a_few_stacks_and_closes_the_rest():
    closed = []

    class Noting(EagerTFExecutor):
        def close(self):
            closed.append(self)

    factory = fl.framework.ResourceManagingExecutorFactory(lambda _: Noting())
    stacks = [factory.create_executor({fl.CLIENTS: n}) for n in range(9)]
    assert factory.create_executor({fl.CLIENTS: 8}) is stacks[8]
    assert closed == [stacks[0]]
    with factory.lease({fl.CLIENTS: 8}):
        factory.clean_up_executor({fl.CLIENTS: 8})
        assert closed == [stacks[0]]  # A call is still using it.
    assert closed == [stacks[0], stacks[8]]


def test_an_error_cleans_up_the_stack():
    with fl.contexts.local() as context:
        before = context.executor_factory.create_executor({fl.CLIENTS: 1})
        with pytest.raises(fl.ClientError):
            mean_root([-1.0])
        assert context.executor_factory.create_executor({fl.CLIENTS: 1}) is not before


def test_stacks_are_rebuilt_when_the_answer_changes():
    answers = iter([1, 1, 2])
    factory = fl.framework.ReconstructOnChangeExecutorFactory(
        local_executor_factory(), lambda _: next(answers)
    )
    first, same, rebuilt = (factory.create_executor({fl.CLIENTS: 2}) for _ in range(3))
    assert first is same is not rebuilt
