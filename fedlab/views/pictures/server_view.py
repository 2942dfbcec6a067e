"""What the server saw of the clients' values, beside what never left them."""

import dataclasses
import itertools

import numpy as np

from fedlab.language import operators
from fedlab.language.errors import count_of
from fedlab.language.types import SequenceType
from fedlab.records import traffic
from fedlab.records.model import Run
from fedlab.views import theme, words
from fedlab.views.analysis.disclosure import Fate, Item, items_of
from fedlab.views.analysis.special_steps import is_select, weighted_types
from fedlab.views.graphics.chart import MARGIN, Chart, fit
from fedlab.views.graphics.picture import Picture

WIDTH, SIDE = 860, 300
CARD, PITCH = 38, 44
MAX_FIELDS, MAX_CARDS, MAX_LINES = 4, 7, 200
_CARD_WIDTH = SIDE - 20
_CLIENTS_X, _SERVER_X = MARGIN + 10, WIDTH - MARGIN - SIDE + 10

_HEADINGS: dict[Fate, str] = {
    "stayed": "Never left the clients",
    "up": "Sent up: the server saw these",
    "down": "Sent down to the clients",
    "returned": "Handed back to the caller",
}
_KEPT = {
    operators.SUM.name: "their sum",
    operators.MEAN.name: "their mean",
    operators.MIN.name: "their minimum",
    operators.MAX.name: "their maximum",
}


def server_view(run: Run) -> Picture:
    chart = Chart.of_run(WIDTH, "What the server saw in", run)
    items = items_of(run)
    if traffic.is_unrecorded(run) and not run.steps:
        chart.note(f"This call recorded no values. {words.UNRECORDED}", 13)
        return Picture(chart)
    if not items:
        is_placed = any("@CLIENTS" in step.result_type for step in run.final_steps)
        unseen = "The trace did not record the clients' values in this call."
        is_placed = is_placed or bool(run.error and run.clients)
        chart.note(unseen if is_placed else "This call placed nothing at the clients.", 13)
        return Picture(chart)
    behind, top = len(chart.shapes), chart.y
    chart.y += 26
    for fate in _HEADINGS:
        _section(chart, run, fate, [item for item in items if item.fate == fate])
    in_front, chart.shapes = chart.shapes[behind:], chart.shapes[:behind]
    for x, tone in ((_CLIENTS_X, theme.CLIENTS), (_SERVER_X, theme.SERVER)):
        chart.box(x - 10, top, SIDE, chart.y - top, tone.wash, tone.line)
        chart.write(x + _CARD_WIDTH / 2, top + 15, tone.name.upper(), 13, tone.ink, 0, bold=True)
    chart.shapes += in_front
    chart.y += 12
    for note in _notes(items):
        chart.note(note)
    return Picture(chart)


@dataclasses.dataclass
class _Card:
    """Fields that are drawn as one."""

    items: list[Item]
    name: str
    type: str

    @classmethod
    def of(cls, items: list[Item]) -> "_Card":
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


def _cards(items: list[Item]) -> list[_Card]:
    groups: list[list[Item]] = []
    for _, same in itertools.groupby(items, lambda item: (item.step.id, item.owner)):
        fields = list(same)
        groups += [fields] if len(fields) > MAX_FIELDS else [[item] for item in fields]
    if len(groups) > MAX_CARDS:
        groups[MAX_CARDS - 1 :] = [[item for group in groups[MAX_CARDS - 1 :] for item in group]]
    return list(map(_Card.of, groups))


def _section(chart: Chart, run: Run, fate: Fate, items: list[Item]) -> None:
    if not items and fate == "returned":
        return
    heading = _HEADINGS[fate] if items else f"{_HEADINGS[fate].split(':')[0]}: nothing"
    if fate == "stayed" and any(item.equals for item in items):
        heading = "Stayed at the clients, but some left as a copy"
    if fate == "up" and any(item.is_secure for item in items):
        heading = "Sent up"  # What a real server would see differs from card to card.
    chart.rule((MARGIN, chart.y + 4), (WIDTH - MARGIN, chart.y + 4), theme.GRID)
    chart.write(_CLIENTS_X, chart.y + 19, heading, 13, bold=True)
    chart.y += 32
    for card in _cards(items):
        _draw(chart, run, fate, card)
        chart.y += PITCH
    chart.y += 2
    chart.lines.append(heading)
    for item in items[:MAX_LINES]:
        card = _Card.of([item])
        facts = [words.clip(card.type, 60), card.size(run)]
        facts += [_route(card)] if fate in ("up", "down") else []
        facts += [f"equal to {words.clip(item.equals, 60)}, which left"] * bool(item.equals)
        chart.lines.append(f"  {words.clip(item.name, 80)}: {' · '.join(facts)}")
    chart.lines += [f"  … {len(items) - MAX_LINES:,} more"] * (len(items) > MAX_LINES) + [""]


def _route(card: _Card) -> str:
    simulated = any(item.is_secure for item in card.items)
    remark = f" ({words.ending(card.error)})" if card.error else " (simulated)" * simulated
    return words.clip(card.operator, 40) + remark


def _box(chart: Chart, x: float, tone: theme.Tone, title: str, detail: str, tooltip: str) -> None:
    chart.box(x, chart.y, _CARD_WIDTH, CARD, tone.fill, tone.line, tooltip)
    chart.write(x + 8, chart.y + 12, fit(title, _CARD_WIDTH - 16, 12, True, tail=12), bold=True)
    chart.write(x + 8, chart.y + 27, fit(detail, _CARD_WIDTH - 16, 11), 11, tone.ink)


def _draw(chart: Chart, run: Run, fate: Fate, card: _Card) -> None:
    left, right, y = _CLIENTS_X + _CARD_WIDTH, _SERVER_X, chart.y + CARD / 2
    tooltip = "\n".join(words.clip(f"{i.name}: {i.field.type}", 100) for i in card.items[:40])
    if fate in ("stayed", "returned"):
        detail = f"{words.clip(card.type, 22)} · {card.size(run)}"
        _box(chart, _CLIENTS_X, theme.CLIENTS, card.name, detail, tooltip)
        twin = next((item for item in card.items if item.equals), None)
        room = right - left - 30
        if twin:
            subject = "it" if len(card.items) == 1 else "one"
            chart.write(left + 18, y - 7, f"but {subject} equals what left as", 11, theme.MUTED)
            chart.write(left + 18, y + 7, fit(twin.equals, room, 11, tail=12), 11, theme.MUTED)
        elif fate == "returned":
            chart.write(left + 18, y, "to the caller, not to the server", 11, theme.MUTED)
        return
    _box(chart, _CLIENTS_X, theme.CLIENTS, card.name, card.type, tooltip)
    _box(chart, _SERVER_X, theme.SERVER, *_at_server(fate, card), tooltip)
    tone = theme.FAILED if card.error else theme.CLIENTS if fate == "up" else theme.SERVER
    tail, tip, back = (left, right, -9) if fate == "up" else (right, left, 9)
    chart.rule((tail, y), (tip + back, y), tone.line, 2)
    chart.arrowhead((tip, y), back, tone.line)
    middle, room = (left + right) / 2, right - left - 26
    chart.write(middle, y - 10, fit(_route(card), room, 11), 11, tone.ink, 0)
    chart.write(middle, y + 11, card.size(run), 11, theme.MUTED, 0)
    if card.error:
        chart.cross((left + 24, y))


def _at_server(fate: Fate, card: _Card) -> tuple[str, str]:
    is_secure = all(item.is_secure for item in card.items)
    if all(is_select(item.step) for item in card.items):
        if fate == "up" and is_secure:
            return "no keys, under a real protocol", "here they arrive in the clear"
        if fate == "up":
            return "each client's keys", "so it knows which parts each one asked for"
        return "the parts that the keys picked", "each client gets its own"
    if fate == "down":
        return card.name, card.type
    if is_secure:
        return "only the sum, under a real protocol", "here it is added up in the clear"
    if all(weighted_types(item.step) and item.field.path == "weight" for item in card.items):
        return "each client's own value", "as its weight in the mean"
    kept = (
        "" if card.error else f"the program gets only {_KEPT.get(card.operator, 'the aggregate')}"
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
