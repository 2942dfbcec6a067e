import asyncio
import concurrent.futures

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fedlab as fl
from fedlab.executors import compiling
from fedlab.executors.xla import XlaExecutor
from fedlab.graphs import tf
from fedlab.graphs.compiling.xla import XlaComputationFactory

pytestmark = pytest.mark.usefixtures("compiled_only")
VECTOR = fl.TensorType(np.float32, [None])


@fl.tf_computation(fl.TensorType(np.float64, [3]), fl.TensorType(np.int64, [3]))
def mixed(x, n):
    return x * x + 1e-12, tf.maximum(n // 7, n % 5), tf.sort(x), tf.reduce_any(n > 0)


@hypothesis.settings(
    max_examples=25, suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture]
)
@hypothesis.given(
    x=arrays.arrays(np.float64, 3, elements=st.floats(-1e100, 1e100, allow_subnormal=False)),
    n=arrays.arrays(np.int64, 3, elements=st.integers(-(2**62), 2**62)),
)
def test_agrees_with_numpy_in_64_bits(run, x, n):
    squares, picked, ordered, positive = run(mixed, x, n)
    np.testing.assert_allclose(squares, x * x + 1e-12, rtol=1e-15)
    np.testing.assert_array_equal(picked, np.maximum(n // 7, n % 5), strict=True)
    np.testing.assert_array_equal(ordered, np.sort(x), strict=True)
    assert positive == (n > 0).any()


def test_other_dtypes_and_empty_tensors(run):
    given = [np.array([1, np.iinfo(dtype).max], dtype) for dtype in ("u1", "u4", "u8", "i1")]
    given += [np.array([0.5, 3], "f2"), np.array([1j], "c16"), np.zeros([0, 2], "f4")]
    twice = fl.tf_computation(lambda xs, flag: ([x + x for x in xs], ~flag))
    parameter = [[fl.TensorType(x.dtype, x.shape) for x in given], np.bool_]
    *results, flag = run(twice.fn_for_argument_type(parameter), given, False)
    assert flag is np.True_
    for result, x in zip(results, given, strict=True):
        np.testing.assert_array_equal(result, x + x, strict=True)


def test_no_argument_and_no_result(run):
    assert run(fl.tf_computation(lambda: 7)) == [7]
    assert run(fl.tf_computation(lambda x: (), np.int32), 1) == []


def test_xla_compiles(on_xla):
    def draw(seed):  # XLA and TensorFlow make different floats of the same bits.
        return tf.random.stateless_uniform([4], seed)

    seed = tf.constant([1, 2])
    [result] = on_xla(fl.tf_computation(draw, fl.TensorType(np.int32, [2])), seed)
    np.testing.assert_array_equal(result, tf.function(draw, jit_compile=True)(seed))
    assert (result != draw(seed).numpy()).all()


def test_iree_compiles(on_iree, monkeypatch):
    compiler = pytest.importorskip("iree.compiler")
    original = compiler.compile_str

    def swapped(text, **options):
        return original(text.replace("stablehlo.add", "stablehlo.subtract"), **options)

    monkeypatch.setattr(compiler, "compile_str", swapped)
    assert on_iree(fl.tf_computation(lambda x: x + 4321, np.int32), 1) == [-4320]


def test_compiles_once_for_each_shape_among_threads(run, leaf_class, monkeypatch):
    shapes, original = [], leaf_class._compile

    def counted(self, graph, inputs):
        shapes.append(tuple(inputs[0].shape))
        return original(self, graph, inputs)

    monkeypatch.setattr(leaf_class, "_compile", counted)
    total = fl.tf_computation(lambda x: tf.reduce_sum(x) + 0.25, VECTOR)
    given = [[float(n)] * (1 + n % 2) for n in range(40)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: run(total, x)[0], given))
    assert results == [sum(x) + 0.25 for x in given]
    assert sorted(shapes) == [(1,), (2,)]
    assert compiling._slot.cache_info().maxsize == compiling.MAX_PROGRAMS


def test_xla_draws_afresh(on_xla):
    draw = fl.tf_computation(lambda: tf.random.uniform([8]))
    assert (on_xla(draw)[0] != on_xla(draw)[0]).any()


def test_holds_what_it_cannot_compute_on(leaf_class):
    async def hold(value):
        return await (await leaf_class().create_value(value)).compute()

    assert asyncio.run(hold("word")).numpy() == b"word"
    assert list(asyncio.run(hold(tf.data.Dataset.range(2))).as_numpy_iterator()) == [0, 1]


def test_describes_itself(leaf_class):
    assert leaf_class().describe() == ("XLA" if leaf_class is XlaExecutor else "IREE for llvm-cpu")


def test_a_mean_accumulates_in_64_bits(run):
    mean = XlaComputationFactory().mean_of(VECTOR, fl.TensorType(np.int32))
    total = mean.zero
    for client in [(1, [2.0**25, 1]), (2, [1, 1]), (1, [-(2.0**25), 1])]:
        total = run(mean.accumulate, total, client)
    np.testing.assert_array_equal(run(mean.report, total)[0], [0.5, 1])


def test_sums_and_extremes(on_xla):
    factory, member = XlaComputationFactory(), fl.TensorType(np.int64)
    assert on_xla(factory.sum_of(member).merge, 2**40, 1) == [2**40 + 1]
    for lowest in (True, False):
        extreme = factory.extreme_of(member, lowest)
        assert on_xla(extreme.accumulate, extreme.zero, 5) == [5]


def test_a_whole_stack_interprets_nothing():
    square = fl.tf_computation(lambda x: x * x, np.float32)

    @fl.federated_computation(fl.type_at_clients(np.float32))
    def mean_square(xs):
        return fl.federated_mean(fl.federated_map(square, xs))

    factory = fl.framework.local_executor_factory(
        max_fanout=2,
        leaf_executor_fn=lambda _: XlaExecutor(),
        local_computation_factory=XlaComputationFactory(),
    )
    with fl.framework.ExecutionContext(factory):
        assert mean_square([1, 2, 3, 4, 5]) == 11
