import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fedlab as fl
from fedlab.cli.main import main
from fedlab.views import export
from tests.support.systems import bare_environment

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/files/version_1/story.fedtrace", tmp_path / "run.fedtrace")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def started(monkeypatch):
    commands = []
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: commands.append(command))
    return commands


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert status and not out and err.startswith("fedlab") and err[:-1].isprintable()
        return err

    return run


def test_the_report_goes_beside_the_file_and_may_be_made_again(capsys, started):
    assert main(["view", "run.fedtrace"]) == main(["view", "run.fedtrace"]) == 0
    assert capsys.readouterr() == ("run.html\n" * 2, "")
    assert "one_round" in Path("run.html").read_text() and not started


def test_a_dot_in_the_name_is_no_suffix(capsys):
    os.rename("run.fedtrace", "lr0.1")
    assert main(["view", "lr0.1"]) == 0 and capsys.readouterr().out == "lr0.1.html\n"


def test_json_is_chromes_format():
    assert [main(["view", "run.fedtrace", "-o", "x.json"]) for _ in range(2)] == [0, 0]
    assert json.loads(Path("x.json").read_text())["traceEvents"]


@pytest.mark.parametrize(("more", "opens"), [([], 1), (["--no-open"], 0), (["-o", "x.json"], 0)])
def test_a_terminal_gets_a_browser(monkeypatch, started, more, opens):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["view", "run.fedtrace", *more]) == 0
    assert [command[-1] for command in started] == [Path("run.html").resolve().as_uri()] * opens


def test_another_file_is_replaced_only_by_force(refusal):
    Path("run.html").write_text("my lecture")
    assert "not a fedlab report" in refusal("view", "run.fedtrace")
    assert Path("run.html").read_text() == "my lecture"
    assert main(["view", "run.fedtrace", "--force"]) == 0 and export.is_export(Path("run.html"))


def test_the_trace_itself_is_never_replaced(refusal):
    os.rename("run.fedtrace", "run.json")
    assert "the trace itself" in refusal("view", "run.json", "-o", "./run.json", "--force")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["veiw"], "invalid choice"),
        (["view"], "FILE"),
        (["view", "a\n\x1b[2Jb"], r"'a\n\x1b[2Jb': "),
        (["view", "."], "a folder"),
        (["view", __file__], "not a .fedtrace file"),
        (["view", "run.fedtrace", "--max-bytes", "1000"], "too large"),
        (["view", "run.fedtrace", "--max-bytes", "lots"], "invalid int"),
        (["view", "run.fedtrace", "-o", "x.png"], "in .html"),
        (["view", "run.fedtrace", "-o", "no/x.json"], f"{str(Path('no/x.json'))!r}: No such"),
    ],
)
def test_a_mistake_gets_one_line(refusal, arguments, cause):
    assert cause in refusal(*arguments)
    assert os.listdir() == ["run.fedtrace"]


def test_a_fault_of_ours_gets_one_line_too(refusal, monkeypatch):
    monkeypatch.setattr(export, "save", lambda log, path: 1 / 0)
    assert "ZeroDivisionError" in refusal("view", "run.fedtrace")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["--version"], fl.__version__), (["--help"], "view"), (["view", "run.fedtrace"], "run.html")],
)
def test_it_runs_without_tensorflow(arguments, said):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedlab.cli", *arguments],
        capture_output=True,
        text=True,
        check=True,
        env=bare_environment(PYTHONPATH=str(ROOT)),
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert said in done.stdout and "numpy" in imported and not imported & {"tensorflow", "grpc"}
