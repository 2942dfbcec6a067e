import inspect
import re
import runpy
import shutil
from pathlib import Path

import pytest

import fedlab

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """A block is a file if it begins with a file's name, and a program if with an import.

    Any other goes on from the block before it.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # As for a script or a notebook that is there.
    shutil.copytree(ROOT / "docs", "docs")
    names = {}
    for index, code in enumerate(examples(page)):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
            continue
        is_program = code.startswith(("import ", "from "))
        assert "assert" in code or not is_program, "An example should check what it shows."
        script = tmp_path / f"example_{index}.py"
        script.write_text(code)
        names = runpy.run_path(str(script), {} if is_program else names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_public_module_is_listed():
    listed = re.findall(r"`fedlab\.(\w+)`", (ROOT / "docs/api.md").read_text())
    modules = [name for name in fedlab.__all__ if inspect.ismodule(getattr(fedlab, name))]
    assert sorted(listed) == modules
