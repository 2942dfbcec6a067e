import base64
import dataclasses
import importlib
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import fedlab as fl
from fedlab.records.log import RunLog
from fedlab.views import chrome
from fedlab.views.graphics import render
from tests.support.systems import bare_environment
from tests.views.drawn import placements, tree


@pytest.mark.parametrize("view", [tree, placements])
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.svg", b"<svg"),
        ("a.PNG", b"\x89PNG"),
        ("a.pdf", b"%PDF"),
        ("a.dot", b"digraph"),
        ("a.txt", (b"Executors of", b"Placements of")),
    ],
)
def test_the_suffix_picks_the_format(call, view, tmp_path, name, start):
    view(call("three")).save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize("name", ["a.gif", "a"])
def test_another_suffix_is_refused_and_writes_nothing(call, tmp_path, name):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot, \.txt"):
        tree(call("three")).save(str(tmp_path / name))
    assert not list(tmp_path.iterdir())


def test_it_displays_as_an_image_with_alt_text(call):
    picture = tree(call("three"))
    data, alt = re.match(r'<img src="[^,]+,([^"]+)" alt="([^"]+)"', picture._repr_html_()).groups()
    assert base64.b64decode(data).decode() == picture.svg
    assert alt.startswith("Executors of one_round, round 1")


def test_text_needs_no_layout(call, monkeypatch):
    monkeypatch.delattr(render, "render")
    picture = tree(call("three"))
    assert str(picture) == repr(picture) == picture.text
    assert picture.dot.startswith("digraph")


def test_its_public_names_are_few(call):
    names = [name for name in dir(tree(call("three"))) if not name.startswith("_")]
    assert names == ["dot", "save", "svg", "text"]


def test_a_fresh_process_opens_and_draws_a_trace_in_silence_and_imports_little(tmp_path):
    script = """
import os, sys
import fedlab as fl
from fedlab.views.pictures.steps import dataflow
from fedlab.views.reprs import context
trace = fl.load_trace(sys.argv[1])
trace.explore().close()
trace._repr_html_()
for graph in (trace.tree, trace.placements, trace.calls, trace.server_view):
    assert graph().svg
assert trace.timeline().text and trace.heatmap("train").text
assert not {"tensorflow", "matplotlib"} & set(sys.modules)
trace.save("report.html")
trace.heatmap("train").save("picture.png")
assert not {"tensorflow", "matplotlib.pyplot"} & set(sys.modules)
os.write(2, b"stderr is back")
"""
    importlib.import_module("matplotlib.font_manager")  # The first import lists the fonts, aloud.
    fonts = matplotlib.get_cachedir()
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            script,
            Path(__file__).parents[1] / "files/version_1/story.fedtrace",
        ],
        capture_output=True,
        cwd=tmp_path,
        env=bare_environment(PYTHONPATH=str(Path(__file__).parents[2]), MPLCONFIGDIR=fonts),
    )
    assert (done.stdout, done.stderr) == (b"", b"stderr is back")


def charts(run):
    trace = fl.Trace(RunLog.of([run]))
    return [trace.timeline(), trace.heatmap(run.steps[1].name)]


def test_a_chart_has_every_form_but_dot(call, tmp_path):
    starts = {"a.svg": b"<svg", "a.png": b"\x89PNG", "a.pdf": b"%PDF"}
    picture = charts(call("failed"))[1]
    for name, start in starts.items():
        picture.save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert not hasattr(picture, "dot")
    with pytest.raises(ValueError, match=r"\.pdf, \.txt"):
        picture.save(tmp_path / "a.dot")


def test_a_chart_is_the_same_each_time_and_leaves_matplotlibs_settings_alone(call):
    def forms():
        return charts(call("failed"))[1].svg

    plain = forms()
    with matplotlib.rc_context({"font.size": 30, "svg.fonttype": "path", "text.usetex": True}):
        settings = matplotlib.rcParams.copy()
        assert forms() == plain
        assert dict.__eq__(matplotlib.rcParams, settings)


@pytest.mark.filterwarnings("error")
def test_a_png_uses_any_installed_font_that_has_a_letter(call, tmp_path):
    """Of the fonts that come with Matplotlib, only STIX has this one."""
    run = dataclasses.replace(call("three"), name="\N{SCRIPT SMALL G}")
    charts(run)[1].save(tmp_path / "a.png")


def test_users_text_stays_text_in_charts(call, seen, tmp_path):
    text, shown = '<i>&"$\\N$]\x1b\n\ud800', r'<i>&"$\N$]\x1b\n\ud800'
    replace, run = dataclasses.replace, call("failed")
    named = fl.type_at_clients({text: float})
    argument = run.step_values[run.steps[1].id]
    run = replace(
        run,
        **dict.fromkeys(["name", "context", "error"], text),
        clients=[text, text + "2", text + "3"],
        spans=[replace(span, name=text) for span in run.spans],
        steps=[replace(step, name=text, error=step.error and text) for step in run.steps[1:2] * 2],
        events=[replace(e, label=text, thread=text, error=e.error and text) for e in run.events],
        executors={key: replace(e, kind=text, process=text) for key, e in run.executors.items()},
        step_values={
            run.steps[1].id: replace(argument, output=replace(argument.output, type=named))
        },
    )
    for picture in [*charts(run), fl.Trace(RunLog.of([run])).server_view()]:
        assert "i" not in seen(picture).tags
        assert seen(picture).text.count(shown) >= 2 and shown in picture.text
        assert picture.text.replace("\n", "").isprintable()
        assert picture._repr_html_().count("<") == 1
    charts(run)[0].save(tmp_path / "a.pdf")
    names = [entry.get("args", {}).get("name", entry["name"]) for entry in chrome.entries([run])]
    assert shown in names and "".join(names).isprintable()
