"""The columns of the placements picture: who gets one, and where it stands, in points."""

import dataclasses
from collections.abc import Hashable, Sequence

from fedlab.language.errors import count_of
from fedlab.language.placements import NO_CLIENTS
from fedlab.records import nonfinite
from fedlab.records.model import Run
from fedlab.views import words

FIGURE_LEFT, FIGURE_WIDTH = 88, 380
MIDDLE = FIGURE_LEFT + FIGURE_WIDTH / 2
WIDEST = 170
MAX_CLIENT_COLUMNS = 4


@dataclasses.dataclass
class Column:
    """A column of a band: the server, one client, or all the clients that have no column."""

    name: str
    left: float
    width: float
    clients: frozenset[object] = frozenset()
    positions: Sequence[int] = ()

    @property
    def middle(self) -> float:
        return self.left + self.width / 2


def single_column(name: str) -> Column:
    return Column(name, MIDDLE - WIDEST / 2, WIDEST)


def client_columns(run: Run, unfolded: range = NO_CLIENTS) -> list[Column]:
    """Of many, the first has a column, and two that are unfolded, at fault, second or last."""
    positions = range(len(run.clients))
    groups = [[position] for position in positions] or [[]]
    if len(positions) > MAX_CLIENT_COLUMNS:
        failed = {client for step in run.steps for client in step.failed_clients}
        if flaw := nonfinite.first_flaw([run]):
            failed |= {run.clients[position] for position in flaw.positions[:1]}
        first, *between, last = positions
        second = min(between, key=lambda at: (at not in unfolded, run.clients[at] not in failed))
        between.remove(second)
        if last not in unfolded and run.clients[last] not in failed:
            between.append(last)
            last = max(between, key=lambda at: (run.clients[at] in failed, at))
            between.remove(last)
        groups = [[first], [second], between, [last]]
    pitch = min(FIGURE_WIDTH / len(groups), WIDEST)
    left = MIDDLE - pitch * len(groups) / 2
    return [
        Column(
            _column_name([run.clients[at] for at in group], int(pitch / 8.5)),
            left + pitch * index + 3,
            pitch - 6,
            frozenset(run.clients[at] for at in group),
            group,
        )
        for index, group in enumerate(groups)
    ]


def _column_name(clients: list[Hashable], width: int) -> str:
    if len(clients) != 1:
        return f"{len(clients):,} more" if clients else count_of(0, "client")
    name = f"client {clients[0]}" if isinstance(clients[0], int) else clients[0]
    return words.label(name, width)
