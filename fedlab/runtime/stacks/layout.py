"""The shape of a stack: how clients fall into ranges that share a leaf, and those into groups."""

import dataclasses
import itertools
import math
import os

from fedlab.language.support.arguments import check_whole

DEFAULT_MAX_FANOUT = 100
MOST_CLIENTS_WITH_OWN_LEAF = 16
CLIENT_THREADS = max(4, min(8, os.cpu_count() or 1))


def split_evenly(count: int, parts: int) -> list[int]:
    """Sizes that add up to `count` and differ by at most one, the larger first."""
    return [count // parts + (index < count % parts) for index in range(parts)]


def split_for_fanout(count: int, fanout: int) -> list[int]:
    """Splits `count` leaves among the children of the root of the shallowest tree for them."""
    capacity = fanout
    while capacity * fanout < count:
        capacity *= fanout
    return split_evenly(count, math.ceil(count / capacity))


@dataclasses.dataclass(frozen=True)
class Layout:
    """The options that shape a local stack. None leaves the choice to fedlab."""

    default_num_clients: int = 0
    max_fanout: int | None = None
    clients_per_thread: int | None = None

    def __post_init__(self) -> None:
        check_whole("default_num_clients", self.default_num_clients, 0)
        if self.max_fanout is not None:
            check_whole("max_fanout", self.max_fanout, 2)
        if self.clients_per_thread is not None:
            check_whole("clients_per_thread", self.clients_per_thread, 1)

    @property
    def fanout(self) -> int:
        return self.max_fanout or DEFAULT_MAX_FANOUT

    def range_size(self, all_clients: int) -> int:
        if self.clients_per_thread:
            return self.clients_per_thread
        if all_clients <= MOST_CLIENTS_WITH_OWN_LEAF:
            return 1
        return math.ceil(all_clients / CLIENT_THREADS)

    def group_size(self, range_size: int) -> int:
        """The most clients that one aggregator takes directly."""
        return self.max_fanout or DEFAULT_MAX_FANOUT * range_size

    def range_sizes(self, clients: int, range_size: int) -> list[int]:
        if not self.clients_per_thread:
            return split_evenly(clients, math.ceil(clients / range_size))
        starts = [*range(0, clients, range_size), clients]
        return [stop - start for start, stop in itertools.pairwise(starts)]
