import asyncio
import contextlib

import pytest
import tensorflow as tf

import fedlab as fl
from fedlab import framework
from fedlab.framework import CreateDataDescriptor, DataDescriptor, DataExecutor, EagerTFExecutor
from fedlab.proto import computation_pb2 as pb
from tests.support.programs import INTS, total

BACKEND = framework.DataBackendExample({"one": 1, "two": 2, "rows": [1, 2, 3], "half": 0.5})


def block(uri):
    return pb.Computation(data=pb.Data(uri=uri), type=framework.serialize_type(tf.int32))


@pytest.fixture(params=[{}, {"max_fanout": 2}, {"support_sequence_ops": True}])
def with_backend(request):
    factory = framework.local_executor_factory(
        leaf_executor_fn=lambda device: DataExecutor(EagerTFExecutor(device), BACKEND),
        **request.param,
    )
    with framework.ExecutionContext(factory, framework.transform_to_native_form):
        yield


def test_blocks_are_resolved_alone_and_inside_structs():
    executor = DataExecutor(EagerTFExecutor(), BACKEND)

    async def value_of(*args):
        return await (await executor.create_value(*args)).compute()

    assert asyncio.run(value_of(block("one"))) == 1
    assert asyncio.run(value_of(pb.Computation(data={"uri": "two"}), tf.int32)) == 2
    mixed = asyncio.run(value_of({"a": [block("two")], "b": 5}, {"a": [tf.int32], "b": tf.int32}))
    assert (mixed.a[0], mixed.b) == (2, 5)


def test_descriptors_carry_the_count_and_load_at_the_clients(with_backend):
    with fl.trace() as trace:
        assert total(CreateDataDescriptor(["one", "two", "two"], tf.int32)) == 5
    table = trace.to_dataframe()
    loads = table[(table.kind == "DataExecutor") & (table.step == "values")]
    assert sorted(loads.clients) == [(0,), (1,), (2,)]
    assert "DataExecutor" in trace.tree().text

    doubled = fl.federated_computation(lambda v: v + v, INTS)
    descriptor = DataDescriptor(doubled, [block("one"), 10], INTS, 2)
    both = fl.federated_computation(lambda pair: fl.federated_zip(pair), [INTS, INTS])
    assert both([descriptor, {"a": 0, "b": 0}]) == {"a": [2, 0], "b": [20, 0]}
    with pytest.raises(fl.CardinalityError, match="has 2 clients"):
        both([descriptor, [0]])


def test_data_in_a_program_is_loaded_where_it_is_used(with_backend):
    @fl.federated_computation(INTS)
    def program(_):
        rows = fl.federated_computation(
            lambda: fl.sequence_sum(fl.data("rows", fl.SequenceType(int)))
        )
        return fl.federated_eval(rows, fl.CLIENTS), fl.federated_value(
            fl.data("two", int), fl.SERVER
        )

    assert program([0, 0, 0]) == ([6, 6, 6], 2)


@pytest.mark.parametrize(
    ("uri", "kind", "message"),
    [
        ("nowhere", ValueError, "no URI 'nowhere', only 'one'"),
        ("", ValueError, "has no URI, so DataBackendExample"),
        ("half", TypeError, "What DataBackendExample loaded for 'half': expected int32"),
    ],
)
def test_what_cannot_be_loaded_is_named(with_backend, uri, kind, message):
    with pytest.raises(kind, match=message):
        total(CreateDataDescriptor(["one", uri], tf.int32))
    assert total([1]) == 1


def test_without_a_backend_the_error_says_how_to_give_one(context_name, shared_contexts):
    with pytest.raises(TypeError, match=r"No data backend can load data\('one'\).*DataExecutor"):
        shared_contexts(context_name).invoke(total, CreateDataDescriptor(["one"] * 4, tf.int32))
    assert shared_contexts(context_name).invoke(total, DataDescriptor(None, [1, 2], INTS, 2)) == 3


def test_a_descriptor_of_the_wrong_type_is_refused():
    with pytest.raises(TypeError, match=r"expected \{int32\}@CLIENTS, but got a DataDescriptor"):
        total(CreateDataDescriptor(["half"], tf.float32))


def test_a_descriptor_cannot_be_one_clients_value():
    with pytest.raises(TypeError, match="client 0: a descriptor stands for a whole placed value"):
        total([DataDescriptor(None, 1, tf.int32)])


class Computing(framework.DataBackend):
    def __init__(self, context):
        self.context = context

    async def materialize(self, data, type_spec):
        with self.context():
            return total([int(data.uri)] * 2)


def over(backend, make=framework.local_executor_factory):
    leaf = lambda **device: DataExecutor(EagerTFExecutor(**device), backend)  # noqa: E731
    return framework.ExecutionContext(make(leaf_executor_fn=leaf))


def test_a_backend_computes_in_another_context_and_never_hangs_in_its_own():
    with over(Computing(fl.contexts.reference)):
        assert total(CreateDataDescriptor(["1", "2"], tf.int32)) == 6
        with pytest.raises(ValueError, match="invalid literal") as caught:
            total(CreateDataDescriptor(["1", "x"], tf.int32))
        assert caught.value.__notes__ == ["It was for client 1."]
    with over(Computing(contextlib.nullcontext)), pytest.raises(RuntimeError, match="own thread"):
        total(CreateDataDescriptor(["1"], tf.int32))


def test_sizing_counts_loaded_data_by_its_type():
    with over(BACKEND, framework.sizing_executor_factory) as context:
        total(CreateDataDescriptor(["one", "two"], tf.int32))
    assert context.executor_factory.get_size_info().broadcast_bits == [64]


class Raising(framework.DataBackend):
    def __init__(self, kind):
        self.kind = kind

    async def materialize(self, data, type_spec):
        raise self.kind("no such file")


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, BaseException])
@pytest.mark.parametrize(
    "make", [framework.local_executor_factory, framework.thread_debugging_executor_factory]
)
def test_an_exit_is_an_error_and_the_context_lives_on(kind, make):
    with over(Raising(kind), make):
        with pytest.raises(RuntimeError, match=rf"raised {kind.__name__}\('no such file'\)"):
            total(CreateDataDescriptor(["one", "two"], tf.int32))
        assert total([1, 2]) == 3


@pytest.mark.parametrize(
    ("loaded", "declared", "message"),
    [
        (["Alice"], fl.SequenceType(tf.int32), "expected int32, but got a value of type str"),
        ([41.5], fl.SequenceType(tf.int32), "but got a value of type float"),
        ([41 * 10**10], fl.SequenceType(tf.int32), "a number does not fit in int32"),
        (41e100, tf.float32, "a number does not fit in float32"),
        ("Alice", fl.SequenceType(tf.int32), "but got a value of type str"),
        (41, tf.string, "but got a value of type int"),
        ("Alice\udc41", tf.string, "raised UnicodeEncodeError"),
        ({"Alice": 1}, {"age": tf.int32}, "a dict of length 1 with other fields"),
        ({41: 1}, {"age": tf.int32}, "a dict of length 1"),
    ],
)
def test_an_error_never_quotes_what_was_loaded(loaded, declared, message):
    executor = DataExecutor(EagerTFExecutor(), framework.DataBackendExample({"uri": loaded}))
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        asyncio.run(executor.create_value(pb.Computation(data={"uri": "uri"}), declared))
    assert not any(secret in str(caught.value) for secret in ("Alice", "41", "4.1"))
    with pytest.raises(TypeError, match="but got 'Alice'"):
        total(["Alice"])
