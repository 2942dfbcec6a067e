"""Orders a call's steps as a lecture tells them: at the server, down, at the clients, up, ..."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Literal

from fedlab.records.model import Step
from fedlab.views.analysis.folding import Gap, fold, is_plumbing
from fedlab.views.analysis.special_steps import legs_of, stand_in_around

Where = Literal["unplaced", "server", "down", "clients", "up"]
_CYCLE: tuple[Where, ...] = ("server", "down", "clients", "up")
_UNPLACED = -1

MAX_STEPS = 21


@dataclasses.dataclass
class Phase:
    """Steps that happen at one placement, or that cross in one direction, with nothing between."""

    number: int
    steps: list[Step] = dataclasses.field(default_factory=list)
    idle: bool = False
    """Whether this is a placement at which no step of the whole call ran."""

    @property
    def where(self) -> Where:
        return "unplaced" if self.number == _UNPLACED else _CYCLE[self.number % len(_CYCLE)]

    @property
    def crosses(self) -> bool:
        return self.where in ("down", "up")


def phases_of(steps: Sequence[Step]) -> list[Phase | Gap]:
    """Each step goes in the earliest phase that its inputs allow, so that crossings are shared."""
    by_id = {step.id: step for step in steps}
    reached: dict[int, int] = {}
    numbers: dict[int, int] = {}  # By identity, since the legs of a step share its id.
    shown = []
    for leg in [leg for step in steps for leg in legs_of(step, by_id)]:
        earliest = max([0, *(reached.get(source, 0) for source in leg.inputs)])
        where = _where(leg)
        wait = 0 if where == "unplaced" else (_CYCLE.index(where) - earliest) % len(_CYCLE)
        reached[leg.id] = _UNPLACED if where == "unplaced" else earliest + wait
        if _is_shown(leg, by_id):
            numbers[id(leg)] = reached[leg.id]
            shown.append(leg)
    shown.sort(key=lambda leg: numbers[id(leg)])

    story: list[Phase | Gap] = []
    for item in fold(shown, MAX_STEPS):
        last = story[-1] if story else None
        if isinstance(item, Gap):
            story.append(item)
        elif isinstance(last, Phase) and last.number == numbers[id(item)]:
            last.steps.append(item)
        else:
            story.append(Phase(numbers[id(item)], [item]))
    return _with_both_placements(_with_both_ends(story)) if story else []


def _is_shown(step: Step, steps: Mapping[int, Step]) -> bool:
    if step.kind == "place" and stand_in_around(step, steps):  # The bound of a secure sum.
        return bool(step.error)
    return step.kind not in ("call", "result") and not is_plumbing(step)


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


def _with_both_placements(story: list[Phase | Gap]) -> list[Phase | Gap]:
    present = {item.where for item in story if isinstance(item, Phase)}
    idle = not any(isinstance(item, Gap) for item in story)  # A gap may hide a visit.
    missing = [where for where in _CYCLE[::2] if where not in present]
    return [*story, *(Phase(_CYCLE.index(where), idle=idle) for where in missing)]


def _is(item: Phase | Gap | None, number: int) -> bool:
    return isinstance(item, Phase) and item.number == number
