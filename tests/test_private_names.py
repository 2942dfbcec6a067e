"""No package of fedlab uses a private name of another.

It goes by names and not by types, so it misses a name that both packages define.
"""

import ast
import collections
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "fedlab"


def is_private(name):
    # Of named tuples, of Keras, and of tf.data.
    is_a_library_s = name in ("_fields", "_replace", "_path", "_inputs")
    return name.startswith("_") and not name.endswith("_") and not is_a_library_s


def defined(node):
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
            return name


def used(node):
    match node:
        case ast.Attribute(attr=name) | ast.alias(name=name) | ast.keyword(arg=str(name)):
            return name
        case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(name), *_]):
            return name


def crossings(sources):
    """`sources` has the text of each file, by its path below the package."""
    owners, uses = collections.defaultdict(set), []
    for path, text in sources.items():
        package = path.parts[0]
        for node in ast.walk(ast.parse(text)):
            owners[defined(node)].add(package)
            if (name := used(node)) and is_private(name):
                uses.append((name, package, f"{path.as_posix()}:{node.lineno}"))
    return sorted(
        f"{name} of {min(owners[name])}, at {place}"
        for name, package, place in uses
        if owners[name] and package not in owners[name]
    )


def test_a_crossing_is_found():
    sources = {
        Path("a/one.py"): "class A:\n    def _hidden(self): ...\nA()._hidden()",
        Path("b/two.py"): "a._hidden()\nlibrary._theirs",
    }
    assert crossings(sources) == ["_hidden of a, at b/two.py:1"]


def test_no_private_name_crosses_a_package():
    paths = [path for path in PACKAGE.rglob("*.py") if "_pb2" not in path.name]
    sources = {path.relative_to(PACKAGE): path.read_text(encoding="utf-8") for path in paths}
    assert crossings(sources) == []
