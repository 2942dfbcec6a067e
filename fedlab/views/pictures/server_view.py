"""What the server saw of the clients' values, beside what never left them."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from fedlab.language import operators
from fedlab.language.errors import count_of
from fedlab.language.types import SequenceType
from fedlab.records import traffic
from fedlab.records.model import Run
from fedlab.views import theme, words
from fedlab.views.analysis.disclosure import Fate, Item, items_of
from fedlab.views.analysis.special_steps import is_select, weighted_types
from fedlab.views.graphics.drawing import Drawing, card
from fedlab.views.graphics.fixed_layout import FixedLayout
from fedlab.views.graphics.labels import Row, Text, note
from fedlab.views.graphics.picture import Picture

MAX_FIELDS, MAX_CARDS, MAX_LINES = 4, 7, 200
# In points: the left of each side, and the size of a card in it.
_CLIENTS, _SERVER, _WIDTH, _HEIGHT = 10, 540, 290, 40

_HEADINGS: dict[Fate, str] = {
    "stayed": "Never left the clients",
    "up": "Sent up: the server saw these",
    "down": "Sent down to the clients",
    "returned": "Handed back to the caller",
}
_REPORTED = (
    "This call did not run on fedlab, so the trace does not know what stayed on the clients."
)
_KEPT = {
    operators.SUM.name: "their sum",
    operators.MEAN.name: "their mean",
    operators.MIN.name: "their minimum",
    operators.MAX.name: "their maximum",
}


def server_view(run: Run) -> Picture:
    layout, items = FixedLayout(), items_of(run)
    drawing = Drawing.of_run("What the server saw in", run, "", layout.graph)
    drawing.tones = ()
    if not items:
        drawing.say(_why_nothing(run))
        return Picture(drawing)
    sections = {fate: [item for item in items if item.fate == fate] for fate in _HEADINGS}
    if not sections["returned"]:
        del sections["returned"]
    if run.is_reported:  # What it has beyond the messages was worked out at the server.
        del sections["stayed"]
    groups = {fate: _groups(members) for fate, members in sections.items()}
    height = 36 + sum(34 + (_HEIGHT + 6) * len(each) for each in groups.values())
    for left, tone in ((_CLIENTS, theme.CLIENTS), (_SERVER, theme.SERVER)):
        layout.box(left - 10, 0, _WIDTH + 20, height, [], **card(tone, tone.wash))
        name = Text(tone.name.upper(), 13, tone.ink, bold=True)
        layout.box(left, 4, _WIDTH, 24, [Row(name, align="CENTER")])
    layout.box(0, -8, 1, 1)  # Room below the notes.
    top = 26
    for fate, members in sections.items():
        heading = _heading(fate, members)
        layout.box(_CLIENTS - 4, top + 8, _WIDTH + 8, 24, [Row(Text(heading, 13, bold=True))])
        top += 34
        for group in groups[fate]:
            _draw(layout, top, run, fate, group)
            top += _HEIGHT + 6
        drawing.lines += [""] * bool(drawing.lines) + [heading, *_lines(run, members)]
    drawing.notes = [_REPORTED] if run.is_reported else _notes(items)
    return Picture(drawing)


def _why_nothing(run: Run) -> str:
    if traffic.is_unrecorded(run) and not run.steps:
        return f"This call recorded no values. {words.UNRECORDED}"
    if any("@CLIENTS" in s.result_type for s in run.final_steps) or (run.error and run.clients):
        return "The trace did not record the clients' values in this call."
    return "This call placed nothing at the clients."


@dataclasses.dataclass
class _Group:
    """Fields that are drawn as one."""

    items: list[Item]
    name: str
    type: str

    @classmethod
    def of(cls, items: list[Item]) -> "_Group":
        if len(items) == 1:
            return cls(items, items[0].name, str(items[0].field.type))
        owners = words.some((words.clip(item.owner, 24) for item in items), 2)
        return cls(items, owners, count_of(len(items), "field"))

    @property
    def operator(self) -> str:
        names = dict.fromkeys(item.operator for item in self.items)
        return next(iter(names)) if len(names) == 1 else count_of(len(names), "operator")

    @property
    def error(self) -> str | None:
        return next(filter(None, (item.step.error for item in self.items)), None)

    def size(self, run: Run) -> str:
        sizes = np.zeros(len(run.clients))
        for item in self.items:
            sizes += traffic.sizes_of(item.field, len(run.clients))
        if np.isnan(sizes).any():
            return "size unknown"
        # A dataset is never read, so its size is an estimate.
        about = "about " * any(isinstance(item.field.type, SequenceType) for item in self.items)
        total = f"{about}{_bytes(sizes.sum())} in all"
        is_even = len(sizes) > 1 and not np.ptp(sizes) and not about
        return f"{_bytes(sizes[0])} each, {total}" if is_even else total


def _bytes(count: float) -> str:
    for power, unit in ((3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1000**power:
            return f"{count / 1000**power:,.1f} {unit}"
    return f"{count:.0f} B"


def _groups(items: list[Item]) -> list[_Group]:
    groups: list[list[Item]] = []
    for _, same in itertools.groupby(items, lambda item: (item.step.id, item.owner)):
        fields = list(same)
        groups += [fields] if len(fields) > MAX_FIELDS else [[item] for item in fields]
    if len(groups) > MAX_CARDS:
        groups[MAX_CARDS - 1 :] = [[item for group in groups[MAX_CARDS - 1 :] for item in group]]
    return list(map(_Group.of, groups))


def _heading(fate: Fate, items: list[Item]) -> str:
    if fate == "stayed" and any(item.equals for item in items):
        return "Stayed, but some left as a copy"
    if fate == "up" and any(item.is_secure for item in items):
        return "Sent up"  # What a real server would see differs from card to card.
    return _HEADINGS[fate] if items else f"{_HEADINGS[fate].split(':')[0]}: nothing"


def _lines(run: Run, items: list[Item]) -> Iterator[str]:
    for item in items[:MAX_LINES]:
        group = _Group.of([item])
        facts = [words.clip(group.type, 60), group.size(run)]
        facts += [_route(group)] if item.fate in ("up", "down") else []
        facts += [f"equal to {words.clip(item.equals, 60)}, which left"] * bool(item.equals)
        yield f"  {words.clip(item.name, 80)}: {' · '.join(facts)}"
    if len(items) > MAX_LINES:
        yield f"  … {len(items) - MAX_LINES:,} more"


def _route(group: _Group) -> str:
    simulated = any(item.is_secure for item in group.items)
    remark = f" ({words.ending(group.error)})" if group.error else " (simulated)" * simulated
    return words.clip(group.operator, 40) + remark


def _draw(layout: FixedLayout, top: float, run: Run, fate: Fate, group: _Group) -> None:
    tooltip = "\n".join(words.clip(f"{i.name}: {i.field.type}", 100) for i in group.items[:40])
    left, right, middle = _CLIENTS + _WIDTH, _SERVER, top + _HEIGHT / 2

    def side(x: float, tone: theme.Tone, title: str, detail: str) -> None:
        name = Row(Text(words.clip(title, 38, tail=12), bold=True), tooltip=tooltip)
        rows = [name, Row(note(words.clip(detail, 50), tone.ink), tooltip=tooltip)]
        layout.box(x, top, _WIDTH, _HEIGHT, rows, **card(tone))

    def between(*texts: Text) -> None:
        rows = [Row(text, align="CENTER", padding=3) for text in texts]
        layout.box(left + 10, top, right - left - 20, _HEIGHT, rows)

    if fate in ("stayed", "returned"):
        side(
            _CLIENTS, theme.CLIENTS, group.name, f"{words.clip(group.type, 22)} · {group.size(run)}"
        )
        if twin := next((item.equals for item in group.items if item.equals), None):
            subject = "it" if len(group.items) == 1 else "one"
            between(note(f"but {subject} equals what left as"), note(words.clip(twin, 36, tail=12)))
        elif fate == "returned":
            between(note("to the caller, not to the server"))
        return
    side(_CLIENTS, theme.CLIENTS, group.name, group.type)
    side(_SERVER, theme.SERVER, *_at_server(fate, group))
    tone = theme.FAILED if group.error else theme.CLIENTS if fate == "up" else theme.SERVER
    route = f"{theme.CROSS} " * bool(group.error) + _route(group)
    between(note(words.clip(route, 42, tail=13), tone.ink), note(group.size(run)))
    tail, head = (left, right) if fate == "up" else (right, left)
    layout.arrow((tail, middle), (head, middle), color=tone.line, penwidth="2", arrowsize="0.9")


def _at_server(fate: Fate, group: _Group) -> tuple[str, str]:
    is_secure = all(item.is_secure for item in group.items)
    if all(is_select(item.step) for item in group.items):
        if fate == "up" and is_secure:
            return "no keys, under a real protocol", "here they arrive in the clear"
        if fate == "up":
            return "each client's keys", "so it knows which parts each one asked for"
        return "the parts that the keys picked", "each client gets its own"
    if fate == "down":
        return group.name, group.type
    if is_secure:
        return "only the sum, under a real protocol", "here it is added up in the clear"
    if all(weighted_types(item.step) and item.field.path == "weight" for item in group.items):
        return "each client's own value", "as its weight in the mean"
    kept = (
        "" if group.error else f"the program gets only {_KEPT.get(group.operator, 'the aggregate')}"
    )
    return "each client's own value", kept


def _notes(items: list[Item]) -> list[str]:
    notes = ["What was sent is computed from what stayed, and may reveal it."]
    if any(item.is_secure for item in items):
        notes.append("Secure operators are simulated with plain ones. Nothing is encrypted.")
    if any(item.fate == "returned" for item in items):
        notes.append("Only a simulation can hand the clients' values to the caller.")
    notes.append(
        "This is what the program asks for. The simulator itself, and this trace, may hold every "
        "client's data."
    )
    return notes
