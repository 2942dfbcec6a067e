"""Every local stack agrees with the reference interpreter, whatever the compiler did."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import fedlab as fl
from fedlab import framework
from fedlab.fastpaths import switches
from fedlab.fastpaths.chunking import chunked_aggregation, sections
from fedlab.language.programs.checks import check_program
from tests.support.random_programs import programs

FACTORIES = {
    "flat": framework.local_executor_factory,
    "deep": lambda: framework.local_executor_factory(max_fanout=2),
    "batched": lambda: framework.local_executor_factory(clients_per_thread=2),
    "bare leaves": lambda: framework.local_executor_factory(reference_resolving_clients=False),
    "sequence": lambda: framework.local_executor_factory(support_sequence_ops=True),
    "caching": lambda: fl.contexts.local(caching=True),
    "sizing": framework.sizing_executor_factory,
    "debug": framework.thread_debugging_executor_factory,
    "eager": lambda: framework.thread_debugging_executor_factory(eager=True),
    "xla": fl.contexts.xla,
}


def over_the_wire(comp):
    message = framework.serialize_computation(comp)
    return framework.deserialize_computation(type(message).FromString(message.SerializeToString()))


COMPILERS = {
    "none": lambda comp: comp,
    "native": framework.transform_to_native_form,
    "fused": lambda comp: framework.transform_to_native_form(comp, transform_math_to_tf=True),
    "wire": over_the_wire,
}


@pytest.fixture(scope="module")
def contexts():
    """None of them compiles, so that the test can choose."""
    made = [make() for make in FACTORIES.values()]
    factories = [getattr(item, "executor_factory", item) for item in made]
    contexts = dict(zip(FACTORIES, map(framework.ExecutionContext, factories), strict=True))
    yield contexts
    for item in [*contexts.values(), *made]:
        item.close()


def numbers(value):
    """A result's leaves in order, whatever its containers."""
    if isinstance(value, tf.data.Dataset):
        return [np.array(list(value.as_numpy_iterator()), np.int32)]
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in numbers(item)]
    return [np.asarray(value)]


def assert_same(actual, expected):
    for ours, theirs in zip(numbers(actual), numbers(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


def assert_same_values(trace, reference):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # It warns of whatever it could not compare.
        assert trace.diff(reference, rtol=1e-5) is None
    assert trace.traffic().bytes_up.tolist() == reference.traffic().bytes_up.tolist()


def drawing(share):
    """A share of the profile's examples. Shrinking one that fails would take minutes."""
    return settings(
        max_examples=round(share * settings().max_examples),
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


@drawing(0.25)
@given(drawn=programs(), turn=st.integers(0, 7))
def test_every_stack_agrees_with_the_reference(contexts, drawn, turn):
    assert_all_agree(contexts, *drawn, turn)


@drawing(0.05)
@given(drawn=programs(clients=[17]), turn=st.integers(0, 7))
def test_each_client_mapper_agrees_with_more_clients_than_leaves(contexts, drawn, turn):
    assert_all_agree({name: contexts[name] for name in ("flat", "sizing")}, *drawn, turn)


def assert_all_agree(contexts, program, arguments, turn):
    note(program.to_building_block().formatted_representation())
    with fl.contexts.reference():
        expected = program(*arguments)
        compiled = {name: compile_it(program) for name, compile_it in COMPILERS.items()}
        for comp in compiled.values():
            check_program(comp.to_building_block())
            assert_same(comp(arguments), expected)
        with fl.trace() as reference:
            compiled["native"](arguments)
    for index, (name, context) in enumerate(contexts.items(), turn):
        compiler, traced = list(compiled)[index % 4], index % 8 < 4
        if (name, compiler) == ("xla", "fused"):  # XLA refuses a graph that has a dataset in it.
            compiler = "native"
        note(f"{name}, compiled as {compiler}, {traced=}")
        with (
            framework.get_context_stack().install(context),
            fl.trace() if traced else contextlib.nullcontext() as trace,
        ):
            assert_same(compiled[compiler](arguments), expected)
        if traced and compiler == "native":  # So does each client's value at each step.
            assert_same_values(trace, reference)


def test_each_speed_up_agrees_with_the_reference_whether_it_is_on_or_off(monkeypatch):
    monkeypatch.setattr(chunked_aggregation, "CHUNK_BYTES", 12)
    stacks, turns = [], itertools.cycle([*switches.NAMES, "1"])

    @drawing(0.25)
    @given(programs(ends_in_a_sum=True, clients=[5, 3, 1, 8]), st.sampled_from([0, 3, 12, 40]))
    def check(drawn, held):
        monkeypatch.setattr(sections, "MAX_HELD_BYTES", held)
        program, arguments = framework.transform_to_native_form(drawn[0]), drawn[1]
        with fl.contexts.reference(), fl.trace() as reference:
            expected = program(arguments)
        for off in ("0", next(turns)):
            monkeypatch.setenv(switches.VARIABLE, off)
            with fl.contexts.local(clients_per_thread=2), fl.trace() as trace:
                assert_same(program(arguments), expected)
            # Not `diff`: steps that a chunk needs run earlier, so unnamed ones get other numbers.
            assert trace.traffic().bytes_up.tolist() == reference.traffic().bytes_up.tolist()
            stacks.append(sum(e.kind == "FederatingExecutor" for e in trace.executors.values()))

    check()
    assert len(stacks) >= 2 * (len(switches.NAMES) + 1), "A speed-up was never off."
    assert max(stacks) > 2, "No program ran in chunks."


@drawing(0.5)
@given(programs())
def test_a_program_survives_the_wire_unchanged(drawn):
    for comp in (drawn[0], framework.normalize_all_equal_bit(drawn[0])):
        before, after = comp.to_building_block(), over_the_wire(comp).to_building_block()
        assert (str(after), after.fingerprint) == (str(before), before.fingerprint)
        assert after.result.locals[-1][1].location == before.result.locals[-1][1].location
