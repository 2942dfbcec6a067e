import json
import runpy
import zipfile
from pathlib import Path

import pytest

import fedlab as fl

VERSION_1 = Path(__file__).parent / "version_1"


@pytest.fixture(scope="session")
def story():
    """Records the calls of version_1/story.py in the current context."""
    return runpy.run_path(str(VERSION_1 / "story.py"))["record"]


@pytest.fixture
def kept_file():
    return VERSION_1 / "story.fedtrace"


@pytest.fixture
def reopened(tmp_path):
    def reopen(trace, **options):
        trace.save(tmp_path / "saved.fedtrace", **options)
        return fl.load_trace(tmp_path / "saved.fedtrace")

    return reopen


@pytest.fixture
def edited(kept_file, tmp_path):
    """Gives a copy of the kept file, after `change` has seen its members, with the JSON parsed."""

    def edit(change, method=zipfile.ZIP_STORED):
        with zipfile.ZipFile(kept_file) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        members |= {name: json.loads(members[name]) for name in members if name.endswith(".json")}
        change(members)
        with zipfile.ZipFile(tmp_path / "edited.fedtrace", "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content if type(content) is bytes else json.dumps(content))
        return tmp_path / "edited.fedtrace"

    return edit
