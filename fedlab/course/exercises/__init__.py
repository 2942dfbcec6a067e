"""The judges: a module for each notebook, and a function for each exercise.

The exercise `types/spread` is the function `spread` of the module `types`. Copies of the notebooks
outlive a release, so an exercise keeps its name, its arguments and its right answers.
"""

import difflib
import importlib
import pkgutil
from collections.abc import Callable
from typing import TypeVar

Judge = Callable[..., str]
J = TypeVar("J", bound=Judge)

_judges: dict[str, Judge] = {}


def exercise(judge: J) -> J:
    """Marks a judge: it raises a `Mistake`, or returns a sentence on what the answer showed."""
    _judges[f"{judge.__module__.rpartition('.')[2]}/{judge.__name__}"] = judge
    return judge


def every() -> dict[str, Judge]:
    for lesson in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{lesson.name}")
    return _judges


def find(name: str) -> Judge:
    judges = every()
    if not isinstance(name, str):
        raise TypeError("Name the exercise first, as in check('first/warmest', warmest).")
    if name not in judges:
        near = difflib.get_close_matches(name, judges, 1)
        advice = f"Did you mean {near[0]!r}?" if near else "Is the notebook from a later fedlab?"
        raise ValueError(f"There is no exercise {name!r}. {advice}")
    return judges[name]
