"""What a case of the conformance kit is, and what cases check with."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedlab.frontend.decorators import federated_computation
from fedlab.frontend.federated import federated_map
from fedlab.language.type_system import containers
from fedlab.language.types import type_at_clients

FEATURES = frozenset(
    {"asserts", "datasets", "endless", "random", "strings", "tables", "unknown_sizes", "variables"}
)


@dataclasses.dataclass(frozen=True)
class Case:
    """`run` calls computations in the current context. `needs` are the features that they use."""

    name: str
    needs: frozenset[str]
    run: Callable[[], None]


CASES: list[Case] = []


def case(*needs: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    def register(run: Callable[[], None]) -> Callable[[], None]:
        CASES.append(Case(run.__name__, frozenset(needs), run))
        return run

    return register


def _matches(actual: Any, expected: Any) -> bool:
    if isinstance(expected, np.ndarray) or containers.elements_of(expected) is None:
        if np.shape(actual) != np.shape(expected):
            return False
        if np.asarray(expected).dtype.kind in "fc":
            return np.allclose(actual, expected, rtol=1e-5, atol=0)
        return bool(np.all(np.asarray(actual, object) == np.asarray(expected, object)))
    if isinstance(actual, np.ndarray):
        return isinstance(expected, list) and _matches(actual.tolist(), expected)
    if type(actual) is not type(expected):
        return False
    ours, theirs = containers.elements_of(actual) or [], containers.elements_of(expected) or []
    same_names = [name for name, _ in ours] == [name for name, _ in theirs]
    return same_names and all(_matches(a, b) for (_, a), (_, b) in zip(ours, theirs, strict=True))


def expect(actual: Any, expected: Any) -> None:
    """Containers must be of the same class, and floats close. A list stands for an array too."""
    if not _matches(actual, expected):
        raise AssertionError(f"Expected {expected!r}, but got {actual!r}.")


@contextlib.contextmanager
def raises(kind: type[Exception], pattern: str = "") -> Iterator[list[Any]]:
    """Yields a list, in which the error is afterwards."""
    caught: list[Any] = []
    try:
        yield caught
    except kind as error:
        if not re.search(pattern, str(error)):
            raise AssertionError(f"Expected {pattern!r} in the error, but got: {error}") from None
        caught.append(error)
    else:
        raise AssertionError(f"Expected a {kind.__name__}, but there was none.")


def on_clients(computation: Any, values: Any) -> Any:
    """What `computation` returns on each client."""
    placed = type_at_clients(computation.type_signature.parameter)
    return federated_computation(lambda each: federated_map(computation, each), placed)(values)
