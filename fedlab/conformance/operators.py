"""Cases for the federated operators."""

from typing import Any

import numpy as np

import fedlab as fl
from fedlab.conformance.cases import case, expect, raises
from fedlab.graphs import tf

INTS, FLOATS = fl.type_at_clients(np.int32), fl.type_at_clients(np.float32)


def _add() -> Any:
    return fl.tf_computation(lambda a, b: a + b)


@case()
def sum_mean_min_and_max() -> None:
    @fl.federated_computation(FLOATS, INTS)
    def program(values: Any, weights: Any) -> Any:
        plain = [op(values) for op in (fl.federated_sum, fl.federated_mean, fl.federated_min)]
        return *plain, fl.federated_max(weights), fl.federated_mean(values, weights)

    for count in (1, 5, 23):
        values, weights = np.sin(np.arange(count)) + 2, np.arange(count) + 1
        weighted = np.average(values, weights=weights)
        expect(
            program(values, weights), (values.sum(), values.mean(), values.min(), count, weighted)
        )


@case()
def aggregations_of_structs_of_vectors() -> None:
    vectors = fl.type_at_clients({"v": (np.float32, [2])})

    @fl.federated_computation(vectors, INTS)
    def program(values: Any, weights: Any) -> Any:
        return (
            fl.federated_mean(values, weights),
            fl.federated_min(values),
            fl.federated_max(values),
        )

    clients = [{"v": [1, 6]}, {"v": [3, 4]}, {"v": [5, -np.inf]}]
    expect(program(clients, [1, 1, 2]), ({"v": [3.5, -np.inf]}, {"v": [1, -np.inf]}, {"v": [5, 6]}))


@case()
def no_clients_and_no_weight() -> None:
    totals = fl.federated_computation(lambda v: (fl.federated_sum(v), fl.federated_min(v)), INTS)
    expect(totals([]), (0, 2**31 - 1))
    mean = fl.federated_computation(lambda v: fl.federated_mean(v, v), FLOATS)
    with raises(fl.ComputationError, "no clients"):
        mean([])
    with raises(fl.ComputationError, "weights add up to 0"):
        mean([1.0, -1.0])


@case("unknown_sizes")
def aggregation_goes_in_client_order() -> None:
    vector = fl.TensorType(np.int32, [None])
    append = fl.tf_computation(lambda seen, v: tf.concat([seen, [v]], 0), vector, np.int32)
    join = fl.tf_computation(lambda a, b: tf.concat([a, b], 0), vector, vector)
    report = fl.tf_computation(lambda seen: {"seen": seen}, vector)
    program = fl.federated_computation(
        lambda v: fl.federated_aggregate(v, [], append, join, report), INTS
    )
    expect(program([5, 3, 8, 1, 9]), {"seen": [5, 3, 8, 1, 9]})
    expect(program([]), {"seen": []})


@case("unknown_sizes", "asserts")
def a_mean_of_vectors_of_unknown_size() -> None:
    vectors = fl.type_at_clients((np.float32, [None]))
    mean = fl.federated_computation(lambda v: fl.federated_mean(v), vectors)
    expect(mean([[1, 2], [3, 6]]), [2.0, 4.0])
    with raises(fl.ComputationError, "differ in shape"):
        mean([[1], [3, 4], [5, 6]])
    any_rank = fl.type_at_clients(fl.TensorType(np.float32, None))
    mean = fl.federated_computation(lambda v: fl.federated_mean(v), any_rank)
    expect(mean([1, 2]), 1.5)
    for clients in ([1, [1, 3]], [[1, 3], 1], [[1, 3], [[5, 7]]]):
        with raises(fl.ComputationError, "differ in shape"):
            mean(clients)


@case()
def aggregation_by_federated_lambdas() -> None:
    add = _add()
    plus = fl.federated_computation(lambda a, b: add(a, b), np.int32, np.int32)
    same = fl.federated_computation(lambda a: a, np.int32)
    program = fl.federated_computation(
        lambda v: fl.federated_aggregate(v, 0, plus, plus, same), INTS
    )
    expect(program(list(range(7))), 21)


@case()
def value_eval_broadcast_and_map_at_both_placements() -> None:
    @fl.federated_computation(INTS)
    def program(ids: Any) -> Any:
        seven = fl.federated_eval(fl.tf_computation(lambda: 7), fl.SERVER)
        eight = fl.federated_map(_add(), (seven, fl.federated_value(1, fl.SERVER)))
        everywhere = fl.federated_broadcast(eight)
        twos = fl.federated_value(2, fl.CLIENTS)
        ones = fl.federated_eval(fl.tf_computation(lambda: 1), fl.CLIENTS)
        return eight, everywhere, fl.federated_sum((everywhere, twos, ones)), ids + twos

    expect(program({"a": 5, "b": 6, "c": 7}), (8, 8, (24, 6, 3), {"a": 7, "b": 8, "c": 9}))


@case()
def a_shared_value_stands_for_one_on_each_client() -> None:
    same = fl.federated_computation(lambda x: x, INTS)
    program = fl.federated_computation(lambda _: same(fl.federated_value(3, fl.CLIENTS)), INTS)
    expect(program([0, 0]), [3, 3])


@case()
def select_gives_each_client_its_keys() -> None:
    @fl.federated_computation(
        fl.type_at_clients((np.int32, [None])), fl.type_at_server((np.float32, [3]))
    )
    def program(keys: Any, table: Any) -> Any:
        pick = fl.tf_computation(lambda whole, key: tf.gather(whole, key))
        parts = fl.federated_select(keys, fl.federated_value(3, fl.SERVER), table, pick)
        return parts, fl.sequence_sum(parts)

    parts, sums = program([[2, 0], [], [1, 1, 1]], [10, 20, 30])
    expect([list(part.as_numpy_iterator()) for part in parts], [[30, 10], [], [20, 20, 20]])
    expect(sums, [40, 0, 60])


@case()
def sequence_operators_unplaced_and_placed() -> None:
    sequence = fl.SequenceType(np.int32)
    pair_up = fl.tf_computation(lambda x: {"x": x, "square": x * x})
    digits = fl.tf_computation(lambda total, x: 10 * total + x)

    def body(numbers: Any) -> Any:
        return fl.sequence_sum(fl.sequence_map(pair_up, numbers)), fl.sequence_reduce(
            numbers, 7, digits
        )

    expected = {"x": 6, "square": 14}, 7123
    expect(fl.federated_computation(body, sequence)([1, 2, 3]), expected)
    expect(fl.federated_computation(body, fl.type_at_server(sequence))([1, 2, 3]), expected)
    at_clients = fl.federated_computation(body, fl.type_at_clients(sequence))
    expect(at_clients([[1, 2, 3], []]), ([expected[0], {"x": 0, "square": 0}], [7123, 7]))


@case()
def a_sequence_operator_closes_over_the_clients_value() -> None:
    add = _add()

    @fl.federated_computation(np.int32, fl.SequenceType(np.int32))
    def shifted(offset: Any, numbers: Any) -> Any:
        return fl.sequence_map(fl.federated_computation(lambda x: add(x, offset)), numbers)

    taken: Any = shifted.type_signature.parameter
    program = fl.federated_computation(
        lambda v: fl.federated_map(shifted, v), fl.type_at_clients(taken)
    )
    results = program([(10, [1, 2]), (20, [3])])
    expect([list(result.as_numpy_iterator()) for result in results], [[11, 12], [23]])


@case("endless")
def a_map_over_an_endless_sequence_is_lazy() -> None:
    double = fl.tf_computation(lambda x: 2 * x)
    endless = fl.type_at_clients(fl.SequenceType(np.int64))
    program = fl.federated_computation(lambda s: fl.sequence_map(double, s), endless)
    (result,) = program([tf.data.Dataset.range(3).repeat()])
    expect(list(result.take(4).as_numpy_iterator()), [0, 2, 4, 0])
