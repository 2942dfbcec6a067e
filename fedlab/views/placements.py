"""A round as on a blackboard: the server, a row of clients, and what passes between them."""

import collections
import dataclasses

from fedlab.language.errors import count_of, name_clients
from fedlab.records.model import Run, Step
from fedlab.views import labels, theme, words
from fedlab.views.board import Board
from fedlab.views.drawing import Drawing, card
from fedlab.views.folding import Gap, folding_note, key_of
from fedlab.views.labels import Row, Text
from fedlab.views.phases import Phase, phases_of
from fedlab.views.picture import Picture
from fedlab.views.type_text import short_type

# Left to right, in points: a band's name, the figure, and a caption for each step.
FIGURE_LEFT, FIGURE_WIDTH = 88, 380
CAPTION_LEFT, CAPTION_WIDTH = 476, 364
WIDTH = CAPTION_LEFT + CAPTION_WIDTH + 4
MIDDLE = FIGURE_LEFT + FIGURE_WIDTH / 2
SERVER_WIDTH = 170
ROW, HEADER, PADDING = 36, 22, 8
COLUMNS = 52
MAX_SEATS = 4


def placements(run: Run) -> Picture:
    """Where each step of a call ran, and what moved between the server and the clients."""
    return Picture(draw_placements(run))


def draw_placements(run: Run) -> Drawing:
    return _Placements(run).drawing


@dataclasses.dataclass
class _Seat:
    """A column of a band: the server, one client, or all the clients that have no column."""

    name: str
    left: float
    width: float
    clients: frozenset[object] = frozenset()

    @property
    def middle(self) -> float:
        return self.left + self.width / 2


class _Placements:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.board = Board()
        explanation = "Time runs downwards. Arrows are communication."
        self.drawing = Drawing.of_run("Placements", run, explanation, self.board.graph)
        self.keys: dict[int | None, list[str]] = collections.defaultdict(list)
        self.drawing.keys_of = lambda event: self.keys.get(event.step, ())
        self.seats = _client_seats(run)
        self.top = 0.0

        story = phases_of(run.steps)
        if not story:
            self.drawing.say("This call recorded no steps.")
            return
        if run.clients_from and run.clients:
            source = words.clip(run.clients_from, 70)
            self.drawing.notes.append(
                f"The number of clients, {len(run.clients):,}, is from {source}."
            )
        if len(run.clients) > MAX_SEATS:
            folded = len(run.clients) - MAX_SEATS + 1
            self.drawing.notes.append(f"Folded: {folded:,} clients share one column.")
        self.drawing.notes += folding_note([item for item in story if isinstance(item, Gap)])
        for item in story:
            if isinstance(item, Gap):
                self._gap(item)
            elif item.crosses:
                self._crossing(item)
            else:
                self._band(item)
        for step in run.steps:
            if step.kind == "result":
                self._result(step)
        self._lend_keys()

    def _key(self, step: Step) -> str:
        keys = self.keys[step.id]
        keys.append(f"{key_of(step)}-{len(keys)}")
        return keys[-1]

    def _lend_keys(self) -> None:
        """A zip or a selection has no place here, so it lights the step that it prepares."""
        for step in reversed(self.run.steps):
            for source in step.inputs:
                if not self.keys[source]:
                    self.keys[source] = self.keys[step.id]

    def _band(self, phase: Phase) -> None:
        tone, board = theme.tone_of(phase.where), self.board
        inner = HEADER + ROW * len(phase.steps) + (0 if phase.steps else 6)
        height = inner + 2 * PADDING
        board.box(0, self.top, WIDTH, height, style="rounded,filled", fillcolor=tone.wash)
        name = phase.where.upper()
        count = {"server": "×1", "clients": f"×{len(self.run.clients):,}"}.get(phase.where, "")
        rows = [Row(Text(name, 13 if count else 11, tone.ink, bold=True))]
        rows += [Row(Text(count, 13, tone.ink))] if count else []
        board.box(4, self.top, FIGURE_LEFT - 6, height, rows)

        seats = self.seats
        if phase.where == "clients":
            everyone = words.held(self.run.clients, range(len(self.run.clients)), 60)
            self.drawing.lines.append(f"{name} {count}: {everyone}")
        else:
            holder = "server" if phase.where == "server" else "no placement"
            seats = [_Seat(holder, MIDDLE - SERVER_WIDTH / 2, SERVER_WIDTH)]
            self.drawing.lines.append(f"{name} {count}")
        top = self.top + PADDING
        for seat in seats:
            style = card(tone)
            if len(seat.clients) != 1 and phase.where == "clients":
                style["style"] += ",dashed"
            board.box(seat.left, top, seat.width, inner, [], **style)
            title = Row(Text(seat.name, 13, tone.ink, bold=True), align="CENTER")
            board.box(seat.left, top + 3, seat.width, HEADER, [title])
        for index, step in enumerate(phase.steps):
            for seat in seats:
                self._pill(step, seat, top + HEADER + ROW * index, tone)
            self._caption(step, top + HEADER + ROW * index, "  ")
        self.top += height

    def _pill(self, step: Step, seat: _Seat, top: float, tone: theme.Tone) -> None:
        """Code is a box with an outline; data that was handed in is one without."""
        name = step.function or (step.name if step.is_boundary else step.operator) or step.name
        name = name.removeprefix("federated_") if name == step.operator else name
        style = {"style": "filled", "fillcolor": tone.wash}
        ink = theme.MUTED
        if not step.is_boundary:
            style, ink = card(tone, theme.PAPER), theme.INK
        blamed = not step.failed_clients or not seat.clients.isdisjoint(step.failed_clients)
        if step.error and blamed:
            style = card(theme.FAILED, failed=True)
            name, ink = f"{theme.CROSS} {name}", theme.FAILED.ink
        size = 12 if words.columns(name) * 6.6 < seat.width - 14 else 10.5
        text = Text(words.clip(name, int((seat.width - 12) / (size * 0.53))), size, ink)
        row = Row(text, align="CENTER", tooltip=step.name)
        self.board.box(
            seat.left + 5, top + 4, seat.width - 10, ROW - 11, [row], id=self._key(step), **style
        )

    def _caption(self, step: Step, top: float, bullet: str) -> None:
        title, ink = _title(step), theme.INK
        if step.error:
            who = f" on {name_clients(step.failed_clients, 3)}" if step.failed_clients else ""
            title, ink = f"{theme.CROSS} {step.name} failed{who}", theme.FAILED.ink
        types = _types(step)
        tooltip = [" → ".join(filter(None, [step.operand_type, step.result_type]))]
        tooltip += [step.source.quote()] if step.source else []
        tooltip += [step.error] if step.error else []
        rows = [
            Row(Text(words.clip(title, COLUMNS), 12, ink, bold=not step.is_boundary), padding=0),
            Row(labels.code(types, theme.MUTED), tooltip="\n".join(tooltip), padding=0),
        ]
        self.board.box(CAPTION_LEFT, top, CAPTION_WIDTH, ROW - 2, rows, id=self._key(step))
        self.drawing.lines.append(f"{bullet}{title}: {_types(step, 80)}")

    def _crossing(self, phase: Phase) -> None:
        height = max(56, ROW * len(phase.steps) + 12)
        down = phase.where == "down"
        tone = theme.SERVER if down else theme.CLIENTS
        tone = theme.FAILED if any(step.error for step in phase.steps) else tone
        top, bottom = self.top - PADDING, self.top + height + PADDING - 1
        for seat in self.seats:
            hub = MIDDLE + (seat.middle - MIDDLE) * 0.25
            start, end = (hub, seat.middle) if down else (seat.middle, hub)
            key = self._key(phase.steps[0])
            for step in phase.steps[1:]:
                self.keys[step.id].append(key)
            self.board.arrow(
                (start, top),
                (end, bottom),
                id=key,
                color=tone.line,
                penwidth="2.2",
                arrowsize="0.9",
                style="solid" if len(seat.clients) == 1 else "dashed",
            )
        first = self.top + (height - ROW * len(phase.steps)) / 2
        for index, step in enumerate(phase.steps):
            self._caption(step, first + ROW * index, "    ↓ ")
        self.top += height

    def _gap(self, gap: Gap) -> None:
        text = f"{gap.title}: {gap.contents}"
        row = Row(Text(words.clip(text, 110), 12, theme.MUTED), align="CENTER")
        style = card(theme.UNPLACED, theme.PAPER) | {"style": "rounded,dashed,filled"}
        self.board.box(0, self.top + 8, WIDTH, 28, [row], id=key_of(gap), **style)
        self.keys.update({step.id: [key_of(gap)] for step in gap.steps})
        self.drawing.lines.append(text)
        self.top += 44

    def _result(self, step: Step) -> None:
        ink = theme.FAILED.ink if step.error else theme.MUTED
        name = Text(f"{theme.CROSS} result" if step.error else "returns", 12, ink, bold=True)
        self.board.box(4, self.top + 4, FIGURE_LEFT - 6, 24, [Row(name)])
        text = short_type(step.result_type, 2 * COLUMNS)
        row = Row(labels.code(text, ink), tooltip=step.result_type)
        self.board.box(
            FIGURE_LEFT, self.top + 4, WIDTH - FIGURE_LEFT, 24, [row], id=self._key(step)
        )
        self.drawing.lines.append(f"{name.text} {text}")


def _title(step: Step) -> str:
    if step.kind == "argument":
        return f"argument {step.name}"
    if step.operator and step.function:
        return f"{step.operator}({step.function})"
    return step.operator or step.function or step.name


def _types(step: Step, width: int = COLUMNS) -> str:
    """What a step makes; and for a crossing, what it takes too if there is room."""
    both = f"{step.operand_type} → {step.result_type}"
    if step.kind in ("broadcast", "aggregate") and words.columns(both) <= width:
        return both
    return short_type(step.result_type, width)


def _client_seats(run: Run) -> list[_Seat]:
    clients = list(run.clients)
    groups = [[client] for client in clients] or [[]]
    if len(clients) > MAX_SEATS:
        failed = {client for step in run.steps for client in step.failed_clients}
        first, *between, last = clients
        second = next((client for client in between if client in failed), between[0])
        between.remove(second)
        groups = [[first], [second], between, [last]]
    pitch = min(FIGURE_WIDTH / len(groups), SERVER_WIDTH)
    left = MIDDLE - pitch * len(groups) / 2
    return [
        _Seat(
            _seat_name(group, int(pitch / 8.5)),
            left + pitch * index + 3,
            pitch - 6,
            frozenset(group),
        )
        for index, group in enumerate(groups)
    ]


def _seat_name(clients: list[object], width: int) -> str:
    if len(clients) != 1:
        return f"{len(clients):,} more" if clients else count_of(0, "client")
    name = f"client {clients[0]}" if isinstance(clients[0], int) else clients[0]
    return words.label(name, width)
