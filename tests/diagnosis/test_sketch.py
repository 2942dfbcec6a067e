"""A sketch keeps the lengths of updates and the angles between them."""

import numpy as np
import pytest

from fedlab.records.summaries.sketch import WIDTH, sketch


def products(layers):
    flat = np.hstack([layer.reshape(len(layer), -1) for layer in layers])
    return flat @ flat.T


def test_a_small_update_loses_nothing():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(4, *shape)) for shape in [(20, 10), (), (0,), (55,)]]
    np.testing.assert_allclose(products([sketch(layers)]), products(layers), atol=1e-3)


@pytest.mark.parametrize("shape", [(784, 256), (3, 3, 32, 64), (100_003,)])
def test_angles_and_lengths_survive_also_in_constant_and_repeated_layers(shape):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=shape)
    column = np.broadcast_to(rng.normal(size=shape[-1]), shape)
    layer = np.stack([noise, np.ones(shape), column, noise + column, -noise])
    layers = [layer, layer, layer[..., :7]]
    exact = products(layers)
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert np.abs((products([sketch(layers)]) - exact) / scale).max() < 4 / WIDTH**0.5


def test_a_row_is_the_same_alone_and_beside_a_client_with_nan():
    layer = np.random.default_rng(2).normal(size=(2, 70_000)).astype(np.float32)
    layer[1, 5] = np.nan
    together = sketch([layer])
    np.testing.assert_allclose(together[:1], sketch([layer[:1]]), atol=1e-4)
    assert np.isnan(together[1]).any()
