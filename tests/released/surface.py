"""What a program can rely on: each public name with its parameters, each flag and each exercise.

`python -m tests.released.surface` adds what is new to `surface.json`, and changes nothing else.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

from fedlab.cli import main
from fedlab.course import exercises
from fedlab.datasets.reading.options import Keywords
from fedlab.notebook import magics

RECORD = Path(__file__).with_suffix(".json")
DOCS = Path(__file__).parents[2] / "docs"
# Classes that fedlab hands out, or that are only subclassed.
NOT_CONSTRUCTED = {
    *("Algorithm", "ClientData", "Report", "Trace", "Training", "Value", "Verdict"),
    *("EagerValue", "Executor", "PlacementLiteral", "RemoteValue", "SizingExecutorFactory"),
    *("FederatedComposingStrategy", "FederatedResolvingStrategy", "LocalModel"),
}


def parameters_of(function):
    """As in `a, b=2, *, c=...`, with `...` for a default that is no plain value."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    bare = [
        p.replace(annotation=p.empty, default=_plain(p.default))
        for p in signature.parameters.values()
        if not p.name.startswith("_")
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=Ellipsis", "=...")


def _plain(default):
    is_plain = default is None or type(default) in (bool, int, float, str)
    return default if is_plain or default is inspect.Parameter.empty else ...


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("fedlab.")


def names_in(module, prefix):
    for name in module.__all__:
        thing = getattr(module, name)
        if not inspect.ismodule(thing):
            yield f"{prefix}.{name}", thing
        elif prefix != "fedlab.proto" and hasattr(thing, "__all__"):
            yield from names_in(thing, f"{prefix}.{name}")


def documented():
    """The words that the manual has in backticks, or had in a release."""
    # The architecture page names internals.
    pages = [page for page in DOCS.glob("*.md") if page.stem != "architecture"]
    manual = " ".join(page.read_text() for page in pages)
    released = {name.rpartition(".")[2] for name in recorded() if re.search(r"\.[A-Z]\w*\.", name)}
    return released | set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", manual))))


def _python():
    named, seen = documented(), set()
    names = names_in(importlib.import_module("fedlab"), "fedlab")
    # Bases come first, so that a member is recorded under the class that defines it.
    for name, thing in sorted(names, key=lambda pair: len(getattr(pair[1], "__mro__", ()))):
        is_called = is_ours(thing) and getattr(thing, "__name__", "") not in NOT_CONSTRUCTED
        yield name, parameters_of(thing) if is_called else None
        for owner in filter(is_ours, thing.__mro__ if inspect.isclass(thing) else ()):
            if owner not in seen:
                seen.add(owner)
                members = {*vars(owner), *inspect.get_annotations(owner)}
                for member in sorted(named & {m for m in members if m[0] != "_"}):
                    yield f"{name}.{member}", parameters_of(getattr(thing, member, None))


def _flags(parser):
    for action in parser._actions:
        yield from (f"{parser.prog} {flag}" for flag in action.option_strings)
        if isinstance(action.choices, dict):
            for subcommand in action.choices.values():
                yield from _flags(subcommand)


def _others():
    yield from _flags(main._parser())
    yield from _flags(magics._parser())
    yield from (f"%fedlab {context}" for context in magics._CONTEXTS)
    yield from (f"CSV option {name}" for name in Keywords.__annotations__)
    for name, judge in exercises.every().items():
        yield f"exercise {name} of {len(inspect.signature(judge).parameters)}"


def current():
    return dict(_python()) | dict.fromkeys(_others())


def inherited(names):
    """Those of the recorded members that their class now has from a base."""
    found = {}
    for name in names:
        with contextlib.suppress(AttributeError, ImportError, ValueError):
            found[name] = parameters_of(pkgutil.resolve_name(name))
    return found


def recorded():
    return json.loads(RECORD.read_text())


if __name__ == "__main__":
    RECORD.write_text(json.dumps(current() | recorded(), indent=0, sort_keys=True) + "\n")
