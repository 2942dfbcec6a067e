"""The two places where a federated value can live."""

import enum


class Placement(enum.Enum):
    """Where a value lives. Each member's value is its URI on the wire."""

    CLIENTS = "clients"
    SERVER = "server"

    @property
    def uri(self) -> str:
        return self.value

    @property
    def default_all_equal(self) -> bool:
        return self is Placement.SERVER

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


CLIENTS = Placement.CLIENTS
SERVER = Placement.SERVER
