"""How much may cross between a driver and a worker.

When it is the worker that refuses the value, the driver gets a plain `ValueError`.
"""

import dataclasses

from fedlab.language.support.arguments import check_whole

DEFAULT_MAX_VALUE_BYTES = 2**31
MAX_CLIENTS = 1_000_000  # Of one executor in a worker.
MAX_MESSAGE_BYTES = 2**31 - 1  # Protobuf's own limit.

_ROOM_FOR_REPORT = 2**28


class TooLargeError(ValueError):
    """A value is too large to send between a driver and a worker.

    When it is the worker that refuses the value, the driver gets a plain `ValueError`.
    """


@dataclasses.dataclass(frozen=True)
class Limit:
    """The `max_value_bytes` of `owner`."""

    most: int
    owner: str

    def __post_init__(self) -> None:
        check_whole("max_value_bytes", self.most)
        if self.most > 2**62:
            raise ValueError(f"`max_value_bytes` must be at most 2**62, got {self.most!r}.")

    def check(self, size: int, subject: str = "This value") -> None:
        if size > self.most:
            raise TooLargeError(
                f"{subject} takes {size:,} bytes, and the limit is {self.most:,}. Raise "
                f"max_value_bytes of {self.owner}, or send less at once. A context sets it with "
                "its option, as in fl.contexts.localhost(max_value_bytes=...), and `fedlab worker` "
                "with --max-value-bytes."
            )

    def check_message(self, size: int) -> None:
        """A message holds more than its value: types, ids, and a part of the trace."""
        if size > self.most + _ROOM_FOR_REPORT:
            self.check(size)
