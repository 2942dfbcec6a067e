"""Each executor, driven by hand under `asyncio.run`."""

import asyncio
import threading

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.framework import (
    EagerTFExecutor,
    FederatedComposingStrategy,
    FederatedResolvingStrategy,
    FederatingExecutor,
    ReferenceResolvingExecutor,
    ThreadDelegatingExecutor,
)
from tests.support.programs import FLOATS, mean_root, one_round, scale


def federating(clients):
    leaves = {fl.SERVER: EagerTFExecutor(), fl.CLIENTS: [EagerTFExecutor() for _ in range(clients)]}
    return FederatingExecutor(FederatedResolvingStrategy.factory(leaves), EagerTFExecutor())


def composing(*sizes):
    strategy = FederatedComposingStrategy.factory(EagerTFExecutor(), list(map(federating, sizes)))
    return FederatingExecutor(strategy, EagerTFExecutor())


@pytest.fixture(
    params=[
        EagerTFExecutor,
        lambda: ThreadDelegatingExecutor(EagerTFExecutor()),
        lambda: ReferenceResolvingExecutor(EagerTFExecutor()),
        lambda: federating(2),
        lambda: composing(1, 2),
    ]
)
def executor(request):
    made = request.param()
    yield made
    made.close()


def test_the_five_operations(executor):
    async def drive():
        parts = [await executor.create_value(2.0), await executor.create_value(3, tf.float32)]
        argument = await executor.create_struct(parts)
        result = await executor.create_call(await executor.create_value(scale), argument)
        picked = await executor.create_selection(result, 0)
        return str(result.type_signature), (await picked.compute()).numpy()

    assert asyncio.run(drive()) == ("<scaled=float32,weight=float32>", 6.0)


def test_misuse_is_a_clear_error(executor):
    async def drive():
        number, function = await executor.create_value(1), await executor.create_value(scale)
        with pytest.raises(TypeError, match="cannot be called with an argument of type int32"):
            await executor.create_call(function, number)
        with pytest.raises(TypeError, match="is not a function"):
            await executor.create_call(number)
        with pytest.raises(TypeError, match="Only a struct"):
            await executor.create_selection(number, 0)
        with pytest.raises(TypeError, match="create_value first"):
            await executor.create_struct([1])
        with pytest.raises(TypeError, match="expected int32"):
            await executor.create_value("one", tf.int32)

    asyncio.run(drive())


@pytest.mark.parametrize("stack", [lambda: federating(3), lambda: composing(2, 0, 1)])
def test_a_stack_built_by_hand(stack, tmp_path):
    async def drive():
        executor = ReferenceResolvingExecutor(stack())
        with pytest.raises(fl.CardinalityError, match="has 3 clients, but got values for 2"):
            await executor.create_value([1.0, 2.0], FLOATS)
        argument = await executor.create_value([1.0, 4.0, 9.0], FLOATS)
        result = await executor.create_call(await executor.create_value(mean_root), argument)
        return await result.compute()

    with fl.trace() as trace:
        assert asyncio.run(drive()) == 2.0
    assert trace.runs[0].clients == (0, 1, 2)
    assert "3 clients" in trace.tree().text and "no clients" not in repr(trace)
    trace.save(tmp_path / "run.fedtrace")
    assert fl.load_trace(tmp_path / "run.fedtrace").placements().text == trace.placements().text
    trace.save(tmp_path / "run.html")


def test_a_leaf_says_which_executor_is_missing():
    with pytest.raises(TypeError, match="FederatingExecutor"):
        asyncio.run(EagerTFExecutor().create_value([1.0], FLOATS))
    with pytest.raises(TypeError, match="ReferenceResolvingExecutor"):
        asyncio.run(
            EagerTFExecutor().create_value(fl.federated_computation(lambda: fl.data("uri", int)))
        )


def test_a_delegating_executor_has_a_thread_until_it_is_closed():
    executor = ThreadDelegatingExecutor(EagerTFExecutor())
    with fl.trace() as trace:
        asyncio.run(executor.create_value(1))
    outer, inner = trace.events
    assert (outer.thread, inner.parent) == ("MainThread", outer.id)
    assert inner.thread in {thread.name for thread in threading.enumerate()} - {"MainThread"}
    executor.close()
    assert inner.thread not in {thread.name for thread in threading.enumerate()}


class Forwarding(fl.framework.Executor):
    """What a student would write: no tracing, no call of `super().__init__`."""

    def __init__(self, target):
        self.target = target

    async def create_value(self, value, type_spec=None):
        return await self.target.create_value(value, type_spec)

    async def create_call(self, comp, arg=None):
        return await self.target.create_call(comp, arg)

    async def create_struct(self, elements):
        return await self.target.create_struct(elements)

    async def create_selection(self, source, index):
        return await self.target.create_selection(source, index)


class Overriding(EagerTFExecutor):
    async def create_call(self, fn, arg=None):
        return await super().create_call(fn, arg)


@pytest.mark.parametrize("leaf", [lambda _: Forwarding(EagerTFExecutor()), Overriding])
def test_a_users_leaf_is_traced_and_gets_one_call_for_each_client(leaf):
    factory = fl.framework.local_executor_factory(leaf_executor_fn=leaf)
    with fl.framework.ExecutionContext(factory), fl.trace() as trace:
        assert one_round(2.0, [1.0] * 20) == 2.0
    kind, executors = type(leaf(None)).__name__, trace.executors
    calls = [e for e in trace.events if (e.op, e.label) == ("create_call", "scale")]
    own = [event.clients for event in calls if executors[event.executor].kind == kind]
    assert sorted(own) == [(client,) for client in range(20)]
    assert kind in trace.tree().text


def test_a_value_of_another_stack_is_refused():
    async def drive():
        await federating(2).create_struct([await federating(3).create_value([1.0] * 3, FLOATS)])

    with pytest.raises(TypeError, match="that this executor made"):
        asyncio.run(drive())
