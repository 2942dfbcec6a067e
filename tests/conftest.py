import contextlib
import gc
import os
import shlex
import signal
import sys

import hypothesis
import pytest

import fedlab as fl

# The processes share two cores, so more threads for one operation or one compilation only wait.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # Or Flower reports each run to its makers.
from tests.support.forking import CAN_FORK, Forker

# If it is installed, nbformat imports it through jsonschema, which takes 4 s. No notebook needs it.
sys.modules["rfc3987_syntax"] = None

hypothesis.settings.register_profile(
    "seeded", max_examples=40, derandomize=True, deadline=None, database=None
)
# `pytest --hypothesis-profile thorough` draws many more examples, and new ones each time.
hypothesis.settings.register_profile("thorough", max_examples=400, derandomize=False, deadline=None)
hypothesis.settings.load_profile("seeded")

CONTEXTS = {
    "flat": fl.contexts.local,
    "deep": lambda: fl.contexts.local(max_fanout=2),
    "batched": lambda: fl.contexts.local(clients_per_thread=3),
    "debug": fl.contexts.thread_debug,
    "localhost": lambda: fl.contexts.localhost(workers=2),
    "eager": lambda: fl.contexts.thread_debug(eager=True),
    "caching": lambda: fl.contexts.local(caching=True),
    "sizing": fl.contexts.sizing,
    "test": fl.contexts.test,
    "reference": fl.contexts.reference,
    "xla": fl.contexts.xla,
    "iree": fl.contexts.iree,
}
# The shapes of stack over fedlab's own leaf.
STACKS = ["flat", "deep", "batched", "debug", "localhost"]


# So that no process of pytest-xdist is left with a slow folder at the end.
SLOWEST_FIRST = [
    *["learning", "workers", "notebook", "every_context", "fastpaths", "views", "remote"],
    *["debugger", "test_manual.py", "from_tff", "test_docstrings.py", "diagnosis"],
]

# What each process of pytest-xdist would take long to import.
SLOW_IMPORTS = [
    *["keras", "torch", "torch._dynamo", "flwr.server.superlink.linkstate"],
    *["matplotlib.figure", "IPython", "playwright.sync_api"],
    *["fedlab.contexts", "fedlab.framework", "fedlab.learning", "fedlab.views.trace"],
]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config, specs):
    """With `--dist loadgroup` the processes, and their workers, are forks of a single one."""
    if CAN_FORK and config.getoption("dist") == "loadgroup":
        config.add_cleanup((resources := contextlib.ExitStack()).close)
        forker = Forker(resources, modules=SLOW_IMPORTS)
        for spec in specs:
            spec.python = shlex.join(forker.python())
            spec.env["FEDLAB_TEST_FORKER"] = forker.address


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the imports make lives to the end, so the garbage collector need not look at it."""
    gc.disable()
    # So that one process can use the asserts that another has rewritten.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return (yield)
    finally:
        sys.dont_write_bytecode = before
        gc.freeze()
        gc.set_threshold(20_000, 20, 20)  # Staging a graph makes many objects that live on.
        gc.enable()


class Folder(pytest.Package):
    """With no `__init__.py` to import. A fixture with the scope "package" ends with its tests."""

    def setup(self):
        pass


def pytest_collect_directory(path, parent):
    return Folder.from_parent(parent, path=path) if path.name in ("views", "workers") else None


@pytest.fixture(scope="module", autouse=True)
def frozen_afterwards():
    """The same for what a module's tests leave in caches, or each `gc.collect()` takes seconds."""
    yield
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With `--dist loadgroup` a folder stays in one process, so its fixtures are made once."""
    if not hasattr(config, "workerinput"):
        return
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    ranks = {folder: rank for rank, folder in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(_group_of(item), len(ranks)))


def _group_of(item):
    top, *below = item.nodeid.partition("::")[0].split("/")
    return below[0] if below else top


@pytest.fixture(scope="session", autouse=True)
def forker():
    """Every `localhost` worker starts through it. workers/test_lifetime.py starts one afresh."""
    with contextlib.ExitStack() as resources, pytest.MonkeyPatch.context() as patch:
        forker = Forker(resources, os.environ.get("FEDLAB_TEST_FORKER"))
        patch.setattr("fedlab.workers.process.python_command", forker.command)
        yield forker


@pytest.fixture(scope="session")
def shared_contexts():
    """Gives a context by name. Each starts once, and keeps the graphs that it has loaded."""
    started = {}

    def get(name):
        if name not in started:
            started[name] = CONTEXTS[name]()
        return started[name]

    yield get
    for context in started.values():
        context.close()


@pytest.fixture(params=list(CONTEXTS))
def context_name(request):
    return request.param


@pytest.fixture(params=STACKS)
def every_stack(request, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts(request.param)) as context:
        yield context


@pytest.fixture
def localhost(shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts("localhost")) as context:
        yield context


@pytest.fixture(params=[*STACKS, "reference"])
def every_way(request, shared_contexts):
    """Each way in which a step's values reach a trace."""
    with fl.framework.get_context_stack().install(shared_contexts(request.param)) as context:
        yield context


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A process that was started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
