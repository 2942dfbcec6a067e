import tensorflow as tf

import fedlab as fl
from fedlab.framework import (
    Block,
    Call,
    Lambda,
    Reference,
    Selection,
    Struct,
    transform_to_native_form,
)
from tests.support.programs import FLOATS, root

negate = fl.tf_computation(lambda x: -x, tf.float32)


def compiled(node):
    return transform_to_native_form(fl.Computation(node))


def test_unused_calls_go_and_lines_stay():
    @fl.federated_computation(FLOATS)
    def program(values):
        fl.federated_map(root, values)
        return fl.federated_sum(values)

    node = transform_to_native_form(program).to_building_block()
    assert str(node) == "(values -> (let v2=federated_sum(values) in v2))"
    assert node.result.locals[0][1].location.text == "return fl.federated_sum(values)"
    assert program([-1.0]) == -1.0


def test_nested_calls_are_bound_in_the_order_in_which_they_run():
    x, f, g = Reference("x", tf.float32), root.to_building_block(), negate.to_building_block()
    body = Struct([Call(g, Call(f, x)), Selection(Struct([Call(f, x), Call(g, x)]), index=1)])
    program = compiled(Lambda("x", tf.float32, body))
    assert str(program.to_building_block().result) == (
        "(let v1=root(x),v2=lambda(v1),v4=lambda(x) in <v2,v4>)"
    )
    assert program(4.0) == (-2.0, -4.0)


def test_flattening_does_not_confuse_names_that_shadow():
    x, g = Reference("x", tf.float32), negate.to_building_block()
    y = Reference("y", tf.float32)
    inner = Lambda("x", tf.float32, Struct([x, y]))  # Its `y` is the outer `x`.
    shadowing = Block([("x", Call(g, x))], x)
    program = compiled(
        Lambda("x", tf.float32, Block([("y", x)], Struct([Call(inner, shadowing), x])))
    )
    assert program(3.0) == ((-3.0, 3.0), 3.0)


def test_the_pipeline_compiles_once():
    seen = []
    pipeline = fl.framework.CompilerPipeline(lambda comp: seen.append(comp) or comp)
    assert [pipeline.compile(comp) for comp in (root, negate, root)] == [root, negate, root]
    assert seen == [root, negate]
