import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SECTIONS = re.findall(
    r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", (ROOT / "docs/api.md").read_text(), re.M | re.S
)


def examples(page):
    """The blocks that begin with an import are whole programs."""
    return re.findall(r"```python\n((?:import|from) .*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    for index, code in enumerate(examples(page)):
        assert "assert" in code, "An example should check what it shows."
        script = tmp_path / f"example_{index}.py"
        script.write_text(code)
        runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("name", "text"), SECTIONS, ids=[name for name, _ in SECTIONS])
def test_every_public_name_exists_and_is_listed(name, text):
    module = importlib.import_module(name)
    for public in module.__all__:
        assert hasattr(module, public)
        assert f"`{public}`" in text
