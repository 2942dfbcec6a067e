"""Sphinx's settings. `python run.py docs` builds the manual and the API reference with them."""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from sphinx.application import Sphinx
from sphinx.errors import SphinxError

import fedlab

project = "fedlab"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = exclude_patterns = ["_templates"]
html_theme = "furo"
html_title = "fedlab"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
highlight_language = "none"

default_role = "literal"  # Docstrings mark code with single backticks.
add_module_names = False
napoleon_use_ivar = True
python_maximum_signature_line_length = 80
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

# A constant has no docstring.
CONSTANTS = {
    "CLIENTS": "The placement of a value that each client holds.",
    "SERVER": "The placement of a value that the server holds.",
    "FEATURES": "The names that `unsupported` may list.",
    "CHANNEL_OPTIONS": "gRPC's options for a channel that you make yourself.",
    "SERVER_OPTIONS": "gRPC's options for a server that you make yourself.",
}


def public_names(module: ModuleType) -> Iterator[tuple[str, str, object]]:
    """Each public name with its module and its value. A package's own names come first."""
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    yield from ((module.__name__, n, v) for n, v in values.items() if not inspect.ismodule(v))
    for name, value in values.items():
        if inspect.ismodule(value) and name != "proto":  # protocol.md describes that.
            yield from public_names(value)


PUBLIC = list(public_names(fedlab))
# A class is described once: where its own name is first public, or else where it is defined.
CLASSES = {c: f"{c.__module__}.{c.__name__}" for _, _, c in PUBLIC if inspect.isclass(c)}
for module, name, value in reversed(PUBLIC):
    if inspect.isclass(value) and name == value.__name__:
        CLASSES[value] = f"{module}.{name}"


def entries_for(module: str, name: str, value: object) -> Iterator[tuple[str, str, str]]:
    """What describes a name: a target, a directive, and its text or option."""
    if not inspect.isclass(value):
        yield name, "autofunction" if callable(value) else "data", CONSTANTS.get(name, "")
        return
    path = CLASSES[value]
    if path != f"{module}.{name}":
        yield name, "data", f"The same as :class:`~{path}`."
    if path in (f"{module}.{name}", f"{value.__module__}.{value.__name__}"):
        # Inherited members are repeated only if the base class has no entry of its own.
        bases = [base for base in value.__bases__ if base.__module__.startswith("fedlab.")]
        option = ":show-inheritance:" if CLASSES.keys() & bases else ":inherited-members:"
        yield path, "autoclass", option if bases else ""


autosummary_context = {"entries": {module: [] for module, _, _ in PUBLIC}}
for module, name, value in PUBLIC:
    autosummary_context["entries"][module] += entries_for(module, name, value)


def allow_plurals(app: Sphinx, *event: Any) -> None:
    """Sphinx needs an escaped space between code and a letter after it, as in `Struct`s."""
    lines = event[-1]
    lines[:] = [re.sub(r"(?<![\w`])(`[\w.]+`)(?=\w)", r"\1\\ ", line) for line in lines]


def check_complete(app: Sphinx, error: Exception | None) -> None:
    """Sphinx only warns about a name that it cannot describe, and knows of no new module."""
    names = {f"{module}.{name}" for module, name, _ in PUBLIC}
    for cls, path in CLASSES.items():
        methods = (name for name, value in vars(cls).items() if inspect.isfunction(value))
        names |= {f"{path}.{name}" for name in methods if not name.startswith("_")}
    missing = sorted(names - app.env.domains["py"].objects.keys())
    if missing and error is None:
        raise SphinxError(f"The API reference lacks {', '.join(missing)}. See docs/modules.rst.")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", allow_plurals)
    app.connect("build-finished", check_complete)
