"""The two places where a federated value can live."""

import enum


class Placement(enum.Enum):
    """Where a value is: at the `SERVER`, or on the `CLIENTS`."""

    CLIENTS = "clients"
    SERVER = "server"

    @property
    def uri(self) -> str:
        """The name of the placement in serialised programs."""
        return self.value

    @property
    def default_all_equal(self) -> bool:
        """Whether a value here is the same in each place, unless its type says otherwise."""
        return self is Placement.SERVER

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


CLIENTS = Placement.CLIENTS
SERVER = Placement.SERVER
NO_CLIENTS = range(0)
"""The positions of the clients that a server holds."""
