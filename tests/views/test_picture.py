import base64
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fedlab.views import render
from fedlab.views.placements import placements
from fedlab.views.tree import tree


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


def test_a_fresh_process_draws_in_silence_without_tensorflow_or_dot(call, tmp_path):
    script = """
import os, pickle, sys
from fedlab.views import calls, context, dataflow, placements, summary, tree
run = pickle.load(sys.stdin.buffer)
for view in (tree.tree, placements.placements, calls.calls):
    for suffix in ("svg", "png", "pdf"):
        view(run).save(f"picture.{suffix}")
assert "tensorflow" not in sys.modules
os.write(2, b"stderr is back")
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(call("failed")),
        capture_output=True,
        cwd=tmp_path,
        env={"PATH": "", "PYTHONPATH": str(Path(__file__).parents[2])},
    )
    assert (done.stdout, done.stderr) == (b"", b"stderr is back")
