"""Fits a long list of steps into a picture."""

import dataclasses
from collections.abc import Sequence

from fedlab.language.errors import count_of
from fedlab.records.model import Run, Step
from fedlab.views import words

KEPT_AT_EACH_END = 7


@dataclasses.dataclass
class Gap:
    """Steps in a row that are drawn as one."""

    steps: list[Step]

    @property
    def title(self) -> str:
        return f"… {count_of(len(self.steps), 'more step')}"

    @property
    def contents(self) -> str:
        return words.tally(step.function or step.operator or step.kind for step in self.steps)


def fold(steps: Sequence[Step], budget: int) -> list[Step | Gap]:
    """Keeps the start, the end and the first failures, and turns the rest into gaps."""
    if len(steps) <= budget:
        return list(steps)
    failed = [index for index, step in enumerate(steps) if step.error and step.kind != "call"]
    kept = {*range(KEPT_AT_EACH_END), *range(len(steps) - KEPT_AT_EACH_END, len(steps))}
    kept.update(near for index in failed[:2] for near in (index - 1, index))
    items: list[Step | Gap] = []
    for index, step in enumerate(steps):
        if index in kept:
            items.append(step)
        elif isinstance(items[-1], Gap):
            items[-1].steps.append(step)
        else:
            items.append(Gap([step]))
    return items


def folding_note(items: Sequence[Step | Gap]) -> list[str]:
    folded = sum(len(item.steps) for item in items if isinstance(item, Gap))
    return [f"Folded: {count_of(folded, 'step')} in the middle of the program."] if folded else []


def last_attempt(run: Run) -> tuple[list[Step], list[str]]:
    """The steps of a call's last attempt, and a note if there were others."""
    attempts = run.attempts
    if len(attempts) < 2:
        return run.steps, []
    reason = words.gist(attempts[-2].error or "an error", 120)
    note = f"This is attempt {len(attempts):,}. The one before ended in {reason}"
    return run.final_steps, [note]


def is_plumbing(step: Step) -> bool:
    """Whether a step only regroups values. One that failed is always worth showing."""
    return step.kind in ("zip", "select") and not step.error


def key_of(item: Step | Gap) -> str:
    return f"gap{item.steps[0].id}" if isinstance(item, Gap) else f"step{item.id}"
