"""Made the files here. They stand for those that users keep, so never make them again."""

import os
import runpy
import shutil
import tempfile
from pathlib import Path

import keras

import fedlab as fl


def loss(y, predicted):
    return (keras.ops.sqrt(y) - predicted) ** 2


def train():
    """One weight, from 0, towards the root of each client's y. In round 3, "cy" makes a NaN."""
    columns = {"x": [[1.0]] * 3, "y": [4.0, 16.0, -1.0]}
    data = fl.datasets.from_arrays(columns, client_ids=["ann", "bo", "cy"])
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros", name="dense")
    fed_avg = fl.learning.fed_avg(
        keras.Sequential([dense]),
        data,
        loss=loss,
        metrics=["mae"],
        client_optimizer=keras.optimizers.SGD(0.25),
    )
    cohorts = [["ann", "bo"], ["ann", "bo"], ["bo", "cy"]]
    fl.learning.train(fed_avg, data, cohorts=cohorts, test_data=data.select(["ann"]))


if __name__ == "__main__":
    here = Path(__file__).parent.resolve()
    if (here / "story.fedtrace").exists():
        raise SystemExit(__doc__)
    os.chdir(here.parent / "version_1")  # So that the files cite their code by no machine's path.
    with fl.contexts.localhost(workers=2):
        runpy.run_path("story.py")["record"]().save(here / "story.fedtrace")
    os.chdir(here)
    with tempfile.TemporaryDirectory() as folder, fl.trace(path=f"{folder}/live.fedtrace"):
        runpy.run_path("make.py")["train"]()
        shutil.copy(f"{folder}/live.fedtrace", "killed_training.fedtrace")  # Before its end.
