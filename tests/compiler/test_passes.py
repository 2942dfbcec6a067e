import sys
import threading

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import framework
from fedlab.language import ir
from tests.support.programs import FLOATS, INTS, root


def nodes(comp, kind):
    return [node for node in ir.walk(comp.to_building_block()) if isinstance(node, kind)]


def test_fusing_keeps_names_lines_and_the_count_of_calls():
    draw = fl.tf_computation(lambda: tf.random.uniform([], dtype=tf.float64))

    @fl.federated_computation(tf.float32)
    def local_steps(x):
        once = draw()
        return root(root(x)), once, once, draw()

    program = fl.federated_computation(lambda v: fl.federated_map(local_steps, v), FLOATS)
    fused = framework.transform_to_native_form(program, transform_math_to_tf=True)
    (graph,) = nodes(fused, ir.CompiledComputation)
    assert (graph.name, graph.location.text) == ("local_steps", "def local_steps(x):")
    with fl.trace() as trace:
        ((value, first, again, second),) = fused([16.0])
    assert (value, trace.steps) == (2.0, ["local_steps"])
    assert first == again != second


def test_normalizing_the_all_equal_bit():
    @fl.federated_computation(fl.type_at_server([tf.int32]), fl.type_at_clients(tf.int32, True))
    def program(state, shared):
        return fl.federated_broadcast(state)[0], shared

    assert "federated_map_all_equal" in {node.uri for node in nodes(program, ir.Intrinsic)}
    normal = framework.normalize_all_equal_bit(program)
    assert str(normal.type_signature) == (
        "(<state=<int32>@SERVER,shared={int32}@CLIENTS> -> <{int32}@CLIENTS,{int32}@CLIENTS>)"
    )
    assert {node.uri for node in nodes(normal, ir.Intrinsic)} == {
        "federated_broadcast",
        "federated_map",
    }
    assert normal([7], [1, 2]) == ([7, 7], [1, 2])


def secure(operator, bound, member=tf.int32):
    return fl.federated_computation(lambda v: operator(v, bound), fl.type_at_clients(member))


@pytest.mark.parametrize("options", [{}, {"max_fanout": 2}, {"clients_per_thread": 2}])
def test_the_secure_stand_ins(options):
    big = 2**31 - 2
    with fl.contexts.test(**options):
        assert secure(fl.federated_secure_sum, 10)([10, 10, 0]) == 20
        assert secure(fl.federated_secure_sum_bitwidth, 2)([3, 3, 3]) == 9
        assert secure(fl.federated_secure_sum_bitwidth, 64, tf.int64)([2**62, 1]) == 2**62 + 1
        assert secure(fl.federated_secure_sum, 200, tf.uint8)([200, 1]) == 201
        assert secure(fl.federated_secure_modular_sum, 5)([7, -1, 3]) == 4
        assert secure(fl.federated_secure_modular_sum, big + 1)([big] * 3) == 3 * big % (big + 1)
        fields = secure(
            fl.federated_secure_modular_sum, {"b": 3, "a": 5}, {"a": tf.int64, "b": (tf.int32, [2])}
        )
        np.testing.assert_equal(fields([{"a": 4, "b": [2, 1]}] * 2), {"a": 3, "b": [1, 2]})


@pytest.mark.parametrize(
    ("operator", "bound", "clients", "message"),
    [
        (fl.federated_secure_sum, 10, [1, 11], r"from 0 to\] \[10\] \[but got\] \[11\]"),
        (fl.federated_secure_sum, 10, [1, -1], "but got"),
        (fl.federated_secure_sum_bitwidth, 2, [3, 4], r"\[2\] \[bits, but got\] \[4\]"),
        (fl.federated_secure_sum_bitwidth, 65, [0, 0], "from 0 to 64"),
        (fl.federated_secure_modular_sum, 0, [1, 1], "modulus must be a positive"),
    ],
)
def test_the_stand_ins_still_check(operator, bound, clients, message):
    with fl.contexts.test(), pytest.raises(fl.ClientError, match=message) as caught:
        secure(operator, bound)(clients)
    assert 1 in caught.value.clients
    assert "operator(v, bound)" in caught.value.where.text


def test_other_contexts_refuse_and_name_the_test_context(context_name, shared_contexts):
    pick = fl.tf_computation(lambda whole, key: whole + key)

    @fl.federated_computation(fl.type_at_clients((tf.int32, [1])))
    def select(keys):
        ten = fl.federated_value(10, fl.SERVER)
        return fl.sequence_sum(fl.federated_secure_select(keys, ten, ten, pick))

    context = shared_contexts(context_name)
    for comp, argument, result in (
        (secure(fl.federated_secure_sum, 9), [1, 2], 3),
        (select, [[1]], [11]),
    ):
        if context_name == "test":
            assert context.invoke(comp, argument) == result
            continue
        with pytest.raises(NotImplementedError, match="create_test_execution_context"):
            context.invoke(comp, argument)
        assert (
            context.invoke(framework.replace_secure_intrinsics_with_bodies(comp), argument)
            == result
        )


def test_a_node_comes_back_with_whether_it_changed():
    replace = framework.replace_secure_intrinsics_with_bodies
    assert replace(secure(fl.federated_secure_sum, 9).to_building_block())[1] is True
    assert replace(root.to_building_block())[1] is False


def test_each_pass_is_shown_before_and_after():
    @fl.federated_computation(FLOATS)
    def program(values):
        fl.federated_map(root, values)
        return fl.federated_sum(values)

    binding, removing = framework.explain_compilation(program)
    assert (binding.name, binding.changed, removing.name) == ("bind_calls", False, "remove_unused")
    assert "-  v1 = federated_map(<root,values>)" in removing.text
    assert ("root" in removing.before.graph.svg, "root" in removing.after.graph.svg) == (
        True,
        False,
    )
    with pytest.raises(TypeError, match="The pass str must return a computation"):
        framework.explain_compilation(program, [str])


increment = fl.tf_computation(lambda x: x + 1, tf.int32)


def run_a_chain(length):
    """Defines, compiles, sends and runs it."""

    def program(values):
        for _ in range(length):
            values = fl.federated_map(increment, values)
        return values

    with fl.contexts.thread_debug(), fl.trace():
        comp = framework.transform_to_native_form(fl.federated_computation(program, INTS), True)
        return framework.deserialize_computation(framework.serialize_computation(comp))([0])


def work_for(length):
    """Counts the lines of Python that it takes."""
    lines = [0]

    def count(frame, event, _):
        lines[0] += 1
        return count

    threading.settrace(count)
    sys.settrace(count)
    try:
        assert run_a_chain(length) == [length]
    finally:
        sys.settrace(None)
        threading.settrace(None)
    return lines[0]


def test_a_program_may_have_more_steps_than_python_has_frames():
    assert run_a_chain(1100) == [1100]


def test_work_is_linear_in_the_number_of_steps():
    step = 40
    work_for(1)  # Loads the graph.
    none, once = work_for(1), work_for(1 + step)
    # The second 40 steps cost what the first did.
    assert work_for(1 + 2 * step) - 2 * once + none < 0.02 * (once - none)
