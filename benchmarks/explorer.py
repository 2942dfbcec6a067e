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
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Locator, Page, expect, sync_playwright

ROOT = Path(__file__).parents[1]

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
        began = time.perf_counter()
        loop(50, [1.0] * 200)
        taken = time.perf_counter() - began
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
    began = time.perf_counter()
    size = len(report_html(trace._log, "benchmark")) / 1e6
    taken = time.perf_counter() - began
    print(f"report of {rounds:,} rounds of {clients} clients: {size:.1f} MB in {taken:.1f} s")
"""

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
def jupyter_lab(chromium: str, scale: float = 1) -> Iterator[Lab]:
    with (
        tempfile.TemporaryDirectory() as folder,
        _server(Path(folder)) as url,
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
def _server(home: Path) -> Iterator[str]:
    _furnish(home)
    token = secrets.token_hex()
    folders = ["JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES"]
    environment = {
        **os.environ,
        **{f"{name}_DIR": str(home / name) for name in [*folders, "JUPYTERLAB_SETTINGS"]},
        "JUPYTER_TOKEN": token,
        "IPYTHONDIR": str(home / "ipython"),
        "PYTHONPATH": str(ROOT),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    options += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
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
    images = parser.parse_args().images
    with jupyter_lab(find_chromium() or sys.exit("No chromium."), 1.5 if images else 1) as lab:
        lab.run(PROGRAM)
        if images:
            return photograph(lab, images)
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
