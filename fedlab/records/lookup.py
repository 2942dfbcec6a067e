"""Finds the call, step, client or field that a user names, or says what they may have meant."""

import difflib
import numbers
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from fedlab.language import structure
from fedlab.language.errors import count_of
from fedlab.language.types import FederatedType, StructType
from fedlab.records import rounds
from fedlab.records.captured.values import Captured, child_path
from fedlab.records.model import Run, Step

_MOST_LISTED = 8
_MOST_COMPARED = 20_000


class _NameOfOne(str):
    """The name of a computation, which also tells it from others of that name."""

    serial_number: int


def name_of(run: Run) -> str:
    name = _NameOfOne(run.name)
    name.serial_number = run.computation
    return name


def near(wanted: object, known: Iterable[Hashable], plural: str) -> str:
    """A sentence with the near matches, or else with the first few that there are."""
    distinct = list(dict.fromkeys(known))
    by_text = {str(name).lower(): name for name in distinct[:_MOST_COMPARED]}
    text = str(wanted).lower()[:200]
    close = difflib.get_close_matches(text, by_text, 3)
    close = close or [name for name in by_text if text and text in name][:3]
    if close:
        return f"Did you mean {' or '.join(repr(by_text[name]) for name in close)}?"
    if not distinct:
        return f"It has no {plural}."
    rest = f" and {len(distinct) - _MOST_LISTED:,} more" if distinct[_MOST_LISTED:] else ""
    return f"Its {plural} are {', '.join(map(repr, distinct[:_MOST_LISTED]))}{rest}."


def select_runs(
    runs: Sequence[Run], round: int | None, computation: Any, dropped_runs: int = 0
) -> list[Run]:
    """At least one call. `computation` is a name, the computation itself, or its process."""
    if not runs:
        raise ValueError("This trace is empty: no computation was called while it recorded.")
    if computation is not None:
        computation = getattr(computation, "next", computation)
        name = getattr(computation, "__name__", computation)
        names = ", ".join(dict.fromkeys(run.name for run in runs))
        runs = [run for run in runs if run.name == name]
        if not runs:
            raise ValueError(f"This trace has no call of {name!r}, only of {names}.")
        if hasattr(computation, "serial_number"):
            runs = [run for run in runs if run.computation == computation.serial_number]
        if not runs:
            raise ValueError(f"This trace has calls of {name!r}, but from another definition.")
    if round is not None and (isinstance(round, bool) or not isinstance(round, numbers.Integral)):
        raise TypeError(f"`round` must be an integer, counting from 1, got {round!r}.")
    if found := [run for run in runs if round is None or run.round == round]:
        return found
    first, last = (pick(run.round for run in runs) for pick in (min, max))
    held = f"only round {first}" if first == last else f"rounds {first} to {last}"
    message = f"This trace has no round {round!r}: it has {held}."
    if tests := [run for run in runs if run.after_round == round]:
        message += f" For {rounds.which_call(tests[-1])}, pass round={tests[-1].round}."
    if dropped_runs:
        message += f" To stay within max_bytes it dropped {count_of(dropped_runs, 'old call')}."
    raise ValueError(message)


def by_preference(runs: Sequence[Run], round: int | None) -> list[Run]:
    """The last is meant. The second evaluation may follow round 6, and must not hide round 2."""
    if round is None:
        return list(runs)
    return sorted(runs, key=lambda run: run.after_round in (None, round))


def step_named(run: Run, name: str) -> Step | None:
    """A step of the program comes before an argument of the same name."""
    matches = [step for step in run.final_steps if step.name == name]
    return min(matches, key=lambda step: step.is_boundary, default=None)


def select_steps(runs: Sequence[Run], name: Any) -> list[tuple[Run, Step]]:
    """That step of each call that has it, and at least one. `name` may be the function."""
    name = getattr(name, "__name__", name)
    if found := [(run, step) for run in runs if (step := step_named(run, name))]:
        return found
    names = [step.name for run in reversed(runs) for step in run.final_steps]
    where = _as_subject(runs[0]) if len(runs) == 1 else "This trace"
    raise ValueError(f"{where} has no step {name!r}. {near(name, names, 'steps')}")


def _as_subject(run: Run) -> str:
    text = rounds.which_call(run)
    return text[0].upper() + text[1:]


def positions_of(run: Run, clients: Iterable[Hashable]) -> list[int]:
    known = {label: position for position, label in enumerate(run.clients)}
    positions = []
    for client in clients:
        if isinstance(client, Hashable) and client in run.dropped_out:
            raise ValueError(f"In {rounds.which_call(run)}, client {client!r} dropped out.")
        if not isinstance(client, Hashable) or client not in known:
            if isinstance(client, Hashable) and run.summary and client in run.summary.population:
                raise ValueError(
                    f"Client {client!r} took no part in {rounds.which_call(run)}. "
                    "metrics() lists the clients of each round."
                )
            raise ValueError(
                f"{_as_subject(run)} has no client {client!r}. "
                + near(client, run.clients, "clients")
            )
        positions.append(known[client])
    return positions


def in_order(runs: Sequence[Run]) -> list[Hashable]:
    """The labels of all who were invited: as in the first call, or by name if that lacks some."""
    everyone = (label for run in runs for label in (*run.clients, *run.dropped_out))
    labels = list(dict.fromkeys(everyone))
    is_whole = all(len(run.clients) == len(labels) for run in runs[:1])
    return labels if is_whole else sorted(labels, key=natural_order)


def natural_order(label: Hashable) -> list[Any]:
    """A sort key that puts `worker 2` before `worker 10`."""
    parts = re.split(r"([0-9]{1,18})", str(label))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def find_field(
    value: Captured, field: str | int, subject: str, shown: Mapping[str, str]
) -> tuple[str, Captured]:
    """The part at a path such as `model.layers[0]`, or at a position, and its path by names.

    An error suggests the paths in `shown` under those other spellings.
    """
    wanted = field if isinstance(field, str) else f"[{field}]"
    paths = []
    pending = [("", value)]
    while pending:
        path, part = pending.pop(0)
        struct = part.type.member if isinstance(part.type, FederatedType) else part.type
        for index, name in enumerate(
            structure.names(struct) if isinstance(struct, StructType) else ()
        ):
            paths.append(child_path(path, name, index))
            if wanted in (paths[-1], child_path(path, None, index)):
                return paths[-1], part.element(index)
            if isinstance(struct[index], StructType | FederatedType):  # type: ignore[index]
                pending.append((paths[-1], part.element(index)))
    paths = [shown.get(path, path) for path in paths]
    raise ValueError(f"{subject} has no field {field!r}. {near(wanted, paths, 'fields')}")
