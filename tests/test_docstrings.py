"""What `help()` shows: examples that print what they say, and signatures with real types."""

import ast
import doctest
import functools
import importlib
import inspect
import re
import sys
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import fedlab
from fedlab.language.aliases import PythonValue
from tests.released import surface

ROOT = Path(__file__).parents[1]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "fedlab").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
SPECIAL = {f"__{name}__" for name in ("init", "call", "getitem", "getattr", "iter", "enter", "add")}


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert results.attempted and not results.failed


@functools.cache
def names_of(module_name):
    """A module's globals, with what it imports only for type checkers."""
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            imports = [line for line in node.body if isinstance(line, ast.Import | ast.ImportFrom)]
            exec(ast.unparse(ast.Module(imports, [])), names)
    return names


def hints_of(thing):
    """The type of each parameter and of the result, or of a class's fields."""
    if inspect.isclass(thing):
        return inspect.get_annotations(thing)
    signature = inspect.signature(thing)
    hints = {name: p.annotation for name, p in signature.parameters.items()}
    hints |= {} if thing.__name__ == "__init__" else {"return": signature.return_annotation}
    return {name: hint for name, hint in hints.items() if name not in ("self", "cls")}


def parts_of(hint, names):
    """A type and all that is inside it, through aliases and through types written as text."""
    hint = getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, str):
        inside = [
            eval(ast.unparse(node), names)
            for node in ast.walk(ast.parse(hint))
            if isinstance(node, ast.Name | ast.Attribute)
        ]
    else:
        yield (origin := typing.get_origin(hint) or hint)
        # NumPy's own types, such as `ArrayLike`, are written with `Any`.
        is_opaque = origin is typing.Literal or getattr(origin, "__module__", "")[:5] == "numpy"
        inside = [] if is_opaque else hint if isinstance(hint, list) else typing.get_args(hint)
    for part in inside:
        yield from parts_of(part, names)


def signatures_of(thing, is_shown):
    if not inspect.isclass(thing):
        thing = getattr(thing, "fget", None) or getattr(thing, "func", thing)
        thing = inspect.unwrap(getattr(thing, "__func__", thing))
        is_twin = hasattr(thing, "__signature__")  # Of a `create_` function, which is checked.
        if inspect.isfunction(thing) and surface.is_ours(thing) and not is_twin:
            for variant in [thing, *typing.get_overloads(thing)]:
                yield from ((variant, *pair) for pair in hints_of(variant).items())
        return
    owners = list(filter(surface.is_ours, thing.__mro__))
    for owner in owners:
        yield from ((owner, *pair) for pair in hints_of(owner).items() if is_shown(pair[0]))
    for name in filter(is_shown, {name for owner in owners for name in vars(owner)}):
        member = inspect.getattr_static(thing, name)
        is_ours_to_call = name == "__init__" and thing.__name__ in surface.NOT_CONSTRUCTED
        if not inspect.isclass(member) and not is_ours_to_call:
            yield from signatures_of(member, is_shown)


def vague(public):
    """Where a type is `Any` or missing: in these, or in the documented members of their results."""
    documented = (surface.documented() | SPECIAL) - {"__init__"}
    found, seen = set(), {id(thing) for thing in public}
    pending = [(thing, lambda name: name[0] != "_" or name in SPECIAL) for thing in public]
    while pending:
        for owner, name, hint in signatures_of(*pending.pop()):
            parts = list(parts_of(hint, names_of(owner.__module__)))
            is_given_out = inspect.isclass(owner) or name in ("return", *fields_beside(owner))
            # A type checker reads `PythonValue` as `Any`, so it is only for what fedlab gives out.
            banned = [] if is_given_out or Callable in parts else [PythonValue]
            if any(part in parts for part in [Any, inspect.Parameter.empty, *banned]):
                found.add(f"{owner.__module__}.{owner.__qualname__}: {name}")
            for part in filter(inspect.isclass, parts if is_given_out else ()):
                if surface.is_ours(part) and id(part) not in seen:
                    seen.add(id(part))
                    pending.append((part, lambda name: name in documented))
    return sorted(found)


def fields_beside(method):
    """A dataclass's constructor takes its fields, which are checked as fields."""
    is_generated = method.__code__.co_filename == "<string>"
    return method.__annotations__ if is_generated else ()


def test_the_check_of_types_finds_what_it_is_for():
    def function(a, b: "Callable[[Any], int]", c: PythonValue, d: int) -> PythonValue: ...

    function.__module__ = "fedlab.language.ir"
    assert [place[-1] for place in vague([function])] == ["a", "b", "c"]


def test_no_public_signature_says_any():
    assert vague([thing for _, thing in surface.names_in(fedlab, "fedlab")]) == []


def test_each_public_function_describes_its_arguments_and_its_result():
    missing = []
    for name, thing in surface.names_in(fedlab, "fedlab"):
        if inspect.isfunction(thing) and surface.is_ours(thing) and ".proto." not in name:
            text, signature = inspect.getdoc(thing) or "", inspect.signature(thing)
            words = [parameter for parameter in signature.parameters if parameter[0] != "_"]
            words += ["Returns|Yields"] * (signature.return_annotation not in (None, "None"))
            missing += [(name, word) for word in words if not re.search(rf"\b({word})[:,]", text)]
    assert missing == []
