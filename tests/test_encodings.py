"""On Windows the default encoding of files and pipes is not UTF-8, but one such as cp1252."""

import ast
import io
import json
import re
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from IPython.core.inputtransformer2 import TransformerManager

import fedlab as fl
from fedlab.cli.main import main
from fedlab.course.verdict import Verdict

ROOT = Path(__file__).parents[1]
# At which position each method takes its encoding.
POSITIONS = {"read_text": 0, "write_text": 1, "TextIOWrapper": 1}


def uses_the_default(call):
    """Ruff has a rule for this, but it sees a `Path` only where one is made on the spot."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    name = getattr(call.func, "attr", getattr(call.func, "id", None))
    if "encoding" in keywords:
        return False
    if name in POSITIONS:
        return len(call.args) <= POSITIONS[name]
    if name == "open":
        arguments = call.args[1:] if isinstance(call.func, ast.Name) else call.args
        mode = keywords.get("mode", arguments[0] if arguments else ast.Constant("r"))
        return isinstance(mode, ast.Constant) and set(mode.value) <= set("rwxat+")
    return name in ("run", "Popen", "check_output") and "text" in keywords


def offenders(code):
    if not re.search(r"_text\b|TextIOWrapper|\bopen\b|\btext *=", code):  # Parsing is slow.
        return []
    calls = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call))
    return [ast.unparse(call)[:80] for call in calls if uses_the_default(call)]


def test_the_check_finds_what_it_is_for():
    wrong = ["f().read_text()", "p.write_text(t)", "open(p)", "p.open('w')", "run(c, text=True)"]
    right = ["p.read_text('utf-8')", "open(p, 'rb')", "p.open(encoding='ascii')", "zip.open(name)"]
    assert offenders("\n".join(wrong + right)) == wrong


def test_no_text_is_read_or_written_in_the_default_encoding():
    sources = [(path, path.read_text("utf-8")) for path in (ROOT / "fedlab").rglob("*.py")]
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
        lines = (line for cell in cells for line in [*cell["source"], "\n"])
        code = "".join(line for line in lines if not line.startswith("%%"))
        sources.append((path, TransformerManager().transform_cell(code)))
    assert [(path.name, call) for path, code in sources for call in offenders(code)] == []


@pytest.fixture
def printed(monkeypatch):
    """Makes stdout a pipe with this encoding, and gives what a function prints to it."""

    def run(encoding, function):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
            function()
        stream.seek(0)
        return stream.read()

    return run


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "cp932", "ascii"])
def test_every_picture_can_be_printed_to_a_pipe(printed, encoding):
    trace = fl.load_trace(ROOT / "tests/files/version_1/story.fedtrace")
    pictures = [trace.placements(), trace.tree(), trace.calls(), trace.timeline()]
    shown = [trace, *pictures, trace.server_view(), trace.heatmap("train")]
    exact = printed("utf-8", lambda: print(*shown))
    fitted = printed(encoding, lambda: print(*shown))
    assert "→" in exact and "└─" in exact
    assert len(fitted.splitlines()) == len(exact.splitlines())
    assert fitted.count("\\u") == exact.count("\\u")  # Each of our own signs has an ASCII form.


def test_a_verdict_can_be_printed_to_a_pipe(printed):
    verdict = Verdict("first/warmest", True, "Well done.", trace=None)
    assert printed("cp1252", lambda: print(verdict)) == "+ Right. Well done.\n"


def test_a_clients_print_is_not_lost(printed):
    @fl.tf_computation(tf.int32)
    def tell(x):
        tf.print("got", x, output_stream=sys.stdout, end="\r\n")  # The default on Windows.
        return x

    program = fl.federated_computation(lambda v: fl.federated_map(tell, v), fl.type_at_clients(int))
    with fl.contexts.local(), fl.trace() as trace:
        assert printed("cp1252", lambda: program({"Łódź": 1})) == (
            "[client '\\u0141ód\\u017a'] got 1\n"
        )
    assert [line.text for step in trace.runs[0].steps for line in step.printed] == ["got 1"]


def test_the_command_prints_any_folders_name(printed, tmp_path):
    said = printed("cp1252", lambda: main(["tutorials", str(tmp_path / "курс")]))
    assert "\\u043a" in said and "Start JupyterLab" in said
