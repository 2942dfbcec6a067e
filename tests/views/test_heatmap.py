import base64
import io
import re

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.image import imread

import fedlab as fl
from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.queries.client_values import Measured
from fedlab.views import theme
from fedlab.views.pictures.heatmap import heat_grid
from fedlab.views.pictures.heatmap.view import heatmap


def measured(table, clients=None):
    return [
        Measured(
            Run("f", round=at + 1, clients=clients[at] if clients else range(len(row))),
            np.asarray(row, float),
            np.ones(len(row), bool),
            is_norm=False,
        )
        for at, row in enumerate(table)
    ]


@pytest.mark.parametrize(("rounds", "clients"), [(50, 200), (300, 1000)])
def test_one_nan_is_drawn_and_named(rounds, clients, seen):
    table = [np.random.default_rng(0).normal(size=clients)] * rounds
    table[39] = np.where(np.arange(clients) == 137, np.nan, table[39])
    picture = heatmap(measured(table), "train")
    assert "First NaN: round 40, client 137" in seen(picture).texts
    states = re.findall(r'base64,([^"]+)', picture.svg)[1]
    pixels = imread(io.BytesIO(base64.b64decode(states))).reshape(-1, 4)
    assert [to_hex(pixel) for pixel in pixels[pixels[:, 3] > 0]] == [theme.NAN]
    assert len(picture.svg) < 1_000_000 and "(the only one)" in picture.text


def test_a_shared_cell_keeps_the_worst():
    row = np.ones(3 * heat_grid.MAX_COLUMNS)
    row[:9] = [1, -50, 2, 0, 1, 70, np.inf, np.nan, 1]
    grid = heat_grid.grid_of(measured([row]), "train")
    assert grid.numbers[0, :2].tolist() == [-50, 70] and grid.states[0, 2] == heat_grid.NAN
    assert grid.first[heat_grid.INFINITE].client == 6


def test_a_small_table_spells_out_each_cell(seen):
    rounds = measured([[1.5, np.inf], [np.nan, 2.5]], [("ann", "bo"), ("cy", "ann")])
    texts = seen(heatmap(rounds, "train", "loss")).texts
    start = texts.index("Inf") - 1
    assert texts[start : start + 6] == ["1.5", "Inf", "no value", "2.5", "no value", "NaN"]
    assert "The field loss in the output of train" in texts


def test_a_client_that_failed_is_no_nan(call):
    text = fl.Trace(RunLog.of([call("failed")])).heatmap("train").text
    assert text.startswith("The field delta in the output of train")
    assert "First failure: round 1, client bo" in text and "NaN" not in text


def test_a_blow_up_gets_a_log_scale(seen):
    assert "log scale" in seen(heatmap(measured([[0, 1, 2, 3, 1e9]]), "train")).texts
    assert "log scale" not in seen(heatmap(measured([[0, 1, 2, 3, 9]]), "train")).texts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "row",
    [[], [7, 7], [np.nan], [-1.7e308, 1.7e308], [5e-324, 1e-323], [1e-320, 1e-320, 1e308]],
)
def test_extreme_numbers_are_drawn(row, seen):
    picture = heatmap(measured([row]), "train")
    assert seen(picture).height < 300 and not re.search(r"\b(nan|inf)\b", picture.svg)
