"""The judges: a module for each notebook, and a public function for each exercise.

The exercise `types/spread` is the function `spread` of the module `types`. It raises a `Mistake`,
or returns a sentence on what the answer showed. `check` has already made sure that each part of the
answer that is annotated as a function, a class or a computation is one.

Students keep their copies of the notebooks, so an exercise keeps its name, its arguments and its
right answers.
"""

import difflib
import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable


@functools.cache
def every() -> dict[str, Callable[..., str]]:
    judges: dict[str, Callable[..., str]] = {}
    for lesson in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{lesson.name}")
        for name, judge in inspect.getmembers(module, inspect.isfunction):
            if judge.__module__ == module.__name__ and not name.startswith("_"):
                judges[f"{lesson.name}/{name}"] = judge
    return judges


def find(name: str) -> Callable[..., str]:
    if not isinstance(name, str):
        raise TypeError("Name the exercise first, as in check('first/warmest', warmest).")
    if name not in every():
        near = difflib.get_close_matches(name, every(), 1)
        advice = f"Did you mean {near[0]!r}?" if near else "Is the notebook from a later fedlab?"
        raise ValueError(f"There is no exercise {name!r}. {advice}")
    return every()[name]
