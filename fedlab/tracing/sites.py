"""On whose behalf an executor is working. Its parent says so, and the executor needn't know."""

from __future__ import annotations

import contextvars
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from fedlab.records.model import NO_CLIENTS


class Site(NamedTuple):
    """Positions count from the first client of the whole call, in every process."""

    placement: str | None = None
    holds: range = NO_CLIENTS
    """The clients of the executor."""
    serves: range = NO_CLIENTS
    """Those of them that the operation is for."""
    labels: Sequence[Hashable] | None = None
    batched: bool = False
    """Whether one call stands for a call on each client that is served."""
    is_root: bool = True

    def label(self, position: int) -> Hashable:
        return position if self.labels is None else self.labels[position]

    def absolute(self, relative: range) -> range:
        """Positions that count from this site's first client, as positions in the call."""
        first = self.holds.start
        return range(first + relative.start, first + relative.stop) if relative else NO_CLIENTS


_current = contextvars.ContextVar("fedlab site", default=Site())  # noqa: B039


def current_site() -> Site:
    return _current.get()


class working_at:
    """A `with` block whose operations happen at a site. It is a class because that is faster."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def __enter__(self) -> None:
        self._token = _current.set(self._site)

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)
