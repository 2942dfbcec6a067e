"""The explorer in a real JupyterLab. The tests share one server, kernel and page."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

CELLS = [
    """
import tensorflow as tf
import fedlab as fl
from fedlab.notebook.explorer import explore

@fl.tf_computation(tf.float32)
def root(x):
    tf.debugging.assert_non_negative(x)
    return tf.sqrt(x)

@fl.federated_computation(fl.type_at_clients(tf.float32))
def mean_root(readings):
    return fl.federated_mean(fl.federated_map(root, readings))

with fl.contexts.local(), fl.trace() as trace:
    try:
        mean_root({"ann": 4.0, "bo": -1.0})
    except fl.ClientError:
        pass
    mean_root({"ann": 4.0, "<img src=x>": 9.0})
run = trace.runs[1]
widget = explore(trace.runs, run)
widget
""",
    'print("cursor is", widget.cursor)',
    """
widget.cursor = next(
    index for index, event in enumerate(run.events)
    if event.clients == ("<img src=x>",) and event.op == "create_call" and event.label == "root"
    and run.executors[event.executor].kind == "EagerTFExecutor"
)
""",
    "from fedlab.views.tree import tree\ntree(run)",
]


@pytest.fixture(scope="module")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("The explorer's browser tests need chromium on the PATH.")
    return path


def write_notebook(path):
    blank = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    cells = [{**blank, "id": f"c{i}", "source": source.strip()} for i, source in enumerate(CELLS)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    path.write_text(json.dumps(notebook))


def write_settings(folder):
    """Every cell stays in the page, and nothing asks the network for news."""
    settings = {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }
    for plugin, values in settings.items():
        file = folder / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))


def wait_for_address(server, home):
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        for file in (home / "runtime").glob("jpserver-*.json"):
            if (text := file.read_text()).endswith("}"):
                return json.loads(text)["url"]
        time.sleep(0.1)
    pytest.fail(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


@pytest.fixture(scope="module")
def notebook_url(chromium, tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    write_notebook(home / "explore.ipynb")
    write_settings(home / "settings")
    token = secrets.token_hex()
    environment = {
        **os.environ,
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        yield f"{wait_for_address(server, home)}lab/tree/explore.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture(scope="module")
def page(chromium, notebook_url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        expect.set_options(timeout=30_000)
        page.goto(notebook_url)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'",
            timeout=120_000,
        )
        run_cell(page, 0)
        expect(page.locator(".fedlab-explorer")).to_be_visible(timeout=120_000)
        yield page
        browser.close()


@pytest.fixture
def explorer(page):
    """The widget, at the first event of the call that succeeded."""
    widget = page.locator(".fedlab-explorer")
    widget.locator(".fedlab-picker").select_option(index=1)
    wait_for_kernel(widget)
    widget.get_by_role("button", name="All three").click()
    widget.locator(".fedlab-slider").fill("0")
    expect(widget.locator(".fedlab-position")).to_contain_text("event 1 of")
    wait_for_kernel(widget)
    return widget


def wait_for_kernel(explorer):
    expect(explorer.locator(".fedlab-words")).to_have_attribute("aria-busy", "false")


def run_cell(page, index):
    page.evaluate(
        """index => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = index;
            return jupyterapp.commands.execute("notebook:run-cell");
        }""",
        index,
    )
    return page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea")


def lit(explorer, view):
    return explorer.locator(f".fedlab-pane[data-view={view}] .fedlab-lit")


def test_it_opens_with_three_pictures_and_the_root_at_work(explorer):
    expect(explorer.locator(".fedlab-paper svg:visible")).to_have_count(3)
    expect(lit(explorer, "tree")).to_contain_text("ReferenceResolvingExecutor")
    expect(explorer.locator(".fedlab-sentence")).to_contain_text("ReferenceResolvingExecutor")


def test_all_three_are_legible_and_whole_on_a_laptop(explorer):
    measure = """papers => papers.map(paper => {
        const svg = paper.querySelector("svg");
        return [svg.clientWidth / svg.viewBox.baseVal.width, svg.clientWidth / paper.clientWidth];
    })"""
    for pixels_per_point, filled in explorer.locator(".fedlab-paper").evaluate_all(measure):
        assert pixels_per_point > 0.85 and 0.6 < filled <= 1.01


def test_the_calls_have_their_source_lines_in_their_own_tab(explorer):
    calls = explorer.locator(".fedlab-pane[data-view=calls] svg")
    expect(calls).not_to_contain_text("line ")
    explorer.get_by_role("button", name="Calls").click()
    expect(calls).to_contain_text("line ")


def test_buttons_keys_and_slider_move_the_kernels_cursor(page, explorer):
    position = explorer.locator(".fedlab-position")
    explorer.locator(".fedlab-slider").fill("10")
    explorer.locator(".fedlab-next").click()
    expect(position).to_contain_text("event 12 of")
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    expect(position).to_contain_text("event 14 of")
    explorer.locator(".fedlab-previous").click()
    expect(position).to_contain_text("event 13 of")
    wait_for_kernel(explorer)
    expect(run_cell(page, 1)).to_contain_text("cursor is 12")


def test_the_cursor_stops_at_both_ends(page, explorer):
    explorer.locator(".fedlab-slider").focus()
    page.keyboard.press("ArrowLeft")
    expect(explorer.locator(".fedlab-position")).to_contain_text("event 1 of")
    page.keyboard.press("End")
    page.keyboard.press("ArrowRight")
    total = int(explorer.locator(".fedlab-slider").get_attribute("max")) + 1
    expect(explorer.locator(".fedlab-position")).to_have_text(f"event {total} of {total}")
    wait_for_kernel(explorer)


def test_a_cursor_set_in_python_lights_all_three_and_markup_stays_text(page, explorer):
    run_cell(page, 2)
    expect(explorer.locator(".fedlab-sentence")).to_contain_text("client <img src=x> calls root")
    expect(lit(explorer, "tree")).to_contain_text("EagerTFExecutor")
    expect(lit(explorer, "tree").locator("polygon")).to_have_css("fill", "rgb(255, 244, 92)")
    expect(lit(explorer, "placements").first).to_contain_text("root")
    expect(lit(explorer, "calls")).to_contain_text("root")
    expect(explorer.locator("img")).to_have_count(0)


def test_the_picker_opens_another_call(explorer):
    explorer.locator(".fedlab-slider").fill("5")
    wait_for_kernel(explorer)
    explorer.locator(".fedlab-picker").select_option(label="mean_root, round 1 ✗ failed")
    expect(explorer.locator(".fedlab-error")).to_contain_text("'bo'")
    expect(explorer.locator(".fedlab-position")).to_contain_text("event 1 of")
    expect(explorer.locator(".fedlab-pane[data-view=tree]")).to_contain_text("CLIENT bo")


def test_a_tab_shows_one_picture_alone(explorer):
    explorer.get_by_role("button", name="Placements").click()
    expect(explorer.locator(".fedlab-pane:visible")).to_have_attribute("data-view", "placements")


def test_a_static_picture_loads_and_brings_no_noise(page):
    output = run_cell(page, 3)
    expect(output.locator("img")).to_be_visible()
    assert output.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)")
    expect(output.locator(".jp-OutputArea-child")).to_have_count(1)
