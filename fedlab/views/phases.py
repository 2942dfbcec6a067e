"""Orders a call's steps as a lecture tells them: at the server, down, at the clients, up, ..."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Literal

from fedlab.records.model import Step
from fedlab.views.folding import Gap, fold, is_plumbing

Where = Literal["unplaced", "server", "down", "clients", "up"]
_CYCLE: tuple[Where, ...] = ("server", "down", "clients", "up")
_UNPLACED = -1

MAX_STEPS = 21


@dataclasses.dataclass
class Phase:
    """Steps that happen at one placement, or that cross in one direction, with nothing between."""

    number: int
    steps: list[Step] = dataclasses.field(default_factory=list)

    @property
    def where(self) -> Where:
        return "unplaced" if self.number == _UNPLACED else _CYCLE[self.number % len(_CYCLE)]

    @property
    def crosses(self) -> bool:
        return self.where in ("down", "up")


def phases_of(steps: Sequence[Step]) -> list[Phase | Gap]:
    """Each step goes in the earliest phase that its inputs allow, so that crossings are shared."""
    numbers: dict[int, int] = {}
    for step in steps:
        earliest = max([0, *(numbers.get(source, 0) for source in step.inputs)])
        where = _where(step)
        wait = 0 if where == "unplaced" else (_CYCLE.index(where) - earliest) % len(_CYCLE)
        numbers[step.id] = _UNPLACED if where == "unplaced" else earliest + wait
    shown = [s for s in steps if s.kind not in ("call", "result") and not is_plumbing(s)]
    shown.sort(key=lambda step: numbers[step.id])

    story: list[Phase | Gap] = []
    for item in fold(shown, MAX_STEPS):
        last = story[-1] if story else None
        if isinstance(item, Gap):
            story.append(item)
        elif isinstance(last, Phase) and last.number == numbers[item.id]:
            last.steps.append(item)
        else:
            story.append(Phase(numbers[item.id], [item]))
    return _with_both_ends(story)


def _where(step: Step) -> Where:
    if step.kind == "broadcast":
        return "down"
    if step.kind == "aggregate":
        return "up"
    if step.result_placement == "clients":
        return "clients"
    # An argument that holds values of both placements is handed in at the server's side.
    return "server" if step.result_placement or "@SERVER" in step.result_type else "unplaced"


def _with_both_ends(story: list[Phase | Gap]) -> list[Phase | Gap]:
    """Adds the places that an arrow starts from or ends at, where nothing else happens there."""
    whole: list[Phase | Gap] = []
    for item, following in itertools.zip_longest(story, story[1:]):
        if not (isinstance(item, Phase) and item.crosses):
            whole.append(item)
            continue
        if not (whole and _is(whole[-1], item.number - 1)):
            whole.append(Phase(item.number - 1))
        whole.append(item)
        if not _is(following, item.number + 1):
            whole.append(Phase(item.number + 1))
    return whole


def _is(item: Phase | Gap | None, number: int) -> bool:
    return isinstance(item, Phase) and item.number == number
