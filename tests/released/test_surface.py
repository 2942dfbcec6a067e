"""A program that was written for a release runs on this one."""

import inspect

import pytest

from tests.released import surface


def still_takes(before, now):
    """Whether the shortest and the longest calls that fitted `before` fit `now`, in each style."""
    old, new = (inspect.signature(eval(f"lambda {text}: 0")) for text in (before, now))
    all_of_them = list(old.parameters.values())
    defaults = {name: p.default for name, p in new.parameters.items()}
    if any(p.default not in (p.empty, defaults.get(p.name)) for p in all_of_them):
        return False
    for given in (all_of_them, [p for p in all_of_them if p.default is p.empty]):
        for by_position in ({"POSITIONAL_ONLY"}, {"POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"}):
            if any(p.kind is p.VAR_POSITIONAL for p in given):
                by_position = {"POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL"}
            args = [p.name for p in given if p.kind.name in by_position]
            kwargs = {p.name: p.name for p in given if p.name not in args}
            try:
                if new.bind(*args, **kwargs).arguments != old.bind(*args, **kwargs).arguments:
                    return False
            except TypeError:
                return False
    return True


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        ("a, b=0, *, c=0", True),
        ("a=0, b=0, c=0, d=0", True),
        ("a, b, *, c=0", False),
        ("a, *, b=0, c=0", False),
        ("a, d=0, b=0, *, c=0", False),
        ("x, b=0, *, c=0", False),
        ("a, b=0", False),
        ("a, b=1, *, c=0", False),
        ("a, b=0, *, c=0, d", False),
    ],
)
def test_what_counts_as_a_break(now, fits):
    assert still_takes("a, b=0, *, c=0", now) == fits


def test_nothing_that_was_released_is_gone_or_takes_less():
    now, before = surface.current(), surface.recorded()
    now |= surface.inherited(before.keys() - now.keys())
    assert sorted(before.keys() - now.keys()) == []
    changed = {name: (text, now[name]) for name, text in before.items() if text is not None}
    assert {name: pair for name, pair in changed.items() if not still_takes(*pair)} == {}


def test_all_that_is_public_is_recorded():
    new = sorted(surface.current().keys() - surface.recorded().keys())
    assert not new, "To keep these for good, run: python -m tests.released.surface"
