import dataclasses

import numpy as np
import pytest

import fedlab as fl
from fedlab.frontend.jax import jax_computation
from fedlab.language.errors import ComputationError

jax = pytest.importorskip("jax")
jnp = jax.numpy
VECTOR = fl.TensorType(np.float32, [None])


@dataclasses.dataclass
class Model:
    weight: object
    bias: object


def test_containers_and_constants(capfd):
    @jax_computation(Model(np.float32, np.float32), np.float32)
    def step(model, x):
        slope = jax.grad(lambda weight: (weight * x + model.bias) ** 2)(model.weight)
        return {"model": Model(model.weight - slope, model.bias), "rest": (1, 0.5, True, ())}

    assert str(step.type_signature.result) == (
        "<model=<weight=float32,bias=float32>,rest=<int32,float32,bool,<>>>"
    )
    assert step(Model(1, 1), 2) == {"model": Model(-11, 1), "rest": (1, 0.5, True, ())}
    assert capfd.readouterr().err == ""


def test_polymorphic_and_without_parameters():
    double = jax_computation(lambda x: x * 2)
    assert (double(2), double(0.25)) == (4, 0.5)
    assert jax_computation(lambda: jnp.arange(3).sum())() == 3


def test_64_bits_leave_the_configuration_alone():
    wide = jax_computation(lambda n, x: (n + 1, x + 1e-12), np.int64, np.float64)
    assert wide(2**40, 1.0) == (2**40 + 1, 1 + 1e-12)
    assert not jax.config.jax_enable_x64


def test_unknown_sizes():
    joined = jax_computation(lambda x, y: (jnp.concatenate([x, y]), x.shape[0]), VECTOR, VECTOR)
    both, size = joined([1, 2], [3])
    assert (both.tolist(), size) == ([1, 2, 3], 2)
    dot = jax_computation(lambda x, y: x @ y, VECTOR, VECTOR)
    assert dot([1, 2], [3, 4]) == 11
    with pytest.raises(ComputationError, match="differ in their first size"):
        dot([1, 2], [3])
    with pytest.raises(ComputationError, match="above 0"):
        dot([], [])


def test_in_a_federated_computation(every_stack):
    norm = jax_computation(lambda x: jnp.sqrt((x**2).sum()), VECTOR)

    @fl.federated_computation(fl.type_at_clients(VECTOR))
    def total(xs):
        return fl.federated_sum(fl.federated_map(norm, xs))

    assert total([[3, 4], [2], [0, 0, 1]]) == pytest.approx(8)


@pytest.mark.usefixtures("compiled_only")
def test_compiled_leaves_agree_with_jax(run):
    def function(x, at):
        return x[at], jax.random.uniform(jax.random.key(at[0]), [2])

    x, at = np.array([1, 2, 3], np.float32), np.array([1, 2**30], np.int32)
    results = run(jax_computation(function, VECTOR, fl.TensorType(np.int32, [2])), x, at)
    for result, expected in zip(results, function(jnp.asarray(x), at), strict=True):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("function", "parameter", "message"),
    [
        (lambda x: x, str, "numeric tensors"),
        (lambda x: x, fl.SequenceType(np.int32), "numeric tensors"),
        (lambda x: x, fl.type_at_clients(np.int32), "federated_map"),
        (lambda x: fl.tf_computation(abs, np.int32)(x), np.int32, "JAX code cannot call"),
        (lambda x: jax.random.key(x), np.int32, "key_data"),
        (lambda x: jnp.linalg.inv(x), fl.TensorType(np.float32, [2, 2]), "tf.linalg"),
    ],
)
def test_refusals(function, parameter, message):
    with pytest.raises(TypeError, match=message):
        jax_computation(function, parameter)


def test_a_result_of_none_is_refused_and_the_repr_says_jax():
    with pytest.raises(ValueError, match="returned None"):
        jax_computation(lambda x: None, np.int32)
    assert repr(fl.jax.computation(lambda x: x, np.int32)).startswith("<jax_computation lambda")
