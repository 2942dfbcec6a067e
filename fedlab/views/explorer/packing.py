"""Keeps what goes to the browser small."""

import json
import zlib
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from fedlab.language.errors import MissingValueError
from fedlab.views import words
from fedlab.views.analysis.activity import merged

NAME_COLUMNS = 80

Json = dict[str, Any]
_Item = TypeVar("_Item", bound=Hashable)


class Numbering(dict[_Item, int]):
    """Gives each distinct item the next number, so that one which repeats is sent once."""

    def __missing__(self, item: _Item) -> int:
        number = self[item] = len(self)
        return number


def spans_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """As `(start, stop)` pairs."""
    return merged((number, number + 1) for number in numbers)


def client_name(client: Hashable) -> str:
    """The page knows a client by this, so two long labels must not be cut to the same."""
    name = words.label(client, NAME_COLUMNS)
    if words.columns(name) < NAME_COLUMNS - 1:
        return name
    return f"{name} #{zlib.crc32(ascii(client).encode()):08x}"


def reply_of(answer: Callable[[], Json]) -> Json:
    """The answer, or else the words that the page shows in its place."""
    try:
        return {"answer": answer()}
    except MissingValueError as error:
        return {"fault": words.gist(str(error), 400)}
    except Exception as error:
        cause = f"{type(error).__name__}: {words.gist(str(error), 300)}"
        return {"fault": f"The explorer could not show this: {cause}"}


def dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
