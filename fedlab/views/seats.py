"""The columns of the placements picture: who gets one, and where it stands, in points."""

import dataclasses

from fedlab.language.errors import count_of
from fedlab.records.model import Run
from fedlab.views import words

FIGURE_LEFT, FIGURE_WIDTH = 88, 380
MIDDLE = FIGURE_LEFT + FIGURE_WIDTH / 2
WIDEST = 170
MAX_SEATS = 4


@dataclasses.dataclass
class Seat:
    """A column of a band: the server, one client, or all the clients that have no column."""

    name: str
    left: float
    width: float
    clients: frozenset[object] = frozenset()

    @property
    def middle(self) -> float:
        return self.left + self.width / 2


def lone_seat(name: str) -> Seat:
    return Seat(name, MIDDLE - WIDEST / 2, WIDEST)


def client_seats(run: Run) -> list[Seat]:
    """Of many clients, the first and the last have a column, and so has one that failed."""
    clients = list(run.clients)
    groups = [[client] for client in clients] or [[]]
    if len(clients) > MAX_SEATS:
        failed = {client for step in run.steps for client in step.failed_clients}
        first, *between, last = clients
        second = next((client for client in between if client in failed), between[0])
        between.remove(second)
        groups = [[first], [second], between, [last]]
    pitch = min(FIGURE_WIDTH / len(groups), WIDEST)
    left = MIDDLE - pitch * len(groups) / 2
    return [
        Seat(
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
