import signal

import hypothesis
import pytest

import fedlab as fl

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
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


@pytest.fixture(scope="session")
def shared_contexts():
    """Gives a context by name. Each starts once, because workers take seconds to."""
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
