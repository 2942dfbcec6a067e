"""Redraws docs/images from real runs: `python docs/make_images.py`.

The screenshots need Playwright, and chromium on the PATH.
"""

import shutil
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf
from playwright.sync_api import Page, sync_playwright

import fedlab as fl

IMAGES = Path(__file__).parent / "images"

MODEL = fl.TensorType(tf.float32, [4])
EXAMPLES = fl.to_type({"x": (tf.float32, [None, 4]), "y": (tf.float32, [None])})


@fl.tf_computation(MODEL, EXAMPLES)
def train(model: tf.Tensor, data: dict[str, tf.Tensor]) -> tf.Tensor:
    errors = tf.linalg.matvec(data["x"], model) - data["y"]
    return -0.1 * tf.reduce_mean(errors[:, None] * data["x"], axis=0)


@fl.tf_computation(MODEL, MODEL)
def update(model: tf.Tensor, delta: tf.Tensor) -> tf.Tensor:
    return model + delta


@fl.federated_computation(fl.type_at_server(MODEL), fl.type_at_clients(EXAMPLES))
def fedavg(model: fl.Value, data: fl.Value) -> fl.Value:
    copies = fl.federated_broadcast(model)
    deltas = fl.federated_map(train, (copies, data))
    delta = fl.federated_mean(deltas)
    return fl.federated_map(update, (model, delta))


@fl.federated_computation(fl.type_at_clients(tf.float32))
def mean_reading(readings: fl.Value) -> fl.Value:
    fl.federated_max(readings)
    return fl.federated_mean(readings)


def one_round(context: AbstractContextManager[object], labels: Iterable[Hashable]) -> fl.Trace:
    examples = {"x": np.ones([8, 4], np.float32), "y": np.ones(8, np.float32)}
    with context, fl.trace() as trace:
        fedavg(np.zeros(4, np.float32), dict.fromkeys(labels, examples))
    return trace


@contextmanager
def blank_page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1100, "height": 1100}, device_scale_factor=1.5)
        browser.close()


def photograph_compilation(path: Path) -> None:
    html = fl.framework.explain_compilation(mean_reading)._repr_html_()
    with blank_page() as page:
        page.set_content(f'<main style="font: 14px sans-serif; padding: 4px 12px">{html}</main>')
        page.locator("main").screenshot(path=path)


def many_rounds() -> fl.Trace:
    """In round 40 one client's data has a NaN."""
    random, model = np.random.default_rng(0), np.zeros(4, np.float32)
    features = random.normal(size=[200, 8, 4]).astype(np.float32)
    targets = (features @ [1.0, -2.0, 0.5, 3.0] + random.normal(size=[200, 8])).astype(np.float32)
    data = {f"site_{at:03}": {"x": features[at], "y": targets[at]} for at in range(200)}
    spoilt = data | {"site_137": {"x": features[137], "y": np.full(8, np.nan, np.float32)}}
    with fl.contexts.local(), fl.trace() as trace:
        for number in range(1, 51):
            updated = fedavg(model, spoilt if number == 40 else data)
            model = updated if np.isfinite(updated).all() else model
    return trace


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    trace = one_round(fl.contexts.local(), ["ann", "bo", "cy"])
    trace.placements().save(IMAGES / "placements.png")
    trace.tree().save(IMAGES / "tree.png")
    trace.calls().save(IMAGES / "calls.png")
    trace.server_view().save(IMAGES / "server_view.png")
    many_rounds().heatmap("train").save(IMAGES / "heatmap.png")
    photograph_compilation(IMAGES / "compilation.png")
    one_round(fl.contexts.local(max_fanout=3), range(10)).tree().save(IMAGES / "hierarchy.png")
    on_workers = one_round(fl.contexts.localhost(workers=2), range(10))
    on_workers.tree().save(IMAGES / "workers.png")
    on_workers.timeline().save(IMAGES / "timeline.png")


if __name__ == "__main__":
    main()
