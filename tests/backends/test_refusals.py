import importlib
import sys
from unittest import mock

import numpy as np
import pytest

import fedlab as fl
from fedlab.executors.iree import BackendInfo, IreeExecutor
from fedlab.frontend.jax import jax_computation
from fedlab.graphs import tf
from fedlab.graphs.compiling.xla import XlaComputationFactory
from fedlab.language.errors import ComputationError

THREE = fl.TensorType(np.float32, [3])
X = [1.0, 2.0, 3.0]

NEITHER = {
    "a dataset": lambda x: tf.data.Dataset.range(3).reduce(x, lambda total, _: total + 1),
    "returns a string": lambda x: tf.strings.as_string(x),
    "strings .the op AsString": lambda x: tf.strings.to_number(tf.strings.as_string(x)),
    "a variable": lambda x: tf.Variable(x) + 1,
    "prints": lambda x: (tf.print(x), x)[1],
    "calls Python": lambda x: tf.numpy_function(np.sort, [x], tf.float32),
    "seed": lambda x: tf.random.uniform([], seed=1),
    "the op Timestamp": lambda x: tf.timestamp(),
}
NOT_IREE = {
    "same numbers": lambda x: tf.random.uniform([]),
    "other numbers": lambda x: tf.random.stateless_uniform([], tf.cast(x[:2], tf.int32)),
    "a size depends": lambda x: tf.boolean_mask(x, x > 1),
    "a size depends .* Range": lambda x: tf.range(x[0]),
    "scatters": lambda x: tf.math.unsorted_segment_sum(x, [0, -1, 0], 1),
    "IREE says": lambda x: tf.linalg.inv(tf.linalg.diag(x)),
}


@pytest.mark.parametrize("cause", NEITHER)
def test_names_the_function_the_cause_and_the_way_out(run, cause):
    def culprit(x):
        return NEITHER[cause](x)

    with pytest.raises(TypeError, match=f"cannot compile culprit.*{cause}.*contexts.local"):
        run(fl.tf_computation(culprit, THREE), X)


@pytest.mark.parametrize("cause", NOT_IREE)
def test_iree_refuses_more(on_iree, cause):
    with pytest.raises(TypeError, match=f"IREE cannot compile .*{cause}"):
        on_iree(fl.tf_computation(NOT_IREE[cause], THREE), X)


def test_the_factory_refuses_strings():
    with pytest.raises(TypeError, match=r"cannot compile subtotal.*a string"):
        XlaComputationFactory().identity(fl.TensorType(str))


def asserted(x, n):
    tf.debugging.assert_less(n, 3, "too many")
    return x[0]


def in_a_call(x, n):
    return tf.function(asserted)(x, n)


def in_a_loop(x, n):
    last = 0.0
    for index in tf.range(n + 1):
        last = x[index]
    return last


def in_a_condition(x, n):
    index = 0
    while x[index] <= tf.cast(n, tf.float32):
        index += 1
    return x[index]


def in_a_branch(x, n):
    return tf.cond(n > 0, lambda: tf.gather(x, n), lambda: 0.0)


# Each fails for 3, and has this result for 2.
RISKY = [
    (asserted, 1, "too many"),
    (in_a_call, 1, "too many"),
    (in_a_loop, 3, "out of bounds"),
    (in_a_condition, 3, "out of bounds"),
    (in_a_branch, 3, r"not in \[0, 3\)"),
    (lambda x, n: 6 // (3 - n), 6, "division by zero"),
    (lambda x, n: tf.gather_nd(x[None], [0, (n - 2) * 2**30]), 1, "does not index"),
    (lambda x, n: tf.gather(x, [(n - 2) * 2**30])[0], 1, "is not in"),
]


def test_fails_where_tensorflow_fails(run, request):
    @fl.tf_computation(THREE, [np.int32] * len(RISKY))
    def all_of_them(x, numbers):  # One graph, because compiling is slow.
        return [function(x, n) for (function, _, _), n in zip(RISKY, numbers, strict=True)]

    for failing, (_, _, message) in enumerate(RISKY):
        with pytest.raises(ComputationError, match=message):
            run(all_of_them, X, [2 + (at == failing) for at in range(len(RISKY))])
    request.getfixturevalue("compiled_only")
    assert run(all_of_them, X, [2] * len(RISKY)) == [result for _, result, _ in RISKY]


def test_shapes_that_do_not_fit_are_the_arguments_fault(run):
    vector = fl.TensorType(np.float32, [None])
    with pytest.raises(ComputationError, match="Incompatible shapes"):
        run(fl.tf_computation(lambda x, y: x + y, vector, vector), X, X[:2])
    mean = XlaComputationFactory().mean_of(vector, None)
    with pytest.raises(ComputationError, match="differ in shape"):
        run(mean.accumulate, (X, 1.0), X[:1])


def test_a_nan_is_not_dropped(run):
    larger = fl.tf_computation(lambda x, y: tf.maximum(x, y), np.float32, np.float32)
    assert np.isnan([run(larger, 1, np.nan), run(larger, np.nan, 1)]).all()


def test_an_unknown_backend():
    pytest.importorskip("iree.compiler")
    with pytest.raises(ValueError, match=r"no target 'abacus'.*llvm-cpu"):
        IreeExecutor(BackendInfo("local-sync", "abacus"))
    with pytest.raises(TypeError, match="BackendInfo"):
        IreeExecutor("cpu")


@pytest.mark.parametrize(
    ("module", "use", "command"),
    [
        ("iree.compiler", IreeExecutor, "pip install iree-base-compiler iree-base-runtime"),
        ("jax", lambda: jax_computation(np.int32), 'pip install "jax'),
    ],
)
def test_a_missing_extra_gives_the_command(monkeypatch, module, use, command):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=command):
        use()


def test_imports_without_the_extras():
    """Only fedlab is imported again, and not TensorFlow."""
    with mock.patch.dict(sys.modules, jax=None, iree=None):
        for name in list(sys.modules):
            if name.partition(".")[0] == "fedlab" or name.startswith(("jax.", "iree.")):
                del sys.modules[name]
        importlib.import_module("fedlab.executors.xla")
        with pytest.raises(ImportError, match="pip install iree"):
            importlib.import_module("fedlab.executors.iree").IreeExecutor()
        assert importlib.import_module("fedlab.frontend.jax").jax_computation is not jax_computation
