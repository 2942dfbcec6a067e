import collections
import dataclasses

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import framework
from tests.support.programs import FLOATS, INTS, mean_root, one_round, root, scale, total

VECTORS = fl.type_at_clients((tf.float32, [2]))


@fl.federated_computation(VECTORS, FLOATS)
def weighted(vectors, weights):
    return fl.federated_mean(vectors, weights)


def test_the_trace_gives_each_vector_and_weight_though_only_the_mean_is_returned(every_way):
    with fl.trace() as trace:
        mean = weighted([[1, 2], [3, 4], [5, 6]], [1, 1, 2])
    assert mean.tolist() == [3.5, 4.5]
    sent = trace.client_values("federated_mean")
    assert {at: (v["value"].tolist(), v["weight"]) for at, v in sent.items()} == {
        0: ([1, 2], 1),
        1: ([3, 4], 1),
        2: ([5, 6], 2),
    }
    assert trace.client_values("weights") == {0: 1, 1: 1, 2: 2}
    assert trace.server_value("federated_mean").tolist() == [3.5, 4.5]


def test_inputs_and_outputs_by_label_field_and_round(main_ways):
    with fl.trace() as trace:
        for factor in (2.0, 3.0):
            one_round(factor, {"ann": 1.0, "bo": 2.0, "cy": 4.0, "di": 8.0})
    assert trace.client_values("scale")["cy"] == {"scaled": 12, "weight": 4}
    assert trace.client_values(scale, round=1, field="scaled", clients=["di"]) == {"di": 16}
    assert trace.client_values("scale", inputs=True)["bo"] == {"factor": 3, "x": 2}
    assert trace.client_values("federated_broadcast") == dict.fromkeys(["ann", "bo", "cy", "di"], 3)
    assert type(trace.client_values("scale", field="weight")["ann"]) is np.float32
    table = trace.client_table("scale", field="scaled")
    assert table.to_dict("index") == {
        1: {"ann": 2, "bo": 4, "cy": 8, "di": 16},
        2: {"ann": 3, "bo": 6, "cy": 12, "di": 24},
    }
    with pytest.warns(UserWarning, match="This shows 'scaled'. Pass field=.*'weight'"):
        assert trace.client_table("scale").equals(table)


def test_a_failed_step_still_has_the_inputs_of_all_and_the_outputs_of_the_rest(every_way):
    readings = {"a": 4.0, "b": -1.0, "c": 9.0, "d": 16.0, "e": -2.0}
    with fl.trace() as trace, pytest.raises(fl.ClientError):
        mean_root(readings)
    assert trace.client_values("root", inputs=True) == readings
    assert trace.client_values("root") == {"a": 2, "c": 3, "d": 4}
    with pytest.raises(fl.MissingValueError, match="root failed on client 'b'"):
        trace.client_values("root", clients=["b"])
    row = trace.client_table("root").loc[1]
    assert (row["d"], row["e"] is pd.NA) == (4, True)


@dataclasses.dataclass
class Report:
    words: object
    half: object
    rest: object


def test_every_kind_of_tensor_comes_back_in_the_functions_containers(main_ways):
    Pair = collections.namedtuple("Pair", "flag phase")

    @fl.tf_computation(tf.int32)
    def describe(n):
        words = tf.fill([n], "a\0")
        return Report(
            words, tf.cast(n, tf.bfloat16), [Pair(n > 1, tf.complex(0.0, 1.0)), "b\0", ()]
        )

    with fl.trace() as trace:
        returned = fl.federated_computation(lambda n: fl.federated_map(describe, n), INTS)([0, 2])
    seen = trace.client_values("describe")
    assert (seen[0].words.tolist(), seen[1].words.tolist()) == ([], [b"a\0"] * 2)
    assert (seen[1].half, seen[1].half.dtype) == (2, ml_dtypes.bfloat16)
    assert seen[1].rest == returned[1].rest == [Pair(True, 1j), b"b\0", ()]
    assert trace.client_values("describe", field="rest[0].flag") == {0: False, 1: True}


def test_neither_the_user_nor_the_trace_can_change_the_others_arrays(every_way):
    given = [np.array([1, 2], np.float32), np.array([3, 4], np.float32)]
    same = fl.tf_computation(lambda x: x)
    with fl.trace() as trace:
        fl.federated_computation(lambda v: fl.federated_map(same, v), VECTORS)(given)
    given[0][:] = 0
    for step in ("v", "lambda_1"):
        trace.client_values(step)[0][:] = 7
        assert trace.client_values(step)[0].tolist() == [1, 2]


def test_clients_that_come_and_go_have_gaps_in_the_table():
    with fl.trace() as trace:
        total({("a", 1): 1, "b": -2})
        total({"b": 3, "c": 4})
    table = trace.client_table("values")
    assert list(table.columns) == [("a", 1), "b", "c"]
    assert table.astype(object).where(table.notna(), None).values.tolist() == [
        [1, -2, None],
        [None, 3, 4],
    ]


def test_a_round_is_looked_up_among_the_calls_that_have_the_step():
    with fl.trace() as trace:
        mean_root([4.0])
        total([1])
        root(9.0)
    assert trace.client_values("root", computation="mean_root") == {0: 2}
    assert trace.client_values("federated_mean") == {0: 2}
    assert (trace.server_value("root"), trace.server_value("root", inputs=True)) == (3, 9)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda t: t.client_values("scael"), "no step 'scael'. Did you mean 'scale'"),
        (lambda t: t.client_values("zzz"), "Its steps are 'factor', 'data', "),
        (lambda t: t.client_values("scale", clients=["Anne"]), "Did you mean 'ann'"),
        (lambda t: t.replay("scale", client="7"), "no client '7'. Did you mean 7"),
        (lambda t: t.client_values("scale", field="scald"), "Did you mean 'scaled'"),
        (lambda t: t.client_values("scale", round=5), "no round 5: it has only round 1"),
        (lambda t: t.client_values("factor"), r"not on the clients. Use server_value\('factor'\)"),
        (lambda t: t.server_value("scale"), r"on the clients. Use client_values\('scale'\)"),
    ],
)
def test_a_wrong_name_gets_its_near_matches(ask, message):
    with fl.trace() as trace:
        one_round(2.0, {"ann": 1.0, 7: 2.0})
    with pytest.raises(ValueError, match=message):
        ask(trace)


def test_capturing_does_not_read_a_dataset():
    reads = []

    def numbers():
        reads.append(1)
        yield from (1, 2, 3)

    data = tf.data.Dataset.from_generator(numbers, output_signature=tf.TensorSpec([], tf.int32))
    add_up = fl.tf_computation(lambda ds: ds.reduce(0, tf.add), fl.SequenceType(tf.int32))
    sums = fl.federated_computation(
        lambda d: fl.federated_map(add_up, d), fl.type_at_clients(fl.SequenceType(tf.int32))
    )
    with fl.trace() as trace:
        assert sums([data, tf.data.Dataset.from_tensor_slices([5]).repeat().take(2)]) == [6, 10]
    assert trace.client_values("d")[0] is data
    assert (trace.first_nonfinite(), trace.traffic().bytes_down.sum(), len(reads)) == (None, 0, 1)


def test_data_from_a_backend_is_recorded_as_its_uri():
    backend = framework.DataBackendExample({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    factory = framework.local_executor_factory(
        leaf_executor_fn=lambda _: framework.DataExecutor(framework.EagerTFExecutor(), backend)
    )
    add = fl.federated_computation(lambda v: fl.federated_sum(v), VECTORS)
    with framework.ExecutionContext(factory), fl.trace() as trace:
        add(framework.CreateDataDescriptor(["a", "b"], VECTORS))
    assert repr(trace.client_values("federated_sum")) == "{0: <uri: a>, 1: <uri: b>}"
    assert trace.traffic().bytes_up.tolist() == [8, 8]


def test_values_are_read_through_an_executor_of_the_users_without_asking_it_for_anything():
    computes = []

    class Wrapped(framework.ExecutorValue):
        def __init__(self, inner):
            self.inner = inner

        @property
        def type_signature(self):
            return self.inner.type_signature

        async def compute(self):
            computes.append(1)
            return await self.inner.compute()

    class Wrapping(framework.Executor):
        def __init__(self):
            self.target = framework.EagerTFExecutor()

        async def create_value(self, value, type_spec=None):
            return Wrapped(await self.target.create_value(value, type_spec))

        async def create_call(self, fn, arg=None):
            return Wrapped(await self.target.create_call(fn.inner, arg and arg.inner))

        async def create_struct(self, elements):
            return Wrapped(await self.target.create_struct([item.inner for item in elements]))

        async def create_selection(self, source, index):
            return Wrapped(await self.target.create_selection(source.inner, index))

    factory = framework.local_executor_factory(leaf_executor_fn=lambda _: Wrapping())
    with framework.ExecutionContext(factory):
        mean_root([4.0, 16.0])
        untraced = len(computes)
        with fl.trace() as trace:
            mean_root([4.0, 16.0])
    assert (trace.client_values("root"), len(computes)) == ({0: 2, 1: 4}, 2 * untraced)


def test_a_call_with_no_clients_has_no_values(every_way):
    with fl.trace() as trace:
        assert total([]) == 0
    assert trace.client_values("federated_sum") == {}
    assert trace.traffic().empty and trace.client_table("values").shape == (1, 0)


def test_sampled_cohorts_are_listed_in_the_order_of_their_names():
    with fl.faults(dropout=["c1"]), fl.trace() as trace:
        total({"c10": 1, "c2": 2, "c1": 0})
        total({"c9": 3, "c2": 4})
    assert list(trace.client_table("values")) == ["c1", "c2", "c9", "c10"]
