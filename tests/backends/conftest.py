import asyncio

import pytest

from fedlab.executors.iree import IreeExecutor
from fedlab.executors.xla import XlaExecutor
from fedlab.graphs.data import values
from fedlab.graphs.running import loader
from fedlab.language import structure


def caller(leaf):
    """Calls a computation on one leaf alone, and gives the flat results as arrays."""

    async def call(computation, argument):
        function = await leaf.create_value(computation)
        parameter = computation.type_signature.parameter
        held = None if parameter is None else await leaf.create_value(argument, parameter)
        result = await (await leaf.create_call(function, held)).compute()
        return [values.to_numpy(tensor) for tensor in structure.flatten(result)]

    return lambda computation, *args: asyncio.run(
        call(computation, args[0] if len(args) == 1 else args)
    )


@pytest.fixture
def on_xla():
    return caller(XlaExecutor())


@pytest.fixture
def on_iree():
    pytest.importorskip("iree.compiler")
    return caller(IreeExecutor())


@pytest.fixture(scope="session", params=["xla", "iree"])
def leaf_class(request):
    if request.param == "iree":
        pytest.importorskip("iree.compiler")
    return XlaExecutor if request.param == "xla" else IreeExecutor


@pytest.fixture(scope="session")
def run(leaf_class):
    return caller(leaf_class())


@pytest.fixture
def compiled_only(monkeypatch):
    """Fails a test in which TensorFlow itself runs a graph."""

    def refuse(self, tensors):
        pytest.fail("The graph was interpreted.")

    monkeypatch.setattr(loader.LoadedGraph, "__call__", refuse)
