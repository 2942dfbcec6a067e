"""Times the explorer in a real JupyterLab, and the report: `python benchmarks/explorer.py`.

It needs Playwright, and chromium on the PATH. The browser tests use its `Lab` too.
"""

import argparse
import contextlib
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from playwright.sync_api import Locator, Page, expect, sync_playwright

ROOT = Path(__file__).parents[1]

# Jupyter starts 4 s sooner without that optional module.
LAB = """
import runpy, sys
sys.modules["rfc3987_syntax"] = None
runpy.run_module("jupyterlab", run_name="__main__")
"""

PROGRAM = """
import contextlib, time
import numpy as np
import tensorflow as tf
import fedlab as fl

MODEL = fl.TensorType(tf.float32, [8])

@fl.tf_computation(MODEL, tf.float32)
def train(model, reading):
    return tf.sqrt(reading) - model

@fl.tf_computation(MODEL, MODEL)
def update(model, delta):
    return model + 0.1 * delta

@fl.federated_computation(fl.type_at_server(MODEL), fl.type_at_clients(tf.float32))
def fedavg(model, readings):
    copies = fl.federated_broadcast(model)
    deltas = fl.federated_map(train, (copies, readings))
    delta = fl.federated_mean(deltas)
    return fl.federated_map(update, (model, delta))

def loop(rounds, readings):
    model = np.linspace(0, 1, 8, dtype=np.float32)
    for _ in range(rounds):
        model = fedavg(model, readings)

def record(context, rounds, clients):
    with context, fl.trace(max_bytes=2**30) as trace:
        loop(rounds, [1.0 + client for client in range(clients)])
    return trace
"""

FOLLOWING = """
def seconds(is_followed):
    with fl.contexts.local(), fl.trace() as trace:
        loop(3, [1.0] * 200)
        widget = trace.explore() if is_followed else None
        began = time.process_time()
        loop(50, [1.0] * 200)
        taken = time.process_time() - began
    if widget:
        widget.close()
    return taken

alone, followed = np.min([[seconds(False), seconds(True)] for _ in range(5)], axis=0)
print(f"50 rounds of 200 clients: {alone:.2f} s alone, {followed:.2f} s with an explorer attached")
"""

REPORTS = """
from fedlab.views.explorer.report import report_html
for rounds, clients in [(50, 200), (1000, 10)]:
    trace = record(fl.contexts.local(), rounds, clients)
    began = time.process_time()
    size = len(report_html(trace._log, "benchmark")) / 1e6
    taken = time.process_time() - began
    print(f"report of {rounds:,} rounds of {clients} clients: {size:.1f} MB in {taken:.1f} s")
"""

TRAINING = """
import keras
from sklearn.datasets import load_digits

def clinics(count):
    x, y = load_digits(return_X_y=True)
    x, order = (x / 16).astype("float32"), np.random.default_rng(0).permutation(1500)
    rows = {f"clinic_{at:02}": own for at, own in enumerate(np.array_split(order, count))}
    return {name: (x[own], y[own]) for name, own in rows.items()}, {"test": (x[1500:], y[1500:])}

def batched(clients):
    return {name: tf.data.Dataset.from_tensor_slices(xy).batch(10) for name, xy in clients.items()}

def trained(clients, test, **options):
    hidden = keras.layers.Dense(32, "relu", name="hidden")
    layers = [hidden, keras.layers.Dense(10, "softmax", name="output")]
    data, loss = batched(clients), "sparse_categorical_crossentropy"
    fed_avg = fl.learning.fed_avg(
        keras.Sequential(layers), data, loss=loss, metrics=["accuracy"],
        client_optimizer=keras.optimizers.SGD(0.2),
    )
    with fl.contexts.local(), fl.trace() as trace:
        fl.learning.train(fed_avg, data, test_data=batched(test), progress=False, **options)
    return trace
"""

# From a click on the map, a column's head or a client until the frame that shows it is painted.
TIME_CLICKS = """async root => {
    const times = [];
    const click = async (target, place = {}) => {
        const began = performance.now();
        target.dispatchEvent(new MouseEvent("click", {bubbles: true, ...place}));
        await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
        times.push(performance.now() - began);
        if (!root.querySelector(".fedlab-member tbody tr")) throw new Error("No layers are shown.");
        await new Promise(rested => setTimeout(rested, 100));
    };
    const map = root.querySelectorAll(".fedlab-map image")[1];
    const {x, y, width, height} = map.getBoundingClientRect();
    for (let at = 1; at <= 20; at++) {
        await click(map, {clientX: x + width * at / 21, clientY: y + height * (at * 8 % 21) / 21});
        await click(root.querySelectorAll(".fedlab-cohort .fedlab-sort")[1 + at % 2]);
        await click(root.querySelectorAll(".fedlab-cohort tbody tr")[at]);
    }
    return times;
}"""

# From a key's press until the frame that shows its effect has been painted.
TIME_STEPS = """async root => {
    const times = [];
    const eight = key => Array(8).fill(key);
    for (const key of [...eight("ArrowRight"), "End", ...eight("ArrowLeft"), "Home"]) {
        const began = performance.now();
        root.dispatchEvent(new KeyboardEvent("keydown", {key}));
        await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
        times.push(performance.now() - began);
        await new Promise(rested => setTimeout(rested, 100));
    }
    return times;
}"""


def find_chromium() -> str | None:
    places = (
        *("chromium", "chromium-browser", "google-chrome"),
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
        r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    )
    return next(filter(None, map(shutil.which, places)), None)


class Lab:
    """A notebook in a browser. Its first cell shows things, and its second runs things."""

    def __init__(self, page: Page) -> None:
        self.page = page

    def start(self, code: str, cell: int = 1) -> None:
        self.page.evaluate(
            """([code, index]) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.widgets[index].model.sharedModel.setSource(code);
                notebook.activeCellIndex = index;
                window.ran = jupyterapp.commands.execute("notebook:run-cell");
            }""",
            [code.strip(), cell],
        )

    def finish(self, cell: int = 1) -> str:
        """What the cell printed."""
        outputs = self.page.evaluate(
            """index => ran.then(() =>
                jupyterapp.shell.currentWidget.content.widgets[index].model.outputs.toJSON())""",
            cell,
        )
        for output in outputs:
            if output["output_type"] == "error":
                raise RuntimeError("\n".join(output["traceback"]))
        return "".join("".join(o["text"]) for o in outputs if o.get("name") == "stdout").strip()

    def run(self, code: str, cell: int = 1) -> str:
        self.start(code, cell)
        return self.finish(cell)

    def show(self, explorer: str) -> Locator:
        """Displays an explorer, which is bound to `widget`, in place of the last."""
        self.page.evaluate("document.querySelector('.fedlab-explorer')?.classList.add('old')")
        self.run(f"widget = {explorer}; widget", cell=0)
        shown = self.page.locator(".fedlab-explorer:not(.old)")
        shown.wait_for()
        return shown


@contextlib.contextmanager
def jupyter_lab(
    chromium: str, scale: float = 1, python: Sequence[str] = (sys.executable,)
) -> Iterator[Lab]:
    """`python` is the command that runs its kernels."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _server(Path(folder), python) as url,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1366, "height": 900}, device_scale_factor=scale)
        page.goto(url)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'",
            timeout=120_000,
        )
        yield Lab(page)
        browser.close()


@contextlib.contextmanager
def _server(home: Path, python: Sequence[str]) -> Iterator[str]:
    _furnish(home)
    command = [*python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel = {"argv": command, "display_name": "Python 3", "language": "python"}
    _write(home / "JUPYTER_DATA/kernels/python3/kernel.json", kernel)
    token = secrets.token_hex()
    folders = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"]
    environment = {
        **os.environ,
        **{f"{name}_DIR": str(home / name) for name in [*folders, "JUPYTERLAB_SETTINGS"]},
        "JUPYTER_PATH": str(home / "JUPYTER_DATA"),  # So that its kernel goes before a venv's.
        "JUPYTER_TOKEN": token,
        "IPYTHONDIR": str(home / "ipython"),
        "PYTHONPATH": str(ROOT),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    options += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-c", LAB, *options]
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        yield f"{_address(server, home)}lab/tree/explore.ipynb?token={token}"
    finally:
        # On Windows, terminating the server leaves its kernels running, and they hold the folder.
        below = psutil.Process(server.pid).children(recursive=True) if psutil.WINDOWS else []
        for process in below:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.terminate()
        server.wait(60)
        psutil.wait_procs(below, 60)


def _furnish(home: Path) -> None:
    """An empty notebook, in which every cell stays in the page, and no asking for news."""
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [{**blank, "id": f"c{index}", "source": ""} for index in range(2)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    (home / "explore.ipynb").write_text(json.dumps(notebook))
    settings = {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }
    for plugin, values in settings.items():
        file = home / "JUPYTERLAB_SETTINGS" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        _write(file, values)


def _write(file: Path, values: object) -> None:
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(values))


def _address(server: subprocess.Popen[bytes], home: Path) -> str:
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        for file in (home / "JUPYTER_RUNTIME").glob("jpserver-*.json"):
            if (text := file.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


def time_explorer(lab: Lab, context: str, clients: int) -> None:
    events = lab.run(
        f"trace = record(fl.contexts.{context}, 1, {clients}); print(len(trace.events))"
    )
    began = time.perf_counter()
    explorer = lab.show("trace.explore()")
    explorer.locator(".fedlab-paper .fedlab-lit").first.wait_for()
    opened = time.perf_counter() - began
    explorer.locator(".fedlab-names text").first.wait_for()
    complete = time.perf_counter() - began
    print(f"{context}, {clients:,} clients, {int(events):,} events:")
    print(f"  opens in {opened:.2f} s, and has its timeline after {complete:.2f} s")
    for unit in ("Steps", "Operations"):
        explorer.get_by_role("button", name=unit, exact=True).click()
        times = explorer.evaluate(TIME_STEPS)
        print(f"  {unit}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def time_training(lab: Lab) -> None:
    lab.run("trace = trained(*clinics(100), rounds=200, test_every=10)")
    began = time.perf_counter()
    explorer = lab.show("trace.explore()")
    explorer.locator(".fedlab-map svg").wait_for()
    print(f"200 rounds of 100 clients: opens in {time.perf_counter() - began:.2f} s")
    browser = lab.page.context.new_cdp_session(lab.page)
    browser.send("Performance.enable")

    def processor_time() -> float:
        metrics = browser.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

    before, times = processor_time(), explorer.evaluate(TIME_CLICKS)
    each = 1000 * (processor_time() - before) / len(times)
    print(f"  a click: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")
    print(f"  and {each:.0f} ms of the page's processor time, on average")


def photograph_training(lab: Lab, path: Path) -> None:
    """One clinic's labels are shifted, and another has a NaN, which it brings in round 36."""
    lab.run("""
clients, test = clinics(30)
clients["clinic_07"][1][:] = (clients["clinic_07"][1] + 1) % 10
clients["clinic_21"][0][23, 5] = np.nan
random, others = np.random.default_rng(0), [name for name in clients if name != "clinic_21"]
cohorts = [random.choice(others, 20, replace=False).tolist() for _ in range(40)]
cohorts[35].append("clinic_21")
trace = trained(clients, test, cohorts=cohorts)
""")
    explorer = lab.show("trace.explore()")
    explorer.locator(".fedlab-open").first.click()
    explorer.get_by_title("Colour the map by loss").click()
    explorer.get_by_role("button", name="Batches").click()
    expect(explorer.locator(".fedlab-member")).to_contain_text("gradient norm", timeout=60_000)
    explorer.page.mouse.move(0, 0)
    explorer.screenshot(path=path)


def photograph_lesson(lab: Lab, path: Path) -> None:
    """The README's picture: notebook 12 up to its explorer, after a click on the first finding."""
    lesson = next((Path(__file__).parents[1] / "notebooks").glob("12_*.ipynb"))
    cells = json.loads(lesson.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    lab.run("\n".join(sources[1 : sources.index("trace.explore()")]))
    explorer = lab.show("trace.explore()")
    explorer.locator(".fedlab-open").first.click()
    explorer.get_by_role("button", name="Batches").click()
    expect(explorer.locator(".fedlab-member")).to_contain_text("gradient norm", timeout=60_000)
    explorer.page.mouse.move(0, 0)
    explorer.screenshot(path=path)


def photograph(lab: Lab, folder: Path) -> None:
    lab.run("""
with fl.contexts.local(), fl.trace() as trace:
    loop(39, {"ann": 4.0, "bo": 1.0, "cy": 9.0})
    loop(11, {"ann": 4.0, "bo": -1.0, "cy": 9.0})
""")
    explorer = lab.show("trace.explore()")
    explorer.get_by_role("button", name="NaN").click()
    expect(explorer.locator(".fedlab-inner")).to_contain_text("tf.sqrt", timeout=60_000)
    explorer.screenshot(path=folder / "explorer.png")
    lab.page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    lab.page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
    lab.page.wait_for_selector("#jupyterlab-splash", state="detached")
    explorer.get_by_role("button", name="Operations").click()
    explorer.get_by_label("Executor", exact=True).select_option(label="EagerTFExecutor")
    explorer.get_by_label("Operation", exact=True).select_option("create_call")
    explorer.screenshot(path=folder / "explorer-dark.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="only redraw the manual's screenshots, here")
    parser.add_argument("--training", action="store_true", help="only time the training screen")
    arguments = parser.parse_args()
    images = arguments.images
    with jupyter_lab(find_chromium() or sys.exit("No chromium."), 1.5 if images else 1) as lab:
        lab.run(PROGRAM + TRAINING)
        if images:
            photograph_training(lab, images / "training.png")
            photograph(lab, images)
            return photograph_lesson(lab, images / "lesson.png")
        time_training(lab)
        if arguments.training:
            return None
        time_explorer(lab, "local()", 10)
        time_explorer(lab, "local()", 10_000)
        time_explorer(lab, "thread_debug()", 6_500)
        time_explorer(lab, "local(clients_per_thread=1)", 2_500)
        lab.run("widget.close(); del trace")
        print(lab.run(FOLLOWING))
        print(lab.run(REPORTS))
    return None


if __name__ == "__main__":
    main()
