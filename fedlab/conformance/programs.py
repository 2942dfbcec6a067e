"""Cases for how computations nest, and for what goes in and comes out."""

import collections
import dataclasses
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.conformance.cases import case, expect, on_clients, raises
from fedlab.conformance.operators import FLOATS, INTS
from fedlab.graphs import tf

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Box:
    pair: Pair
    rest: list[Any]


@case()
def results_come_back_in_the_users_containers() -> None:
    wrap = fl.tf_computation(lambda x: Box(Pair(x, -x), [{"flag": x > 1}, ()]), np.int32)

    @fl.federated_computation(INTS)
    def program(values: Any) -> Any:
        boxes = fl.federated_map(wrap, values)
        left, _ = boxes.pair
        return {"boxes": boxes, "sum": fl.federated_sum(boxes["pair"]), "left": left}

    boxes = [Box(Pair(n, -n), [{"flag": n > 1}, ()]) for n in (1, 2)]
    result = program([1, 2])
    expect(result, {"boxes": boxes, "sum": Pair(3, -3), "left": [1, 2]})
    expect(type(result["left"][0]).__name__, "int32")


@case()
def numbers_keep_their_dtype_and_every_bit() -> None:
    numbers = np.int64(2**60 + 1), np.float64(1 + 2**-50), np.uint8(200), np.float16(0.5)
    nudge = fl.tf_computation(
        lambda given: tuple(x + 1 for x in given), tuple(n.dtype for n in numbers)
    )
    for result in on_clients(nudge, [numbers] * 2):
        expect([repr(x) for x in result], [repr(n + 1) for n in numbers])


@case("strings")
def strings_keep_every_byte() -> None:
    shout = fl.tf_computation(lambda s, many: (s + "!", many + s), tf.string, (tf.string, [2]))
    results = on_clients(shout, [("é\0", ["a", ""]), (b"", ["b", "c"])])
    accent = "é\0".encode()
    expect(results, [(accent + b"!", [b"a" + accent, accent]), (b"!", [b"b", b"c"])])


@case("unknown_sizes")
def clients_hold_values_of_different_sizes() -> None:
    twice = fl.tf_computation(lambda v: (tf.concat([v, v], 0), tf.size(v)), (np.int32, [None]))
    expect(on_clients(twice, [[1], [2, 3], []]), [([1, 1], 1), ([2, 3, 2, 3], 2), ([], 0)])


@case()
def nested_computations_close_over_outer_values() -> None:
    add, root = fl.tf_computation(lambda a, b: a + b), fl.tf_computation(lambda x: tf.sqrt(x))

    @fl.federated_computation(np.float32, FLOATS)
    def program(offset: Any, values: Any) -> Any:
        doubled = add(offset, offset)
        shifted_root = fl.federated_computation(lambda x: add(b=root(x), a=doubled), np.float32)
        summed = fl.federated_computation(
            lambda: fl.federated_sum(fl.federated_map(shifted_root, values))
        )
        return summed()

    expect(program(5.0, [1.0, 4.0, 9.0, 16.0]), 50.0)


@case()
def a_function_is_an_argument() -> None:
    @fl.federated_computation(fl.FunctionType(np.float32, np.float32), FLOATS)
    def apply(function: Any, values: Any) -> Any:
        return fl.federated_map(function, values)

    expect(apply(fl.tf_computation(lambda x: -x, np.float32), [4.0, 9.0]), [-4.0, -9.0])


@case()
def a_function_is_a_result() -> None:
    @fl.federated_computation(np.int32)
    def pair_with(first: Any) -> Any:
        return fl.federated_computation(lambda second: (first, second), np.int32)

    expect(pair_with(1)(2), (1, 2))


@case()
def fields_are_matched_by_name_between_steps() -> None:
    state = {"w": np.int32, "b": np.int32}
    step = fl.tf_computation(lambda s: {"b": s["b"] + 1, "w": s["w"] * 2}, state)
    add = fl.tf_computation(lambda t, s: {"b": t["b"] + s["b"], "w": t["w"] + s["w"]}, state, state)
    placed_step = fl.federated_computation(
        lambda s: fl.federated_map(step, s), fl.type_at_clients(state)
    )

    @fl.federated_computation(fl.type_at_clients(state))
    def program(states: Any) -> Any:
        stepped = placed_step(fl.federated_map(step, placed_step(states)))
        return fl.federated_aggregate(stepped, {"b": 0, "w": 0}, add, add, step)

    expect(program([{"w": 1, "b": 0}] * 3), {"b": 10, "w": 48})


@case()
def an_iterative_process_carries_its_state() -> None:
    initialize = fl.federated_computation(lambda: fl.federated_value(0, fl.SERVER))
    step = fl.federated_computation(
        lambda s, v: s + fl.federated_sum(v), fl.type_at_server(np.int32), INTS
    )
    process = fl.templates.IterativeProcess(initialize, step)
    expect(process.next(process.next(process.initialize(), [1, 2]), [3, 4, 5]), 15)


@case("random")
def a_call_made_once_runs_once_and_twice_twice() -> None:
    draw = fl.tf_computation(lambda: tf.random.uniform([], dtype=tf.float64))

    @fl.federated_computation
    def program() -> Any:
        once = draw()
        return once, once, draw()

    first, again, second = program()
    expect((first == again, len({first, second, program()[0]})), (True, 3))


@case("random")
def each_client_draws_for_itself() -> None:
    draw = fl.tf_computation(lambda: tf.random.uniform([], dtype=tf.float64))
    indirect = fl.federated_computation(lambda: draw())

    @fl.federated_computation(INTS)
    def program(_: Any) -> Any:
        return fl.federated_eval(draw, fl.CLIENTS) + fl.federated_eval(indirect, fl.CLIENTS)

    expect(len(set(program([0] * 6))), 6)


@case("asserts")
def one_error_names_every_client_that_failed() -> None:
    @fl.tf_computation(np.float32)
    def check(x: Any) -> Any:
        tf.debugging.assert_positive(x)
        return ()

    with raises(fl.ClientError, "check failed on clients 'b', 'd'") as caught:
        on_clients(check, {"a": 1.0, "b": 0.0, "c": 1.0, "d": -1.0})
    expect(caught[0].clients, ["b", "d"])
    expect(on_clients(check, [1.0, 2.0]), [(), ()])


@case()
def a_call_whose_result_is_unused_does_not_run() -> None:
    @fl.federated_computation(FLOATS)
    def program(values: Any) -> Any:
        fl.federated_mean(values)  # It would fail, with no clients.
        return fl.federated_sum(values)

    expect(program([]), 0.0)


@case()
def bad_arguments_are_refused_and_the_next_call_works() -> None:
    pairs = fl.federated_computation(lambda x, y: fl.federated_zip((x, y)), INTS, INTS)
    with raises(fl.CardinalityError, "'x' has 3 clients.*'y' has 2"):
        pairs([1, 2, 3], [1, 2])
    with raises(ValueError, "'y'.*client 1: 4294967301 does not fit in int32"):
        pairs([1, 2], [1, 2**32 + 5])
    expect(pairs({"a": 1, "b": 2}, {"b": 20, "a": 10}), {"a": (1, 10), "b": (2, 20)})
