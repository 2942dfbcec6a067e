import collections
import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fedlab as fl
from tests.support.programs import FLOATS, INTS, mean_root, one_round, root, total

pytestmark = pytest.mark.usefixtures("every_context")

VECTOR = fl.TensorType(tf.int32, [None])
add = fl.tf_computation(lambda a, b: a + b)
draw = fl.tf_computation(lambda: tf.random.uniform([], dtype=tf.float64))


@fl.federated_computation(INTS)
def in_order(values):
    append = fl.tf_computation(lambda seen, v: tf.concat([seen, [v]], 0), VECTOR, tf.int32)
    join = fl.tf_computation(lambda a, b: tf.concat([a, b], 0), VECTOR, VECTOR)
    report = fl.tf_computation(lambda seen: {"seen": seen}, VECTOR)
    return fl.federated_aggregate(values, [], append, join, report)


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40))
def test_aggregations_agree_with_numpy(numbers):
    assert total(numbers) == sum(numbers)
    assert list(in_order(numbers)["seen"]) == numbers
    assert mean_root(numbers) == pytest.approx(np.sqrt(numbers).mean(), rel=1e-6)
    weighted = np.average(2.0 * np.array(numbers), weights=numbers)
    assert one_round(2.0, numbers) == pytest.approx(weighted, rel=1e-6)


def test_no_clients():
    assert total([]) == 0
    assert list(in_order([])["seen"]) == []
    with pytest.raises(fl.ComputationError, match=r"federated_mean.*no clients"):
        mean_root([])


def test_a_mean_with_no_weight_is_an_error():
    with pytest.raises(fl.ComputationError, match="weights add up to 0"):
        one_round(1.0, [1.0, -1.0])


def test_weighted_mean_of_vectors_and_of_unknown_sizes():
    for shape in ([2], [None]):
        mean = fl.federated_computation(
            lambda v, w: fl.federated_mean(v, w), fl.type_at_clients((tf.float32, shape)), INTS
        )
        assert list(mean([[1, 2], [3, 4], [5, 6]], [1, 1, 2])) == [3.5, 4.5]
    with pytest.raises(fl.ComputationError, match="differ in shape"):
        mean([[1], [3, 4], [5, 6]], [1, 1, 2])


def test_value_eval_broadcast_and_map_at_both_placements():
    @fl.federated_computation(INTS)
    def program(ids):
        seven = fl.federated_eval(fl.tf_computation(lambda: 7), fl.SERVER)
        eight = fl.federated_map(add, (seven, fl.federated_value(1, fl.SERVER)))
        everywhere = fl.federated_broadcast(eight)
        twos = fl.federated_value(2, fl.CLIENTS)
        ones = fl.federated_eval(fl.tf_computation(lambda: 1), fl.CLIENTS)
        return eight, everywhere, fl.federated_sum((everywhere, twos, ones)), ids

    assert program({"a": 5, "b": 6, "c": 7}) == (8, 8, (24, 6, 3), {"a": 5, "b": 6, "c": 7})


def test_results_come_back_in_the_users_containers():
    Pair = collections.namedtuple("Pair", "left right")

    @dataclasses.dataclass(frozen=True)
    class Box:
        pair: Pair
        rest: list

    wrap = fl.tf_computation(lambda x: Box(Pair(x, -x), [{"name": "é\0"}, ()]), tf.int32)

    @fl.federated_computation(INTS)
    def program(values):
        boxes = fl.federated_map(wrap, values)
        left, _ = boxes.pair
        return {"boxes": boxes, "sum": fl.federated_sum(boxes["pair"]), "left": left}

    result = program([1, 2, 3, 4])
    assert result["boxes"][3] == Box(Pair(4, -4), [{"name": "é\0".encode()}, ()])
    assert (result["sum"], type(result["sum"])) == ((10, -10), Pair)
    assert (result["left"], type(result["left"][0])) == ([1, 2, 3, 4], np.int32)


def test_a_shared_value_can_stand_for_one_on_each_client():
    same = fl.federated_computation(lambda x: x, INTS)
    program = fl.federated_computation(lambda ids: same(fl.federated_value(3, fl.CLIENTS)), INTS)
    assert program([0, 0]) == [3, 3]


def test_nested_computations_close_over_outer_values():
    @fl.federated_computation(tf.float32, FLOATS)
    def program(offset, values):
        doubled = add(offset, offset)

        @fl.federated_computation(tf.float32)
        def shifted_root(x):
            return add(b=root(x), a=doubled)

        @fl.federated_computation
        def summed():
            return fl.federated_sum(fl.federated_map(shifted_root, values))

        return summed()

    assert program(5.0, [1.0, 4.0, 9.0, 16.0]) == 50.0


def test_a_function_can_be_an_argument():
    @fl.federated_computation(fl.FunctionType(tf.float32, tf.float32), FLOATS)
    def apply(function, values):
        return fl.federated_map(function, values)

    assert apply(root, [4.0, 9.0]) == [2.0, 3.0]


def test_aggregation_by_federated_lambdas():
    plus = fl.federated_computation(lambda a, b: add(a, b), tf.int32, tf.int32)
    same = fl.federated_computation(lambda a: a, tf.int32)
    program = fl.federated_computation(
        lambda v: fl.federated_aggregate(v, 0, plus, plus, same), INTS
    )
    assert program(list(range(7))) == 21


def test_a_call_made_once_runs_once_and_twice_twice():
    @fl.federated_computation
    def program():
        once = draw()
        return once, once, draw()

    first, again, second = program()
    assert first == again != second


def test_each_client_draws_for_itself():
    indirect = fl.federated_computation(lambda: draw())

    @fl.federated_computation(INTS)
    def program(_):
        return fl.federated_eval(draw, fl.CLIENTS), fl.federated_eval(indirect, fl.CLIENTS)

    direct_draws, indirect_draws = program([0] * 6)
    assert len({*direct_draws, *indirect_draws}) == 12


def test_clients_with_values_of_different_sizes():
    double = fl.tf_computation(lambda v: (tf.concat([v, v], 0), tf.size(v)), VECTOR)
    program = fl.federated_computation(
        lambda v: fl.federated_map(double, v), fl.type_at_clients(VECTOR)
    )
    results = program([[1], [2, 3], []])
    assert [(list(v), n) for v, n in results] == [([1, 1], 1), ([2, 3, 2, 3], 2), ([], 0)]
